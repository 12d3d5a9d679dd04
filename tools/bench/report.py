"""The benchmark's table."""

import math
from collections.abc import Sequence

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table

from bench.case import OURS, Row
from bench.timing import Ceilings


def _duration(seconds: float | None) -> str:
    if not seconds:
        return ""
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def _peers(row: Row) -> str:
    ours = row.seconds.get(OURS, math.nan)
    lines = [
        f"{name}: {_duration(seconds)} ({seconds / ours:.1f}x)"
        for name, seconds in row.seconds.items()
        if name != OURS
    ]
    return "\n".join(lines + [f"{name}: not run ({why[:60]})" for name, why in row.absent.items()])


def print_table(ceilings: Ceilings, rows: Sequence[Row]) -> None:
    rates = ", ".join(f"{name} {flops / 1e9:,.0f}" for name, flops in ceilings.flops.items())
    table = Table(
        *("Case", "Type", "Pass", "Error", "Floor", "Ours", "Beside it", "Targets"),
        title=f"{ceilings.hardware}: copy {ceilings.bytes_per_second / 1e9:,.0f} GB/s, "
        f"matrix product {rates} GFLOP/s",
        box=SIMPLE_HEAD,
        pad_edge=False,
    )
    for row in rows:
        table.add_row(
            row.case,
            row.dtype,
            row.direction,
            f"{row.errors[OURS]:.0e}" if OURS in row.errors else "",
            _duration(row.floor_seconds),
            _duration(row.seconds.get(OURS)),
            _peers(row),
            "\n".join(
                f"{'met' if v.met else 'MISSED'}: {v.target} ({v.measured})" for v in row.verdicts
            ),
        )
    console = Console(markup=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)
