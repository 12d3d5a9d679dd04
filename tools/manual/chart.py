"""Draws each row's speed-up over its fastest peer, and its distance from its floor."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.case import COPY, OURS, ZEROS

COLOURS = {"forward": "#1f6fb2", "backward": "#e08a1e"}


def _peer_seconds(row: dict[str, Any]) -> float | None:
    times = [
        t
        for name, t in row["seconds"].items()
        if name not in (OURS, COPY, ZEROS) and not name.startswith("ours")
    ]
    return min(times, default=None)


def draw(hardware: str, rows: list[dict[str, Any]]) -> Figure:
    cases = list(dict.fromkeys(row["case"] for row in rows))
    figure = Figure(figsize=(9, 1 + 0.24 * len(cases)), layout="constrained")
    peers, floors = figure.subplots(1, 2, sharey=True)
    for direction, colour in COLOURS.items():
        chosen = [row for row in rows if row["direction"] == direction]
        places = [cases.index(row["case"]) for row in chosen]
        speedups = [(_peer_seconds(row) or float("nan")) / row["seconds"][OURS] for row in chosen]
        distances = [row["seconds"][OURS] / row["floor_seconds"] for row in chosen]
        for axes, ratios in ((peers, speedups), (floors, distances)):
            axes.plot(ratios, places, "o", color=colour, label=direction)
    for axes, title in ((peers, "Speed-up over the fastest peer"), (floors, "Time over the floor")):
        axes.set(xscale="log", title=title)
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.axvline(1, color="grey")
        axes.grid(alpha=0.3)
    peers.set_yticks(range(len(cases)), cases)
    peers.set_ylim(len(cases) - 0.5, -0.5)
    floors.legend()
    figure.suptitle(f"{hardware}, float32")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.chart", description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="JSON; a later file's rows win")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/performance.svg"))
    arguments = parser.parse_args()
    runs = [
        json.loads(path.read_text(encoding="utf-8")).get(arguments.device)
        for path in arguments.results
    ]
    if not all(runs):
        parser.error(f"every file must have results for {arguments.device}")
    rows = {
        (r["case"], r["direction"]): r
        for run in runs
        for r in run["rows"]
        if r["dtype"] == "float32"
    }
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        draw(runs[0]["ceilings"]["hardware"], list(rows.values())).savefig(
            arguments.output, metadata={"Date": None}
        )


if __name__ == "__main__":
    main()
