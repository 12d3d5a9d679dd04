"""Writes docs/api.md."""

import inspect
import re
from types import ModuleType
from typing import Any

import torch

import percept_runtimes
import torch_percept as tp
from manual import ROOT
from torch_percept import io
from torch_percept._export.lowering import FORMS
from torch_percept._export.nodes import NODES

PAGE = ROOT / "docs" / "api.md"

# A name belongs to the first of these pages that shows a call of it, or else mentions it.
_PAGES = """cost-volumes sampling warping deformable-attention stereo depth norms
    contours lidar onnx freeze accelerate files dispatch runtimes building"""

# The operators that others run as.
_RUNS_AS = {
    "sample_cost_volume": "lookup_correlation",
    "pyramid_lookup": "lookup_correlation",
    "group_norm_act": "_group_norm_act",
}


def _read(path: str) -> str:
    return (ROOT / path).read_text(encoding="utf-8")


def _linked(name: str) -> str:
    bare = name.rpartition(".")[2]
    for pattern in (rf"^(\w+ = )?(tp|io)\.{bare}\(", rf"\.{bare}\(", rf"\b{bare}\b"):
        for page in _PAGES.split():
            if re.search(pattern, _read(f"docs/{page}.md"), re.M):
                return f"[`{name}`]({page}.md)"
    return f"`{name}`"


def _names(module: ModuleType, prefix: str) -> list[str]:
    members = ((name, getattr(module, name)) for name in module.__all__)
    return [_linked(prefix + name) for name, member in members if callable(member)]


def _operator(name: str) -> list[str]:
    inner = _RUNS_AS.get(name, name)
    is_native = hasattr(torch.ops.percept, name)
    headers = "".join(
        path.read_text(encoding="utf-8") for path in ROOT.glob("ops/include/percept/ops/*.h")
    )
    has = [
        is_native,
        f"namespace {name.replace('pyramid_lookup', 'pyramid')} " in headers,
        not is_native or hasattr(torch.ops.percept, f"_{inner.lstrip('_')}_backward"),
        inner in FORMS,
        inner in NODES,
    ]
    return [_linked(name), "CPU, CUDA", *("yes" if each else "" for each in has)]


def _is_operator(member: Any) -> bool:
    if not inspect.isfunction(member) or member.__module__ == "torch_percept._survey":
        return False
    return "Tensor" in str(inspect.signature(member))


def _table(rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def text() -> str:
    operators = sorted({"pyramid_lookup", *(x for x in tp.__all__ if _is_operator(getattr(tp, x)))})
    others = [x for x in tp.__all__ if x not in operators and callable(getattr(tp, x))]
    heads = [
        "Operator",
        "Backends",
        "LibTorch, AOTInductor",
        "Without torch",
        "Gradient",
        "Standard ONNX",
        "ONNX Runtime, TVM",
    ]
    modules = {
        "`torch_percept`": list(map(_linked, others)),
        **{
            f"`{module.__name__}`": _names(module, "")
            for module in (tp.nn, io, tp.onnx, tp.tvm, percept_runtimes)
        },
        "`torch_percept.compat`": [
            "[`install`](migrating.md#stand-ins)",
            "the [drop-ins](models.md)",
        ],
    }
    return f"""# Index

`PYTHONPATH=tools python -m manual.index` writes this page from the code.

## Operators

Each is `tp.<name>`, but for `pyramid_lookup`, which the two pyramid classes call. "CPU" is every \
[tier](dispatch.md). [Building](building.md#platforms) says what has run on a GPU, and \
[Deploying](deploy.md) compares the routes.

{_table([heads, *map(_operator, operators)])}

## Everything else

{_table([["Module", "Names"], *([name, ", ".join(links)] for name, links in modules.items())])}
"""


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
