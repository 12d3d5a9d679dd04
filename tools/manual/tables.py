"""Turns the benchmark's rows into the cells of the manual's tables."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bench.case import ACCELERATED, COMPILED, EAGER, OURS, TIE, Row
from bench.results import Run

Table = Iterator[list[str]]  # the head, and then each line
Runs = Mapping[str, Run]  # by the word for the device

_PER_SECOND = {"ms": 1e3, "µs": 1e6}
_FORMS = OURS, COMPILED, EAGER
_ROUTES = {
    "eager": "Eager PyTorch",
    "aoti": "AOTInductor",
    "stock": "torchvision's own ONNX export",
    "onnx": "Standard ONNX",
    "onnx-kernels": "ONNX with our kernels",
    "tvm": "TVM with LLVM",
}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}" if value >= 1 else f"{value:#.2g}"


def _time(row: Row, name: str | None, unit: str) -> str:
    if name not in row.seconds:
        return ""
    value = row.seconds[name] * _PER_SECOND[unit]
    return f"{value:,.0f}" if unit == "µs" else _number(value)


def _gain(row: Row) -> str:
    if (gain := row.gain()) is None:
        return ""
    text = f"{gain:.{0 if gain >= 9.95 else 1 if gain >= 1.15 else 2}f}×"
    return text if gain >= TIE else f"{text} (a {'tie' if gain > 1 / TIE else 'loss'})"


def _megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f}"


def _size(row: Row) -> str:
    return "×".join(map(str, row.shape))


def _alternative(row: Row) -> str:
    return (row.fastest() or "").partition(",")[0]


def _each(cell: Callable[[Any], str], items: Sequence[Any]) -> str:
    cells = list(map(cell, items))
    return " / ".join(cells) if any(cells) else ""


def _named(run: Run, names: Sequence[str]) -> list[Row]:
    return [row for name in names for row in run.rows if row.case == name]


def _forms(row: Row) -> list[str]:
    first, *others = (_time(row, name, "ms") for name in _FORMS)
    return [row.case, _size(row), f"**{first}**", *others]


def headlines(gpu: Run, names: Sequence[str]) -> Table:
    yield ["H100, float16 autocast, ms", "Input", "`tp.freeze`", "`torch.compile`", "Eager", "Gain"]
    for row in _named(gpu, names):
        yield [*_forms(row), _gain(row)]


def models_on_the_gpu(gpu: Run, names: Sequence[str]) -> Table:
    yield [
        *("GPU, ms", "Input", "Frozen", "Compiled", "Eager", "Gain"),
        *("First call in s, frozen / compiled", "Peak MB, frozen / compiled / eager"),
    ]
    for row in _named(gpu, names):
        waits = _each(str, [math.ceil(row.first_seconds[x]) for x in (OURS, COMPILED)])
        yield [
            *_forms(row),
            _gain(row),
            waits,
            _each(_megabytes, [row.peak_bytes[x] for x in _FORMS]),
        ]


def models_on_the_cpu(cpu: Run, names: Sequence[str]) -> Table:
    yield ["CPU, float32, ms", "Input", "Frozen", "Compiled", "Eager", "Gain"]
    for row in _named(cpu, names):
        yield [*_forms(row), _gain(row)]


def accelerated(runs: Runs) -> Table:
    yield [
        "ms",
        "Device",
        "Input",
        "Accelerated",
        "Compiled",
        "Eager",
        "Gain",
        "Peak MB, accelerated / eager",
    ]
    for device, run in runs.items():
        for row in run.rows:
            ours = OURS if row.case.endswith(", training") else ACCELERATED
            if ours in row.seconds:
                view = replace(row, seconds=row.seconds | {OURS: row.seconds[ours]})
                peaks = _each(_megabytes, [row.peak_bytes[ours], row.peak_bytes[EAGER]])
                name, *cells = _forms(view)
                yield [name, device, *cells, _gain(view), peaks if row.device == "cuda" else ""]


def untuned(gpu: Run) -> Table:
    yield ["GPU, ms", "Input", "Frozen", "Eager", "Gain", "Distance from float32, frozen / eager"]
    for row in gpu.rows:
        if row.dtype == "autocast" and COMPILED not in row.seconds:
            is_frozen = OURS in row.seconds
            ours = f"**{_time(row, OURS, 'ms')}**" if is_frozen else "Refused"
            errors = _each("{:.0e}".format, [row.errors[x] for x in (OURS, EAGER) if is_frozen])
            yield [row.case, _size(row), ours, _time(row, EAGER, "ms"), _gain(row), errors]


def _passes(run: Run, names: Sequence[str]) -> list[list[Row]]:
    """The forward and backward rows of each case and type."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in _named(run, names):
        groups.setdefault((row.case, row.dtype), []).append(row)
    return list(groups.values())


