"""`make fuzz`."""

import random
import sys

import click

from fuzz.runner import TARGETS, campaign, run_case
from waystation.server.server import build_kind


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(list(TARGETS)))
@click.option("--seconds", default=600.0, show_default=True, help="For each target.")
@click.option("--seed", default=lambda: random.randrange(1 << 32), type=int, help="Random if not given.")
@click.option("--case", type=int, help="Runs this one case in this process, to repeat a failure.")
def main(targets: tuple[str, ...], seconds: float, seed: int, case: int | None) -> None:
    """Fuzz TARGETS, or all of them. A crash, a hang or memory past the cap ends a target with the case to repeat."""
    failed = False
    for target in targets or TARGETS:
        if case is not None:
            run_case(target, seed, case)
            continue
        cases, failure = campaign(target, seed, seconds=seconds)
        click.echo(f"{target} ({build_kind()}, seed {seed}): {cases:,} cases, {failure or 'no failure'}")
        failed = failed or bool(failure)
    sys.exit(failed)


if __name__ == "__main__":
    main()
