#!/usr/bin/env python3
"""Turns the figures of `run.py --record FILE` into the tables and chart of docs/performance.md."""

import json
import re
import sys
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"


def peers(record):
    return {name: x for name, x in record.items() if isinstance(x, dict) and name != "plait"}


def best(record, figure):
    # Qulacs compiles nothing, so it competes on run time alone.
    rivals = {s: x for s, x in peers(record).items() if figure == "run" or s != "qulacs"}
    return min((x[figure], system) for system, x in rivals.items())


def ratio(record, figure):
    return best(record, figure)[0] / record["plait"][figure]


def older(record):
    return {name: x for name, x in record.items() if not name.startswith("newest")}


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def tables(records):
    groups = []
    for group, members in groupby(records, lambda record: record["group"]):
        ratios = [(ratio(r, "run"), ratio(r, "first"), ratio(older(r), "run")) for r in members]
        runs, firsts, older_runs = zip(*ratios, strict=True)
        figures = (
            geometric_mean(runs),
            min(runs),
            geometric_mean(firsts),
            geometric_mean(older_runs),
        )
        groups.append([group, *(f"{x:.1f}x" for x in figures)])
    workloads = [
        [
            f"`{r['name']}`",
            f"{r['plait']['run'] * 1e3:.3g}",
            best(r, "run")[1],
            *(f"{ratio(r, figure):.1f}x" for figure in ("run", "first", "memory")),
        ]
        for r in records
    ]
    return (
        table(["group", "run", "worst workload", "first call", "run, without `newest`"], groups)
        + "\n"
        + table(["workload", "plait, ms", "best peer", "run", "first call", "memory"], workloads)
    )


def draw(records):
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 0.2 * len(records)), layout="constrained")
    axes.set_prop_cycle(color=plt.get_cmap("tab20").colors)
    for group, members in groupby(records, lambda record: record["group"]):
        names, ratios = zip(*((r["name"], ratio(r, "run")) for r in members), strict=True)
        bars = axes.barh(names, [x - 1 for x in ratios], left=1, label=group)
        axes.bar_label(bars, [f"{x:.1f}" for x in ratios], padding=3)
    axes.set(xscale="log", xlabel="best peer's run time over plait's", ylim=(len(records), -1))
    axes.margins(x=0.12)
    axes.legend()
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None})


if __name__ == "__main__":
    records = list(map(json.loads, Path(sys.argv[1]).read_text("utf-8").splitlines()))
    groups = [record["group"] for record in records]
    records.sort(key=lambda record: groups.index(record["group"]))
    page = DOCS / "performance.md"
    place = re.compile(r"(?s)(?<=<!-- tables -->\n).*(?=<!-- end of tables -->)")
    page.write_text(place.sub(f"\n{tables(records)}\n", page.read_text("utf-8")), "utf-8")
    draw(records)
