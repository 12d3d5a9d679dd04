"""A first look at a stereo pair: which disparities it has, and whether its rows are in line."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

import torch_percept as tp

from .images import to_grey

_COARSE_WIDTH = 192  # at most
_FEWEST_MATCHES = 0.1  # of the coarse pixels; with fewer, they say nothing of the scene
_LEAST_CONTRAST = 0.02  # of the image's; a plain surface matches anywhere
_STRAYS = 0.005  # the share of matches at either end that is taken for wrong
_NOTABLE = 0.03  # a share of the scene that wrong matches do not reach
_ROUNDING = 16

_LANDMARK_GRID = 12  # one landmark in each of so many cells a side
_LANDMARK_SIZE = 11
_MOST_ROWS = 8  # out of line, either way
_LEAST_CORRELATION = 0.85
_FEWEST_LANDMARKS = 10


@dataclass(frozen=True)
class Survey:
    width: int
    step: int  # a coarse pixel, in the image's
    quantiles: Tensor  # of the disparities, evenly from least to most; empty if there are none
    rows_out: int  # how much lower things are in the right image

    @staticmethod
    def of(left: Tensor, right: Tensor) -> "Survey":
        left, right = _standard_grey(left), _standard_grey(right)
        step = math.ceil(left.shape[1] / _COARSE_WIDTH)
        found = _coarse_disparities(left, right, step).sort().values.cpu()
        places = torch.linspace(0, len(found) - 1, min(len(found), 1001), dtype=torch.float64)
        return Survey(left.shape[1], step, found[places.long()], _rows_out(left, right))

    def lowest(self) -> int:
        """Where a search should start: at 0, unless a notable part of the scene lies below."""
        if self.share_below(0) < _NOTABLE:
            return 0
        return -self._with_margin(-float(self.quantiles.quantile(_STRAYS)))

    def highest(self) -> int:
        """Where it should end."""
        if not len(self.quantiles):
            return _ROUNDING * math.ceil(self.width / 8 / _ROUNDING)
        return self._with_margin(max(float(self.quantiles.quantile(1 - _STRAYS)), 0))

    def share_below(self, disparity: int) -> float:
        return self._share(self.quantiles < disparity - self.step)

    def share_above(self, disparity: int) -> float:
        return self._share(self.quantiles > disparity + self.step)

    def warnings(self, search: range, expects_negative: bool) -> list[str]:
        """What is probably wrong with the pair, or with searching it so."""
        if self.rows_out:  # and the disparities are then not to be trusted
            rows = f"{abs(self.rows_out)} row{'s' if abs(self.rows_out) > 1 else ''}"
            side = "lower" if self.rows_out > 0 else "higher"
            return [f"the pair is not rectified: things are {rows} {side} in the right image"]
        if not expects_negative and self.share_below(0) > 0.5 and self.share_above(0) < _NOTABLE:
            return ["the images seem to be swapped: things lie further right in the right image"]
        ends = (
            (self.share_below(search[0]), f"below {search[0]}", f"min-disparity {self.lowest()}"),
            (self.share_above(search[-1]), f"over {search[-1]}", f"max-disparity {self.highest()}"),
        )
        return [
            f"the range is too short: about {share:.0%} of the scene is {where}; try --{option}"
            for share, where, option in ends
            if share >= _NOTABLE
        ]

    def _with_margin(self, reach: float) -> int:
        """The coarse pass misses what is small or thin, which may be nearer still."""
        return _ROUNDING * math.ceil((1.15 * reach + 2 * self.step) / _ROUNDING)

    @staticmethod
    def _share(chosen: Tensor) -> float:
        return int(chosen.sum()) / max(len(chosen), 1)


def _standard_grey(image: Tensor) -> Tensor:
    """Brightness [H, W] at zero mean and unit variance, so that exposure does not matter."""
    image = to_grey(image)
    deviation, mean = torch.std_mean(image, correction=0)
    return (image[0] - mean) / deviation.clamp(min=1e-6)


def _coarse_disparities(left: Tensor, right: Tensor, step: int) -> Tensor:
    """Those of the trusted pixels of a smaller pair, searched over half the width either way."""
    left, right = (functional.avg_pool2d(x[None], step, ceil_mode=True) for x in (left, right))
    reach = left.shape[2] // 2
    a, b = (0.5 + x[None] / 8 for x in (left, right))
    disparities, valid = (x[0] for x in tp.stereo_match(a, b, reach, min_disparity=-reach))
    brightest, darkest = (sign * functional.max_pool2d(sign * left, 3, 1, 1)[0] for sign in (1, -1))
    found = disparities[valid & (brightest - darkest > _LEAST_CONTRAST)] * step
    return found if len(found) >= _FEWEST_MATCHES * valid.numel() else found[:0]


def _rows_out(left: Tensor, right: Tensor) -> int:
    """The vertical shift of the corners that are found again in the rows around their own."""
    size, half = _LANDMARK_SIZE, _LANDMARK_SIZE // 2
    reach = min(_MOST_ROWS, (len(left) - size) // 4)
    if reach < 1 or left.shape[1] < size:
        return 0
    shifts = []
    for y, x in _corners(left[reach + half : -reach - half, half:-half]):
        patch = left[y + reach : y + reach + size, x : x + size]
        patch = functional.normalize((patch - patch.mean()).flatten(), dim=0).view(1, 1, size, size)
        band = right[None, y : y + size + 2 * reach]
        spread = _box_sums(band.square(), size) - _box_sums(band, size).square() / size**2
        scores = functional.conv2d(band, patch) * (spread + _LEAST_CONTRAST).abs().rsqrt()
        best, row = scores[0].amax(dim=1).max(dim=0)
        if best > _LEAST_CORRELATION:
            shifts.append(int(row) - reach)
    if len(shifts) < _FEWEST_LANDMARKS:
        return 0
    median = sorted(shifts)[len(shifts) // 2]
    agreeing = sum(abs(shift - median) <= 1 and shift != 0 for shift in shifts)
    return median if agreeing > len(shifts) / 2 else 0


def _box_sums(image: Tensor, size: int) -> Tensor:
    return image.unfold(1, size, 1).sum(3).unfold(2, size, 1).sum(3)


def _corners(grey: Tensor) -> list[tuple[int, int]]:
    """In each cell of a grid, the (y, x) around which both directions have the most contrast."""
    if min(grey.shape) < 4:
        return []
    across, down = grey.diff(dim=1)[1:], grey.diff(dim=0)[:, 1:]
    xx, yy, xy = (_box_sums(p[None], 3) for p in (across * across, down * down, across * down))
    strength = xx + yy - torch.hypot(xx - yy, 2 * xy)  # twice the smaller eigenvalue
    cell = [math.ceil(side / _LANDMARK_GRID) for side in strength.shape[1:]]
    _, places = functional.max_pool2d(strength, cell, ceil_mode=True, return_indices=True)
    width = strength.shape[2]
    return [(place // width + 2, place % width + 2) for place in places.flatten().tolist()]
