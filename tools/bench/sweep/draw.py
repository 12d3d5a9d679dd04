"""What the operators' random calls are drawn with."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from bench.cost_volume.offsets import smooth

Tensors = Mapping[str, Tensor | Sequence[Tensor] | None]

# About how many values the plain formulation of the largest call goes through.
MOST_WORK = {"cpu": 1 << 23, "cuda": 1 << 27}
_LEAST_WORK = 1 << 10
_CHANNELS = (1, 2, 3, 3, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 196, 256)


@dataclass(frozen=True)
class Call:
    """`tp.<operator>(**tensors, **settings)`, and other ways to its first result."""

    tensors: Tensors  # in the order of the operator's node, but for lists, which that has last
    settings: Mapping[str, Any]
    # Each takes the tensors in order. The fastest counts, and the first is also the reference.
    plain: Sequence[Callable[..., Tensor]]
    gradients: Sequence[str] = ()  # which tensors get one
    ours: Callable[..., Tensor] | None = None  # for what is no single call of a function
    has_node: bool = True  # whether the same arguments give the same result without PyTorch
    notes: Mapping[str, Any] = field(default_factory=dict)  # what the arguments do not show


class Draw(random.Random):
    """Its number decides a call, with its values. Tensors are made on the default device."""

    def __init__(self, operator: str, number: int, most_work: int) -> None:
        super().__init__(f"{operator} {number}")
        torch.manual_seed(number)
        self.work = self.size(min(_LEAST_WORK, most_work), most_work)
        self.dtype = self.choice([torch.float32] * 3 + [torch.float16, torch.bfloat16])
        self.is_channels_last = self.chance(0.35)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def size(self, low: int, high: int) -> int:
        """Each octave is as likely as another."""
        return round(math.exp(self.uniform(math.log(low), math.log(high))))

    def channels(self, least: int = 1, most: int = 256) -> int:
        return self.choice([c for c in _CHANNELS if least <= c <= most])

    def divisor(self, of: int) -> int:
        return self.choice([n for n in range(1, of + 1) if of % n == 0])

    def images(self, work_per_pixel: int, least_side: int = 2) -> tuple[int, int, int]:
        """A batch, a height and a width that come to about the draw's work."""
        pixels = self.work / work_per_pixel
        batch = self.choice([b for b in (1, 1, 1, 2, 4, 8, 32) if b == 1 or b * 16 <= pixels])
        aspect = self.choice([1, 1, 4 / 3, 16 / 9, 3.3])
        height = min(max(least_side, round((pixels / batch / aspect) ** 0.5)), 1080)
        width = round(height * aspect)
        return batch, height, width + -width % self.choice([1, 8]) * (width > 16)

    def features(self, *shape: int) -> Tensor:
        """In the draw's type and layout."""
        values = torch.randn(shape, dtype=self.dtype)
        return (
            values.movedim(1, -1).contiguous().movedim(-1, 1) if self.is_channels_last else values
        )

    def flow(self, batch: int, height: int, width: int) -> Tensor:
        """Smooth, with some noise or none."""
        noise = self.choice([0, 0, 1]) * torch.randn(batch, 2, height, width)
        return off_the_pixels((smooth(batch, height, width) + noise) * min(1, height / 16))

    def points(self, *shape: int, within: Sequence[int]) -> Tensor:
        """[*shape, 2], anywhere in a map of that height and width."""
        return off_the_pixels(torch.rand(*shape, 2) * torch.tensor([within[1], within[0]]) - 0.5)

    def gradients(self, *features: str, position: str) -> Sequence[str]:
        return [*features, position] if self.chance(0.5) else features


def off_the_pixels(positions: Tensor) -> Tensor:
    """At a pixel the slope jumps, and float32 and float64 must agree on the side."""
    return (positions * 256).floor() / 256 + 1 / 512
