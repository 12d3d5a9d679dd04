"""From the operators that a graph holds to the rows of runtimes/table, which have public names."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_percept import _contour
from torch_percept._export.operators import PRIMITIVES
from torch_percept._export.sampling import level_sizes
from torch_percept._export.sizes import fixed
from torch_percept._torch_internals import schema_of

DOMAIN, VERSION = "torch_percept", 1

# node(name, **arguments) stands for that public operator.
Node = Callable[..., Any]
Attributes = dict[str, Any]

_IN_PLACE = {"pyramid_lookup": ("f1", "levels"), "lookup_correlation": ("query", "maps")}


def signature(name: str, arguments: dict[str, Any]) -> tuple[list[Tensor], Attributes]:
    """A node's inputs, with a list last, and its attributes. `arguments` follow the schema."""
    arguments = {key: value for key, value in arguments.items() if key != "padded"}
    first = next(iter(arguments.values()))
    like = first[0] if isinstance(first, list) else first
    if name in _IN_PLACE:
        query, maps = _IN_PLACE[name]
        arguments[query] = arguments[query].permute(0, 2, 3, 1)
        arguments[maps] = [each.permute(0, 2, 3, 1) for each in arguments[maps]]
        arguments["channels_last"] = True
    if name == "lookup_correlation":  # its cases have nodes of their own
        del arguments["form"], arguments["dilation"], arguments["bilinear"]
    if name == "scatter_pillars":
        sizes = arguments.pop("batch_size"), 0, *arguments.pop("grid_size")
        arguments["sizes"] = like.new_zeros(sizes)

    schema = schema_of(getattr(torch.ops.percept, name).default)
    optional = {each.name for each in schema.arguments if str(each.type) == "Optional[Tensor]"}
    single: list[Tensor | None] = []
    listed: list[Tensor] = []
    attributes = {}
    for key, value in arguments.items():
        if isinstance(value, Tensor) or key in optional:
            single.append(value)
        elif isinstance(value, list) and value and isinstance(value[0], Tensor):
            listed = value
        elif value not in (None, []):
            attributes[key] = int(value) if isinstance(value, bool) else value
    while not listed and single[-1] is None:
        single.pop()
    return [like.new_zeros(0) if each is None else each for each in single] + listed, attributes


def _lookup(node: Node, query: Tensor, maps: list[Tensor], coords: Tensor, **others: Any) -> Any:
    form, radius = others["form"], others["radius"]
    if form == "general":
        return node("lookup_correlation", query=query, maps=maps, coords=coords, **others)
    if form == "offset":
        mode = "bilinear" if others["bilinear"] else "nearest"
        settings = {name: others[name] for name in ("radius", "dilation", "scale")}
        return node(
            "sample_cost_volume", f1=query, f2=maps[0], offset=coords, mode=mode, **settings
        )
    stereo = form == "stereo"
    volume = node(
        "pyramid_lookup", f1=query, levels=maps, coords=coords, radius=radius[1], stereo=stereo
    )
    return volume if others["scale"] == 1 else volume * others["scale"]


def with_counted_rows(name: str, results: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """Changes those results of an operator with `padded` whose length the data decide."""
    if isinstance(results, Tensor):
        return change(results)
    *counted, last = results
    return *map(change, counted), last if name == "reduce_voxels" else change(last)


def _group_norm_act(node: Node, x: Tensor, moments: Tensor, **others: Any) -> Any:
    return node("group_norm_act", x=x, groups=fixed(moments.shape[1]), **others)


def _semi_global(node: Node, cost: Tensor, **others: Any) -> Any:
    is_half = cost.is_floating_point() and cost.itemsize == 2  # whose node would round the sums
    return node("semi_global", cost=cost.float() if is_half else cost, **others)


def _deformable_attention(
    node: Node, value: Tensor, sizes: Tensor | None, sides: list[Any], **others: Any
) -> Any:
    sizes = level_sizes(value, sizes, sides)
    return node("deformable_attention", value=value, sizes=sizes, **others)


def _itself(name: str) -> Callable[..., Any]:
    return lambda node, **arguments: node(name, **arguments)


# gPb and its stages run on PyTorch alone.
_PUBLIC = [name for name in PRIMITIVES if name[0] != "_" and not hasattr(_contour, name)]

# Each takes a Node, and the operator's arguments by name.
NODES: dict[str, Callable[..., Any]] = {
    **{name: _itself(name) for name in _PUBLIC},
    "lookup_correlation": _lookup,
    "deformable_attention": _deformable_attention,
    "_group_norm_act": _group_norm_act,
    "semi_global": _semi_global,
}
