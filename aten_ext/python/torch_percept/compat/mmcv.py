"""Replaces `mmcv.ops.Correlation`."""

from torch_percept._cost_volume import IntOrPair
from torch_percept.compat.spatial_correlation_sampler import SpatialCorrelationSampler

__all__ = ["Correlation"]


class Correlation(SpatialCorrelationSampler):
    """`correlation` with a patch of 2 * max_displacement + 1."""

    def __init__(
        self,
        kernel_size: IntOrPair = 1,
        max_displacement: int = 1,
        stride: IntOrPair = 1,
        padding: IntOrPair = 0,
        dilation: IntOrPair = 1,
        dilation_patch: IntOrPair = 1,
    ) -> None:
        if max_displacement < 0:
            raise ValueError(f"max_displacement must be at least 0, got {max_displacement}")
        patch_size = 2 * max_displacement + 1
        super().__init__(kernel_size, patch_size, stride, padding, dilation, dilation_patch)
        self.max_displacement = max_displacement
