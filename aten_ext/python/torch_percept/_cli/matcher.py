"""Weight-free stereo matching on `sample_cost_volume`.

The dot product of two normalised patches is their correlation, so the operator gives the matching
cost of every disparity, and later the three scores around each winner that refine it. Large
images go through in overlapping strips of rows, which bounds the memory.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

import torch_percept as tp

from .images import to_grey
from .semiglobal import aggregate

DISPARITY_LIMIT = 2048  # twice the operator's largest radius

_SEARCH_PATCH = 3  # small patches keep outlines sharp; aggregation supplies the context
_REFINE_PATCH = 5  # refinement has no aggregation to average its noise
_NOISE = 0.01  # of the image's contrast: flatter patches count as having no texture
_SUPPORT_WINDOW = 5
_MIN_SUPPORT = 0.6  # a consistent match among mostly inconsistent ones is usually luck
_MEDIAN_WINDOW = 3

_STRIP_ENTRIES = 2**27  # 512 MiB for each volume
_STRIP_MARGIN = 16  # rows above and below a strip, in which the vertical paths settle
_MIN_STRIP_ROWS = 4 * _STRIP_MARGIN  # or the margins would be most of the work
_PATCH_ENTRIES = 4 * _REFINE_PATCH**2  # per pixel; they outweigh the volume of a short search


def default_max_disparity(width: int) -> int:
    """An eighth of the width, rounded up to a multiple of 16."""
    return min(16 * math.ceil(width / 8 / 16), DISPARITY_LIMIT)


def match(
    left: Tensor,
    right: Tensor,
    max_disparity: int,
    progress: Callable[[int], object] = lambda rows: None,
) -> Tensor:
    """Disparities [H, W] of `left` against `right`, both [1 or 3, H, W], in [0, max_disparity].

    `progress` receives the number of rows in each finished strip.
    """
    left, right = standard_grey(left), standard_grey(right)
    height, width = left.shape
    row_entries = width * max(max_disparity + 1, _PATCH_ENTRIES)
    most_rows = max(_STRIP_ENTRIES // row_entries - 2 * _STRIP_MARGIN, _MIN_STRIP_ROWS)
    rows = math.ceil(height / math.ceil(height / most_rows))
    strips = []
    for top in range(0, height, rows):
        start, stop = max(top - _STRIP_MARGIN, 0), top + rows + _STRIP_MARGIN
        strip = _match_strip(left[start:stop], right[start:stop], max_disparity)
        strips.append(strip[top - start :][:rows])
        progress(len(strips[-1]))
    return torch.cat(strips)


def standard_grey(image: Tensor) -> Tensor:
    """Brightness [H, W] at zero mean and unit variance, so that exposure does not matter."""
    image = to_grey(image)
    deviation, mean = torch.std_mean(image, correction=0)
    return (image[0] - mean) / deviation.clamp(min=1e-6)


def prepare_search(left: Tensor, right: Tensor, max_disparity: int) -> Callable[[], Tensor]:
    """The operator call that scores two grey images from at least `max_disparity` down to 0.

    It is returned uncalled so that it can be timed without its preparation.
    """
    radius = math.ceil(max_disparity / 2)
    return _correlation(left, right, torch.full_like(left, radius), radius, _SEARCH_PATCH)


def _correlation(
    left: Tensor, right: Tensor, centre: Tensor, radius: int, patch: int
) -> Callable[[], Tensor]:
    """The operator call that scores disparities from centre + radius down to centre - radius."""
    f1, f2 = _patch_features(left, patch), _patch_features(right, patch)
    offset = torch.stack([-centre, torch.zeros_like(centre)])[None]
    return lambda: tp.sample_cost_volume(f1, f2, offset, (0, radius), mode="nearest")[0, 0]


def _patch_features(grey: Tensor, size: int) -> Tensor:
    """Each pixel's patch at zero mean and about unit length, as [1, size², H, W]."""
    patches = _windows(grey, size)
    patches = patches - patches.mean(dim=0)
    patches *= (patches.square().sum(dim=0) + (size * _NOISE) ** 2).rsqrt()
    return patches[None]


def _match_strip(left: Tensor, right: Tensor, max_disparity: int) -> Tensor:
    similarity = prepare_search(left, right, max_disparity)().flip(0)[: max_disparity + 1]
    cost = aggregate(similarity.neg_().add_(1), guide=left)
    del similarity
    winners = cost.min(dim=0).indices
    trusted = _supported(_consistent(winners, _right_winners(cost)))
    del cost
    disparities = _fill(_refine(left, right, winners).clamp(0, max_disparity), trusted)
    return _windows(disparities, _MEDIAN_WINDOW).median(dim=0).values


def _right_winners(cost: Tensor) -> Tensor:
    """The right image's disparities: its pixel x finds its costs at cost[d, y, x + d]."""
    sheared = torch.full_like(cost, math.inf)
    for disparity, plane in enumerate(cost):
        visible = plane[:, disparity:]
        sheared[disparity, :, : visible.shape[1]] = visible
    return sheared.min(dim=0).indices


def _consistent(winners: Tensor, right_winners: Tensor) -> Tensor:
    """The left-right check: where a pixel's match points back at it, to within one pixel."""
    matches = torch.arange(winners.shape[1], device=winners.device) - winners
    returned = right_winners.gather(1, matches.clamp(min=0))
    inside = matches >= _REFINE_PATCH // 2  # patches that cross the border match its padding
    return inside & ((returned - winners).abs() <= 1)


def _supported(consistent: Tensor) -> Tensor:
    return consistent & (_windows(consistent.float(), _SUPPORT_WINDOW).mean(dim=0) > _MIN_SUPPORT)


def _refine(left: Tensor, right: Tensor, winners: Tensor) -> Tensor:
    """Move each winner to the top of a parabola through the correlations around it.

    The aggregated costs would not do: their penalties pull every minimum to a whole number.
    """
    after, at, before = _correlation(left, right, winners, 1, _REFINE_PATCH)()
    curvature = 2 * at - before - after
    shift = torch.where(curvature > _NOISE, (after - before) / (2 * curvature), 0)
    return winners + shift.clamp(-0.5, 0.5)


def _fill(disparities: Tensor, trusted: Tensor) -> Tensor:
    """Give each untrusted pixel the farther of the nearest trusted ones on its left and right.

    Most are occluded, and what is occluded is background.
    """
    columns = torch.arange(disparities.shape[1], device=disparities.device)

    def carried_rightwards(values: Tensor) -> Tensor:
        sources = torch.where(values.isfinite(), columns, 0).cummax(dim=1).values
        return values.gather(1, sources)

    known = torch.where(trusted, disparities, math.inf)
    filled = torch.minimum(carried_rightwards(known), carried_rightwards(known.flip(1)).flip(1))
    return torch.where(filled.isfinite(), filled, disparities)  # a row may trust nothing


def _windows(plane: Tensor, size: int) -> Tensor:
    """The neighbourhood of each pixel of `plane`, as [size², H, W], with the border repeated."""
    padded = functional.pad(plane[None, None], [size // 2] * 4, mode="replicate")
    return functional.unfold(padded, size).view(-1, *plane.shape)
