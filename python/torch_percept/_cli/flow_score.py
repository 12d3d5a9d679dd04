"""How far a flow is from the truth, by the measures of Sintel and KITTI."""

from dataclasses import dataclass

from torch import Tensor

# KITTI counts a pixel as an outlier if its error is over both.
_OUTLIER_PIXELS = 3
_OUTLIER_SHARE = 0.05


@dataclass
class Score:
    """Sums over the pixels that have a truth, so that scores add up."""

    pixels: int = 0
    error: float = 0
    outliers: int = 0

    @staticmethod
    def of(flow: Tensor, truth: Tensor) -> "Score":
        flow, known = flow.cpu(), truth[0].isfinite()
        error, length = (flow - truth)[:, known].norm(dim=0), truth[:, known].norm(dim=0)
        is_outlier = (error > _OUTLIER_PIXELS) & (error > _OUTLIER_SHARE * length)
        return Score(len(error), float(error.double().sum()), int(is_outlier.sum()))

    def __add__(self, other: "Score") -> "Score":
        return Score(
            self.pixels + other.pixels, self.error + other.error, self.outliers + other.outliers
        )

    def __str__(self) -> str:
        if not self.pixels:
            return "no pixel has a true flow"
        return (
            f"the mean end-point error is {self.error / self.pixels:.3f} pixels, and "
            f"{self.outliers / self.pixels:.2%} of {self.pixels:,} known pixels are off by more "
            f"than {_OUTLIER_PIXELS} and {_OUTLIER_SHARE:.0%}"
        )
