"""Prints the JSON of bench.compare as Markdown, and draws its chart. Of several files, a later one's rows win."""

import json
from pathlib import Path
from typing import Any

import click

from bench.chart import draw
from bench.rig import CPU, RATE
from bench.workloads import WORKLOADS

Results = dict[str, dict[str, Any]]

_LEFT_OUT = (RATE, CPU, "client CPU us/msg")
_MEMORY_ROWS = ("queue", "connections", "backlog")
"""Elsewhere the peak RSS of a JVM tells only of its heap limit."""


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def cells(result: dict[str, Any], metric: str) -> list[str]:
    """A ratio that Waystation loses is bold."""
    ratio = result["ratio"].get(metric)
    shown = "" if ratio is None else f"**{ratio:.2f}**" if ratio < 1 else f"{ratio:.2f}"
    return [figure(result["reference"].get(metric)), figure(result["subject"].get(metric)), shown]


def table(headings: list[str], rows: list[list[str]], words: int) -> str:
    """The first `words` columns are text, and the rest figures."""
    rule = ["---" if index < words else "---:" for index in range(len(headings))]
    return "".join(f"| {' | '.join(row)} |\n" for row in [headings, rule, *rows])


def markdown(results: Results) -> str:
    measured = {name: result for name, result in results.items() if "error" not in result}
    flows = [
        [f"`{name}`", result["against"], *cells(result, RATE), *cells(result, CPU)]
        for name, result in measured.items()
        if RATE in result["subject"]
    ]
    others = [
        [f"`{name}`", metric.replace(" us", " µs"), *cells(result, metric)]
        for name, result in measured.items()
        for metric in result["subject"]
        if metric not in _LEFT_OUT and (metric != "peak RSS MiB" or name in _MEMORY_ROWS)
    ]
    rates = ["Its msgs/s", "Waystation msgs/s", "Ratio", "Its CPU µs/msg", "Waystation CPU µs/msg", "Ratio"]
    parts = [
        table(["Workload", "Reference", *rates], flows, 2),
        table(["Workload", "Figure", "ActiveMQ", "Waystation", "Ratio"], others, 2),
        table(["Workload", "Load"], [[f"`{name}`", WORKLOADS[name].description] for name in results], 2),
    ]
    failed = [
        f"`{name}` failed: {result['error'].splitlines()[0]}\n" for name, result in results.items() if "error" in result
    ]
    return "\n".join(parts + failed)


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--chart", type=click.Path(path_type=Path), help="Write the ratios here, as SVG.")
def main(files: tuple[Path, ...], chart: Path | None) -> None:
    runs = [json.loads(file.read_text()) for file in files]
    merged = {name: result for run in runs for name, result in run["workloads"].items()}
    results = {name: merged[name] for name in WORKLOADS if name in merged}
    builds = sorted({result["build"] for result in results.values() if result.get("build")})
    print(
        f"Measured on {'; '.join(sorted({run['machine'] for run in runs}))}, with the {' and '.join(builds)} build.\n"
    )
    if any(run["plan"] != "full" for run in runs):
        print("**This run was too short to warm a JVM up. Do not publish its figures.**\n")
    print(markdown(results), end="")
    if chart:
        ratios = {
            name + ("" if result["against"] == "ActiveMQ" else f" ({result['against']})"): (ratio[RATE], ratio[CPU])
            for name, result in results.items()
            if RATE in (ratio := result.get("ratio", {}))
        }
        chart.write_text(draw(ratios), encoding="utf-8")


if __name__ == "__main__":
    main()