def operators(run: Run, names: Sequence[str], unit: str) -> Table:
    yield [unit, "First input", "Type", "Ours", "Best alternative", "Which", "Eager", "Gain"]
    for rows in _passes(run, names):
        if rows[0].fastest():
            yield [
                *(rows[0].case, _size(rows[0]), rows[0].dtype),
                f"**{_each(lambda row: _time(row, OURS, unit), rows)}**",
                _each(lambda row: _time(row, row.fastest(), unit), rows),
                " / ".join(dict.fromkeys(map(_alternative, rows))),
                _each(lambda row: _time(row, row.fastest(EAGER), unit), rows),
                _each(_gain, rows),
            ]


def slowdowns(usual: Run, limited: Run) -> Table:
    yield ["Time with 99 KB over the usual time", "float32", "float16"]
    for name in dict.fromkeys(row.case for row in limited.rows):
        types = zip(_passes(limited, [name]), _passes(usual, [name]), strict=True)
        ratios = [
            [a.seconds[OURS] / b.seconds[OURS] for a, b in zip(*pair, strict=True)]
            for pair in types
        ]
        yield [name, *(_each("{:.1f}×".format, each) for each in ratios)]


def losses(runs: Runs) -> Table:
    """Cases whose names begin with the same word are one kind."""
    yield [
        "The worst of its kind",
        "Device",
        "Type and pass",
        "Ours, µs",
        "Best alternative",
        "Which",
        "Gain",
        "Rows of its kind that tie or lose",
    ]
    for device, run in runs.items():
        kinds: dict[str, list[tuple[float, Row]]] = {}
        for row in run.rows:
            if gain := row.gain():
                kinds.setdefault(row.case.split()[0].rstrip(","), []).append((gain, row))
        for rows in kinds.values():
            if count := sum(gain < TIE for gain, _ in rows):
                _, row = min(rows, key=lambda pair: pair[0])
                times = (_time(row, name, "µs") for name in (OURS, row.fastest()))
                yield [
                    row.case,
                    device,
                    f"{row.dtype}, {row.direction}",
                    *times,
                    _alternative(row),
                    _gain(row),
                    f"{count} of {len(rows)}",
                ]


def sweep(sweeps: Mapping[str, Any]) -> Table:
    yield [
        "Device",
        "Seed",
        "Draws",
        f"Above {TIE}",
        "Their operators, each with its count and worst ratio",
    ]
    for device, each in sweeps.items():
        above = {name: [x for x in ratios if x > TIE] for name, ratios in each["ratios"].items()}
        counts = (sum(map(len, lists.values())) for lists in (each["ratios"], above))
        worst = (f"`{name}` {len(x)}, {max(x):.1f}×" for name, x in above.items() if x)
        yield [device, str(each["seed"]), *map(str, counts), "; ".join(worst)]


def whole_jobs(runs: Runs, family: str) -> Table:
    rows = [
        (device, row)
        for device, run in runs.items()
        for row in run.rows
        if row.case.startswith(f"{family},")
    ]
    has_peers = any(row.fastest() for _, row in rows)
    yield ["ms", "Device", "Ours", *(["Alternative", "Which", "Gain"] * has_peers), "Peak MB"]
    for device, row in rows:
        peer = [_time(row, row.fastest(), "ms"), _alternative(row), _gain(row)] * has_peers
        # Small arrays reuse the process's memory, which hides them.
        is_known = row.device == "cuda" or row.peak_bytes[OURS] > 3e8
        yield [
            row.case,
            device,
            f"**{_time(row, OURS, 'ms')}**",
            *peer,
            _megabytes(row.peak_bytes[OURS]) if is_known else "",
        ]


def stages(run: Run, case: str) -> Table:
    (row,) = _named(run, [case])
    parts = [name for name in row.seconds if name != OURS]
    yield ["GPU", *(f"`{name.partition(', ')[2]}`" for name in parts), "All in one graph"]
    yield ["µs", *(_time(row, name, "µs") for name in parts), f"**{_time(row, OURS, 'µs')}**"]


def deployment(outcomes: Mapping[str, Mapping[str, Any]]) -> Table:
    def cell(each: Any) -> str:
        return f"{each['seconds'] * 1e3:,.0f} ms, {_megabytes(each['peak'])} MB" if each else ""

    columns = {
        "raft, cpu": "RAFT, 128×256",
        "440": "RAFT, 440×1024",
        "1080": "RAFT, 1080p",
        "centerpoint, cpu": "Detector",
    }
    yield ["CPU", *columns.values(), "Libraries to ship, MB"]
    for route, title in _ROUTES.items():
        found = [outcomes[column].get(route) for column in columns]
        libraries = max(each["library_bytes"] for each in found if each)
        yield [title, *map(cell, found), _megabytes(libraries)]


def machines(runs: Runs) -> Table:
    yield ["Device", "Hardware", "Copy, GB/s", "Matrix product, GFLOP/s", "torch"]
    for device, run in runs.items():
        ceilings = run.ceilings
        rates = ", ".join(f"{x / 1e9:,.0f} in {dtype}" for dtype, x in ceilings.flops.items())
        yield [
            device,
            ceilings.hardware,
            f"{ceilings.bytes_per_second / 1e9:,.0f}",
            rates,
            run.info["torch_version"],
        ]
