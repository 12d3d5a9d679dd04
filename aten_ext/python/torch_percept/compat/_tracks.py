"""The lookup that the point trackers share."""

import torch
from torch import Tensor

from torch_percept._loader import ops
from torch_percept.compat._shapes import transposed, unflattened


def _as_row(points: Tensor) -> Tensor:
    """[B, S, N, C] as B * S images of one row."""
    return transposed(points.flatten(0, 1)).unsqueeze(2)


def _spread_single_pixels(level: Tensor, coords: Tensor, radius: int) -> tuple[Tensor, Tensor]:
    """Along an axis of one pixel, `grid_sample` gives every tap that pixel, with any padding."""
    height, width = level.shape[2:]
    x, y = (
        torch.full_like(axis, radius) if size == 1 else axis
        for axis, size in zip(coords.unbind(1), (width, height), strict=True)
    )
    sizes = [2 * radius + 1 if size == 1 else size for size in (height, width)]
    return level.expand(-1, -1, *sizes), torch.stack([x, y], 1)


def look_up_tracks(
    levels: list[Tensor],
    targets: Tensor,
    coords: Tensor,
    radius: int,
    padding: str,
    *,
    target_per_level: bool = False,
) -> Tensor:
    """Scaled products [B, S, N, taps] of `targets` [B, S, N, C] with windows in [B, S, C, H, W].

    The x of a tap varies slowest. The result is not contiguous, and autocast narrows nothing.
    """

    def look_up(query: Tensor, maps: list[Tensor], centres: Tensor) -> Tensor:
        return ops._unnarrowed_lookup_correlation(
            query,
            maps,
            centres,
            [radius, radius],
            padding=padding,
            order="xy",
            scale=query.size(1) ** -0.5,
        )

    maps = [level.flatten(0, 1) for level in levels]
    query, centres = _as_row(targets), _as_row(coords)
    queries = query.chunk(len(maps), 1) if target_per_level else [query] * len(maps)
    # The finest levels share one call, and usually that is all of them.
    shared = 0 if target_per_level else sum(min(level.shape[2:]) > 1 for level in maps)
    volumes = [look_up(query, maps[:shared], centres)] if shared else []
    for index in range(shared, len(maps)):
        level, places = _spread_single_pixels(maps[index], centres / 2**index, radius)
        volumes.append(look_up(queries[index], [level], places))
    volume = volumes[0] if len(volumes) == 1 else torch.cat(volumes, 1)
    return unflattened(transposed(volume[:, :, 0]), 0, coords.shape[:2])
