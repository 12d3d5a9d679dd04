"""Replaces the `Correlation` of FlowNet2's `correlation_package`."""

from torch import Tensor, nn

from torch_percept import correlation

__all__ = ["Correlation"]


class Correlation(nn.Module):
    """The mean product over channels and kernel, as [B, (2 R + 1)², oH, oW] with y slowest.

    R is max_displacement // stride2. Output pixel y is centred on input row
    y * stride1 + max_displacement + (kernel_size - 1) / 2 - pad_size, and columns alike.
    """

    def __init__(
        self,
        pad_size: int,
        kernel_size: int,
        max_displacement: int,
        stride1: int,
        stride2: int,
        corr_multiply: int = 1,
    ) -> None:
        super().__init__()
        for name, value, holds, expected in (
            ("pad_size", pad_size, pad_size >= 0, "at least 0"),
            ("kernel_size", kernel_size, kernel_size > 0 and kernel_size % 2, "positive and odd"),
            ("max_displacement", max_displacement, max_displacement >= 0, "at least 0"),
            ("stride1", stride1, stride1 >= 1, "at least 1"),
            ("stride2", stride2, stride2 >= 1, "at least 1"),
            ("corr_multiply", corr_multiply, corr_multiply == 1, "1"),
        ):
            if not holds:
                raise ValueError(f"{name} must be {expected}, got {value}")
        self.pad_size = pad_size
        self.kernel_size = kernel_size
        self.max_displacement = max_displacement
        self.stride1 = stride1
        self.stride2 = stride2
        self.corr_multiply = corr_multiply

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        kernel, stride, step = self.kernel_size, self.stride1, self.stride2
        patch = 2 * (self.max_displacement // step) + 1
        scale = 1.0 / (kernel * kernel * input1.size(1))
        border = self.max_displacement - self.pad_size
        if border <= 0:
            volume = correlation(
                input1, input2, kernel, patch, stride, -border, 1, step, scale=scale
            )
        elif min(input1.size(-2), input1.size(-1)) >= 2 * border + kernel:
            # The border has no output, but input2 is read there, so the result is cropped.
            volume = correlation(input1, input2, kernel, patch, 1, 0, 1, step, scale=scale)
            volume = volume[..., border:-border:stride, border:-border:stride].contiguous()
        else:
            raise ValueError(
                f"input1 must be at least {2 * border + kernel} pixels high and wide for this "
                f"max_displacement, pad_size and kernel_size, got shape {list(input1.shape)}"
            )
        return volume.flatten(1, 2)
