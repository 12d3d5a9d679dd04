"""A run's results, and the JSON that keeps them."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch_percept as tp
from bench.case import Row, Verdict
from bench.timing import Ceilings


@dataclass
class Run:
    """On one device."""

    ceilings: Ceilings
    rows: list[Row] = field(default_factory=list)
    info: dict[str, Any] = field(default_factory=lambda: asdict(tp.info()))


def save(path: Path, results: Mapping[str, object]) -> None:
    """With four digits and a line for each row, so that two runs can be compared as text."""
    plain = json.loads(
        json.dumps(results, default=asdict),
        parse_float=lambda digits: float(f"{float(digits):.4g}"),
    )
    text = json.dumps(plain, ensure_ascii=False).replace('{"case":', '\n{"case":')
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.replace(" \n", "\n") + "\n", encoding="utf-8")


def load(path: Path, device: str) -> Run:
    stored = json.loads(path.read_text(encoding="utf-8"))[device]
    rows = [
        Row(**row | {"verdicts": [Verdict(**each) for each in row["verdicts"]]})
        for row in stored["rows"]
    ]
    return Run(Ceilings(**stored["ceilings"]), rows, stored["info"])
