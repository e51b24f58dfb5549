"""python -m simulator: runs a range of seeds, and prints each that fails with the command that replays it."""

import errno
import gc
import logging
import multiprocessing
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from multiprocessing.pool import Pool
from pathlib import Path

import click
import javaproperties

from simulator.planted import FAULTS, plant

_PATIENCE_S = 300


def run_seed(features: list[str] | None, verbose: bool, seed: int):
    from simulator.checkers import Verdict  # a fault is planted before the broker is imported
    from simulator.scenario import Scenario

    gc.collect()
    try:
        return seed, Scenario(seed, print if verbose else lambda line: None, features).run()
    except Exception as error:
        if verbose:
            traceback.print_exc(file=sys.stdout)
        return seed, Verdict([_describe_halt(error)], Counter(halts=1))


def _describe_halt(error: Exception) -> str:
    is_full = any(getattr(each, "errno", 0) == errno.ENOSPC for each in (error, error.__cause__))
    calls = traceback.extract_tb(error.__traceback__)[-4:]
    place = " > ".join(f"{Path(each.filename).name}:{each.lineno}" for each in calls)
    return f"halted {'for a full disk' if is_full else f'by {error!r}'} in {place}"


def _in_time(pool: Pool, run: Callable, seeds: range) -> Iterator:
    """The seeds' results in order. A broker that loops within one turn cannot be interrupted, so it ends the batch."""
    from simulator.checkers import Verdict

    results = pool.imap(run, seeds)
    for seed in seeds:
        try:
            yield results.next(_PATIENCE_S)
        except multiprocessing.TimeoutError:
            yield seed, Verdict([f"still running after {_PATIENCE_S} s, so the later seeds are not judged"])
            return


def _remember_properties() -> None:
    """The same few connectors are written and read as Java properties at every handshake: a tenth of a run."""
    dumps = lru_cache(lambda items, dumps=javaproperties.dumps, **options: dumps(items, **options))
    loads = lru_cache(javaproperties.loads)
    javaproperties.dumps = lambda values, **options: dumps(tuple(values.items()), **options)
    javaproperties.loads = lambda text: loads(text).copy()


def _feature_names(text: str | None) -> list[str] | None:
    from simulator.features import OPTIONAL

    names = None if text is None else [name for name in text.split(",") if name != "none"]
    for name in set(names or ()) - OPTIONAL.keys():
        raise click.BadParameter(f"{name!r} is not one of {', '.join(OPTIONAL)}", param_hint="--features")
    return names


@click.command()
@click.option("--seeds", default=10_000, type=click.IntRange(1), help="How many seeds to run.")
@click.option("--first", default=0, help="The first seed.")
@click.option("--replay", type=int, help="Runs this one seed, with its story and the brokers' log.")
@click.option("--features", help="Runs these features, separated by commas, or `none`. By default a seed draws them.")
@click.option("--plant", "fault", type=click.Choice(sorted(FAULTS)), help="Plants a fault, and stops when it shows.")
@click.option("--jobs", default=multiprocessing.cpu_count(), type=click.IntRange(1), help="How many processes to use.")
def main(seeds: int, first: int, replay: int | None, features: str | None, fault: str | None, jobs: int) -> None:
    options = f" --features {features}" * bool(features) + f" --plant {fault}" * bool(fault)
    if fault is not None:
        plant(fault)
        features = features or FAULTS[fault].features
    run = partial(run_seed, _feature_names(features), replay is not None)
    logging.basicConfig(stream=sys.stdout, format="        %(message)s", level=100 if replay is None else logging.INFO)
    _remember_properties()
    gc.freeze()
    gc.disable()  # a backlog pages only what nothing refers to, so a collection in mid-run could change its story
    totals: Counter = Counter()
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        for seed, verdict in _in_time(pool, run, range(first, first + seeds)) if replay is None else [run(replay)]:
            totals += verdict.counts + Counter(seeds=1, failed=bool(verdict.faults))
            if verdict.faults:
                shown = verdict.faults[:3] if replay is None else verdict.faults[:30]
                print(f"seed {seed}: {'; '.join(shown)} ({len(verdict.faults)} in all)")
                print(f"  python -m simulator --replay {seed}{options}", flush=True)
                if fault is not None:
                    break
            if totals["seeds"] % 1000 == 0:
                print(f"{totals['seeds']:,} seeds so far, and {totals['failed']:,} failed", flush=True)
    for name, count in sorted(totals.items()):
        print(f"{count:>10,} {name}")
    sys.exit(bool(totals["failed"]))


if __name__ == "__main__":
    main()
