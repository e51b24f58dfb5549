"""`waystation purge`."""

import click

from waystation.cli.asking import Console, console_options, print_json
from waystation.console.formats import printable
from waystation.model.plurals import counted


@click.command()
@click.argument("queue")
@console_options
def purge(queue: str, as_json: bool, **console: str) -> None:
    """Delete all the messages of QUEUE on one broker."""
    done = Console(**console).ask("/api/purge", "POST", queue=queue)
    if as_json:
        print_json(done)
    else:
        click.echo(f"Purged {counted(done['purged'], 'message')} from {printable(done['queue'])}.")
