"""The command group. A subcommand's module is imported only when it is used, which keeps start-up short."""

import importlib

import click

from waystation.model.version import VERSION

_SUBCOMMANDS = {
    "browse": "browse",
    "check": "check",
    "consumer": "consumer",
    "demo": "demo",
    "producer": "producer",
    "run": "run",
    "store": "store",
}
"""Each subcommand, and the module of this package that has a function of its name."""


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUBCOMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"waystation.cli.{_SUBCOMMANDS[cmd_name]}"), cmd_name)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="waystation")
def main() -> None:
    """A message broker for networks of brokers. It reads activemq.xml and serves ActiveMQ's clients."""
