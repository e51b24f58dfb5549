"""python -m simulator: runs seeds, and prints the command that replays each that fails."""

import logging
import multiprocessing
import sys
import traceback
from collections import Counter

import click

from simulator.planted import FAULTS, plant


def run_seed(seed: int, verbose: bool = False):
    from simulator.ledger import Verdict
    from simulator.scenario import Scenario

    try:
        return seed, Scenario(seed, print if verbose else lambda line: None).run()
    except Exception:
        return seed, Verdict([traceback.format_exc()], Counter(crashes=1))


@click.command()
@click.option("--seeds", default=10_000, help="How many to run.")
@click.option("--first", default=0, help="The first seed.")
@click.option("--replay", type=int, help="Runs this one seed, with its story and the brokers' log.")
@click.option("--plant", "fault", type=click.Choice(sorted(FAULTS)), help="Plants a fault, and stops when it shows.")
@click.option("--jobs", default=multiprocessing.cpu_count(), help="Processes.")
def main(seeds: int, first: int, replay: int | None, fault: str | None, jobs: int) -> None:
    if fault is not None:
        plant(fault)
    logging.basicConfig(stream=sys.stdout, format="        %(message)s", level=100 if replay is None else logging.INFO)
    totals: Counter = Counter()
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        runs = pool.imap(run_seed, range(first, first + seeds)) if replay is None else [run_seed(replay, True)]
        for seed, verdict in runs:
            totals += verdict.counts + Counter(seeds=1, failed=bool(verdict.faults))
            if verdict.faults:
                print(f"seed {seed}: {'; '.join(verdict.faults[:3])} ({len(verdict.faults)} in all)")
                print(f"  python -m simulator --replay {seed}{f' --plant {fault}' if fault else ''}", flush=True)
            if verdict.faults and fault is not None:
                break
    for name, count in sorted(totals.items()):
        print(f"{count:>10,} {name}")
    sys.exit(bool(totals["failed"]))


if __name__ == "__main__":
    main()
