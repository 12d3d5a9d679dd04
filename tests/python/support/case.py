"""A call of an operator that has gradients, with its inputs and its reference."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from support import reference


@dataclass
class Case:
    name: str
    function: Callable  # takes the features, then the position; all are [B, C, H, W]
    shapes: list[tuple[int, ...]]  # of the features, less the batch
    options: dict = field(default_factory=dict)
    position: Callable | None = None  # from (batch, height, width); never narrowed
    definition: Callable | None = None  # by default, the reference of the function's name
    narrows: bool = True  # whether autocast narrows the features
    sums_in_order: bool = True  # and not along memory, where the last bit depends on the layout

    @property
    def features(self):
        return len(self.shapes)

    @property
    def has_an_empty_level(self):
        return self.name.endswith("empty-level") or any(0 in shape for shape in self.shapes)

    def __call__(self, *inputs):
        return self.function(*inputs, **self.options)

    def reference(self, *inputs):
        exact = [x.cpu().double() for x in inputs]
        definition = self.definition or getattr(reference, self.function.__name__)
        return definition(*exact, **self.options)

    def differentiable(self, inputs):
        """Detached inputs, of which those that have a gradient require it."""
        count = 2 if self.options.get("mode") == "nearest" else len(inputs)
        return [x.detach().requires_grad_(i < count) for i, x in enumerate(inputs)]

    def gradients(self, inputs, grad, function=None):
        leaves = self.differentiable(inputs)
        out = (function or self)(*leaves)
        return torch.autograd.grad(out, [x for x in leaves if x.requires_grad], grad.to(out))

    def reference_gradients(self, inputs, grad):
        return self.gradients([x.cpu().double() for x in inputs], grad, self.reference)

    def inputs(self, device, dtype=torch.float32, batch=2, grow=0):
        shapes = [(batch, c, h + grow, w + grow) for c, h, w in self.shapes]
        inputs = [torch.randn(shape).to(device, dtype) for shape in shapes]
        if self.position:
            position = self.position(batch, *shapes[0][2:])
            inputs.append(position.to(device, torch.promote_types(dtype, torch.float32)))
        return inputs


def offsets(spread):
    return lambda batch, height, width: spread * torch.randn(batch, 2, height, width)


def coordinates(spread):
    def make(batch, height, width):
        x, y = torch.arange(width), torch.arange(height)
        grid = torch.stack(torch.meshgrid(x, y, indexing="xy"))
        return grid + offsets(spread)(batch, height, width)

    return make
