"""One table of operator calls. test_rules.py holds each to the rules for every operator."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

import torch_percept as tp
from support import reference


@dataclass
class Case:
    name: str
    operator: str  # its name in torch_percept, torch.ops.percept and the reference
    shapes: list[tuple[int, ...]]  # of the features, less the batch
    options: dict = field(default_factory=dict)
    position: Callable | None = None  # from (batch, height, width); never narrowed

    def __call__(self, *inputs):
        return getattr(tp, self.operator)(*inputs, **self.options)

    def reference(self, *inputs):
        exact = [x.cpu().double() for x in inputs]
        return getattr(reference, self.operator)(*exact, **self.options)

    def inputs(self, device, dtype=torch.float32, batch=2, grow=0):
        shapes = [(batch, c, h + grow, w + grow) for c, h, w in self.shapes]
        inputs = [torch.randn(shape).to(device, dtype) for shape in shapes]
        if self.position:
            position = self.position(batch, *shapes[0][2:])
            inputs.append(position.to(device, torch.promote_types(dtype, torch.float32)))
        return inputs


def offsets(spread):
    return lambda batch, height, width: spread * torch.randn(batch, 2, height, width)


def sampling(name, channels=16, size=(13, 21), size2=None, spread=1.5, **options):
    shapes = [(channels, *size), (channels, *(size2 or size))]
    return Case(f"sample-{name}", "sample_cost_volume", shapes, options, offsets(spread))


# One for each operator, for the rules that do not depend on the parameters.
TYPICAL = [
    sampling("typical", size=(12, 24), radius=(2, 3), scale=0.25),
]

CASES = [
    *TYPICAL,
    sampling("defaults"),
    *(sampling(f"{c}-channels", channels=c, radius=2) for c in (1, 3, 33, 196)),
    sampling("nearest", mode="nearest", radius=(3, 1)),
    sampling("dilated", dilation=2, radius=3),
    sampling("dilated-far", dilation=11, radius=1, mode="nearest"),
    sampling("other-size", size2=(7, 40), radius=2),
    sampling("one-pixel", size=(1, 1), size2=(2, 3), spread=0.5, radius=1),
    sampling("large-radius", channels=4, size=(9, 10), size2=(20, 20), radius=(9, 6)),
    sampling("one-row", channels=8, size=(3, 100), radius=(0, 30)),
    sampling("scattered", channels=8, size=(33, 40), spread=12, radius=1),
]
