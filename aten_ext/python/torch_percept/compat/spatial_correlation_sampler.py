"""Replaces the `spatial_correlation_sampler` package."""

from torch import Tensor, nn

from torch_percept import correlation
from torch_percept._cost_volume import IntOrPair
from torch_percept._scripting import scripts_as

__all__ = ["SpatialCorrelationSampler", "spatial_correlation_sample"]


@scripts_as("correlation")
def spatial_correlation_sample(
    input1: Tensor,
    input2: Tensor,
    kernel_size: IntOrPair = 1,
    patch_size: IntOrPair = 1,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    dilation_patch: IntOrPair = 1,
) -> Tensor:
    """`correlation` under its old name."""
    return correlation(
        input1, input2, kernel_size, patch_size, stride, padding, dilation, dilation_patch
    )


class SpatialCorrelationSampler(nn.Module):
    """`correlation` as a module."""

    def __init__(
        self,
        kernel_size: IntOrPair = 1,
        patch_size: IntOrPair = 1,
        stride: IntOrPair = 1,
        padding: IntOrPair = 0,
        dilation: IntOrPair = 1,
        dilation_patch: IntOrPair = 1,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.patch_size = patch_size
        self.stride = stride
        self.padding = padding
        self.dilation = dilation
        self.dilation_patch = dilation_patch

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return correlation(
            input1,
            input2,
            self.kernel_size,
            self.patch_size,
            self.stride,
            self.padding,
            self.dilation,
            self.dilation_patch,
        )
