"""Says what a module's rewritten code will fuse, as long as its layers stay as they are."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from torch_percept._accelerate import layers
from torch_percept._accelerate.chains import Fusion


@dataclass
class Site:
    """Steps that are applied to the sum of some operands, or to any other value."""

    operands: list["Site"]
    steps: list[tuple[str, Any]]  # a layer's path and None, or a function's name and itself


@dataclass
class _Found:
    fusion: Fusion
    names: list[str]
    is_new: bool  # and not all within a child, which fuses it anyway


def fusions_in(module: nn.Module, sites: list[Site]) -> list[str]:
    paths = {layer: path for path, layer in module.named_modules()}
    found: list[_Found] = []

    def follow(site: Site) -> _Found | None:
        """Returns what is pending at its end."""
        ends = [end for end in map(follow, site.operands) if end and end.fusion.can_add()]
        last = ends[-1] if ends else None
        if last:
            last.fusion.adds = last.is_new = True
            last.names.append("addition")
        for name, function in site.steps:
            given = function or _layer_at(module, name)
            for index, step in enumerate(layers.flattened([given])):
                if last and last.fusion.take_activation(step):
                    last.names.append(paths.get(step, name))
                    last.is_new |= index == 0
                elif layers.is_fusable_norm(step):
                    found.append(
                        last := _Found(Fusion(step), [paths.get(step, name)], step is given)
                    )
                else:
                    last = None
        return last

    for site in sites:
        follow(site)
    return [f"fused {', '.join(each.names)}" for each in found if each.is_new]


def _layer_at(module: Any, path: str) -> Any:
    """Without running a property."""
    for name in path.split("."):
        is_module = isinstance(module, nn.Module)
        module = module._modules.get(name, module.__dict__.get(name)) if is_module else None
    return module
