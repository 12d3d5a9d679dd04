"""A stereo pyramid's dot products, stored along the rows where they are about as small as its
features. Reading a window is several times as fast as multiplying it.

TorchScript compiles these functions.
"""

import torch
from torch import Tensor

from torch_percept._recording import is_recorded
from torch_percept._scripting import MemoryFormat
from torch_percept._torch_internals import is_transformed


def are_small(channels: int, width: int, points: int) -> bool:
    """Whether a row's products with the `points` of its levels are at most twice its features."""
    return width * points <= 2 * channels * (width + points)


def store(f1: Tensor, levels: list[Tensor]) -> list[Tensor]:
    """Each level's products, or none if every lookup is to take its own."""
    if not torch.jit.is_scripting():  # type: ignore[attr-defined]
        is_left = _is_left_to_others()
        if is_left:
            return []
    least_channels = 64  # with fewer, multiplying is nearly as fast as reading
    widest = 2049  # the window of the largest radius
    points = sum([level.size(3) for level in levels])
    # Each lookup in a stored volume would have a gradient of that volume's size.
    trains = f1.requires_grad or levels[0].requires_grad
    if trains or f1.size(1) < least_channels or levels[0].size(3) > widest:
        return []
    if not are_small(f1.size(1), f1.size(3), points):
        return []
    return [x.unsqueeze(1) for x in torch.ops.percept._row_products(f1, levels[0], len(levels))]


def _is_left_to_others() -> bool:
    """An export must serve any size, `freeze` stores the rows after it has narrowed them, and
    torch.func hides whether a tensor trains."""
    is_traced = torch.compiler.is_compiling() and not torch.compiler.is_dynamo_compiling()
    return is_recorded() or is_traced or is_transformed()


def can_read(volumes: list[Tensor], coords: Tensor, memory_format: MemoryFormat | None) -> bool:
    """Other arguments go to `pyramid_lookup`, which takes rarer types and names what is wrong."""
    if len(volumes) == 0 or coords.dim() != 4:
        return False
    volume = volumes[0]
    return (
        coords.dtype in [torch.float32, torch.float64, torch.float16, torch.bfloat16]
        and (
            memory_format is None or memory_format in [torch.contiguous_format, torch.channels_last]
        )
        and coords.device == volume.device
        and coords.size(0) == volume.size(0)
        and 1 <= coords.size(1) <= 2
        and coords.shape[2:] == volume.shape[3:]
    )


def read(
    volumes: list[Tensor], coords: Tensor, radius: int, memory_format: MemoryFormat | None
) -> Tensor:
    taps = torch.ops.percept.lookup_volume(volumes, coords[:, :1], radius)
    return taps if memory_format is None else taps.contiguous(memory_format=memory_format)
