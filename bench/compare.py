"""Runs the same workloads against a reference broker and Waystation. bench/README.md has the method."""

import dataclasses
import json
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from bench.contenders import WAYSTATION, Contender
from bench.machine import build_of, describe_machine
from bench.rig import BenchError, Rig, Sample, workshop
from bench.workloads import FULL, QUICK, SMOKE, WORKLOADS, Plan, Workload


def compare(workload: Workload, sides: dict[str, Contender], plan: Plan, classes: Path) -> dict[str, Any]:
    """The brokers take turns, and the order flips every round."""
    rounds: dict[str, list[Sample]] = {side: [] for side in sides}
    with ExitStack() as stack:
        rigs = {side: stack.enter_context(Rig(contender, classes)) for side, contender in sides.items()}
        runs = {side: workload.prepare(rig, plan) for side, rig in rigs.items()}
        for number in range(plan.rounds):
            for side in sorted(runs, reverse=number % 2 == 1):
                rounds[side].append(runs[side](number))
        build = build_of(rigs["subject"].brokers[0]) if "subject" in rigs else ""
    reference, subject = (summary(rounds.get(side, [])) for side in ("reference", "subject"))
    return {
        "against": sides["reference"].name if reference else "",
        "build": build,
        "reference": reference,
        "subject": subject,
        "ratio": {metric: advantage(metric, reference[metric], subject[metric]) for metric in subject if reference},
        "rounds": rounds,
    }


def summary(samples: list[Sample]) -> Sample:
    """The median round, but the highest peak."""
    return {
        metric: (max if metric.startswith("peak") else statistics.median)([sample[metric] for sample in samples])
        for metric in (samples[0] if samples else ())
    }


def advantage(metric: str, reference: float, subject: float) -> float:
    """Above 1 where Waystation is the better, whichever way the metric points."""
    top, bottom = (subject, reference) if metric.endswith("/s") else (reference, subject)
    return top / max(bottom, 1e-9)


def show(name: str, result: dict[str, Any]) -> None:
    for metric in result["reference"] or result["subject"]:
        figures = [
            f"{result[side][metric]:12,.1f}" if result[side] else f"{'':12}" for side in ("reference", "subject")
        ]
        ratio = f"{result['ratio'][metric]:8.2f}x" if result["ratio"] else ""
        print(f"{name:19}{metric:18}{result['against']:10}{''.join(figures)}{ratio}", flush=True)


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(list(WORKLOADS)), help="A workload; may be repeated.")
@click.option("--quick", is_flag=True, help="A short warm-up and one round: a check, not a result.")
@click.option("--smoke", is_flag=True, help="No warm-up and one second: shows only that the workloads run.")
@click.option("--side", type=click.Choice(["reference", "subject"]), help="Measure one of the two alone.")
@click.option("--broker", default=WAYSTATION.command, metavar="'COMMAND {config}'", help="How to start Waystation.")
@click.option("--json", "output", type=click.Path(path_type=Path), help="Save every round here, for bench.report.")
def main(only: tuple[str, ...], quick: bool, smoke: bool, side: str | None, broker: str, output: Path | None) -> None:
    plan = SMOKE if smoke else QUICK if quick else FULL
    results: dict[str, dict[str, Any]] = {}
    print(f"{'workload':19}{'metric':18}{'':10}{'reference':>12}{'Waystation':>12}{'ratio':>9}")
    with workshop() as classes:
        for name in only or WORKLOADS:
            workload = WORKLOADS[name]
            both = {"reference": workload.reference, "subject": dataclasses.replace(WAYSTATION, command=broker)}
            sides = {key: contender for key, contender in both.items() if contender and side in (None, key)}
            try:
                results[name] = compare(workload, sides, plan, classes)
                show(name, results[name])
            except (BenchError, OSError) as error:
                print(f"{name}: FAILED: {error}", file=sys.stderr, flush=True)
                results[name] = {"error": str(error)}
            if output:
                run = {"machine": describe_machine(), "plan": plan.name, "workloads": results}
                output.write_text(json.dumps(run, indent=2) + "\n")
    sys.exit(any("error" in result for result in results.values()))


if __name__ == "__main__":
    main()
