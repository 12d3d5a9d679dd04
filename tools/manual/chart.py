"""Draws each case's gain over its best alternative."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.results import Run

_COLOURS = {"forward": "#1f6fb2", "backward": "#e08a1e"}


def _draw(runs: Mapping[str, Run], cases: Sequence[str]) -> Figure:
    figure = Figure(figsize=(9, 1.2 + 0.19 * len(cases)), layout="constrained")
    panels = figure.subplots(1, len(runs), sharex=True, sharey=True)
    for axes, run in zip(panels, runs.values(), strict=True):
        for direction, colour in _COLOURS.items():
            for precision, face in (("float32", colour), ("float16", "none")):
                points = [
                    (gain, cases.index(row.case))
                    for row in run.rows
                    if row.case in cases
                    and row.direction == direction
                    and (row.dtype == "float32") == (precision == "float32")
                    and (gain := row.gain())
                ]
                gains, places = [x for x, _ in points], [y for _, y in points]
                axes.plot(gains, places, "o", c=colour, mfc=face, label=f"{direction}, {precision}")
        axes.set(xscale="log", title=run.ceilings.hardware)
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.axvline(1, color="grey")
        axes.grid(alpha=0.3)
    panels[0].set_yticks(range(len(cases)), cases)
    panels[0].set_ylim(len(cases) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle("How many times as fast as the best alternative")
    return figure


def save(path: Path, runs: Mapping[str, Run], cases: Sequence[str]) -> None:
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        _draw(runs, cases).savefig(path, metadata={"Date": None})
