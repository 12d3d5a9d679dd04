"""Replaces the `sample_cv_op` extension."""

from torch import Tensor, nn

from torch_percept import sample_cost_volume

__all__ = ["SampleCV", "sample_cv"]


def sample_cv(
    f1: Tensor,
    f2: Tensor,
    ofs: Tensor,
    rx: int = 4,
    ry: int = 4,
    NCHW_nNHWC: bool = True,
    bilinear: bool = True,
) -> Tensor:
    """`sample_cost_volume` of [B, C, H, W] features, as [B, H, W, 2 ry + 1, 2 rx + 1].

    `NCHW_nNHWC` has no effect: the strides of the inputs say how they are laid out.
    """
    mode = "bilinear" if bilinear else "nearest"
    volume = sample_cost_volume(f1, f2, ofs, [ry, rx], mode=mode)
    # Contiguous, because callers flatten it with view().
    return volume.permute(0, 3, 4, 1, 2).contiguous()


class SampleCV(nn.Module):
    """`sample_cv` as a module."""

    def __init__(
        self, rx: int = 4, ry: int = 4, NCHW_nNHWC: bool = True, bilinear: bool = True
    ) -> None:
        super().__init__()
        self.rx = rx
        self.ry = ry
        self.NCHW_nNHWC = NCHW_nNHWC
        self.bilinear = bilinear

    def forward(self, f1: Tensor, f2: Tensor, ofs: Tensor) -> Tensor:
        return sample_cv(f1, f2, ofs, self.rx, self.ry, self.NCHW_nNHWC, self.bilinear)
