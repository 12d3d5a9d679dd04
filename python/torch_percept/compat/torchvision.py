"""Replaces the correlation block of torchvision's RAFT: `model.corr_block = CorrBlock()`."""

import torch
from torch import Tensor, nn

from torch_percept._deferred import DeferredLookups
from torch_percept._settings import describe_settings
from torch_percept.compat._all_pairs import over_the_image

__all__ = ["CorrBlock"]


def _is_autocast(x: Tensor) -> bool:
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        return torch.is_autocast_enabled() if x.is_cuda else torch.is_autocast_cpu_enabled()
    return torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu")


class CorrBlock(nn.Module):
    """`FlowPyramid` behind the two methods that the model calls. It adds no state-dict keys."""

    __jit_unused_properties__ = ["corr_pyramid"]  # noqa: RUF012 (TorchScript wants it so)
    __jit_ignored_attributes__ = ["_deferred"]  # noqa: RUF012
    _deferred = None

    def __init__(self, *, num_levels: int = 4, radius: int = 4) -> None:
        super().__init__()
        self.num_levels = num_levels
        self.radius = radius
        self.out_channels = num_levels * (2 * radius + 1) ** 2
        # fmap1, then the levels. TorchScript takes the list's type from the placeholder.
        self._maps = [torch.empty(0)]

    def build_pyramid(self, fmap1: Tensor, fmap2: Tensor) -> None:
        f1, levels = torch.ops.percept.build_pyramid(fmap1, fmap2, self.num_levels, self.radius)
        self._maps = [f1] + levels  # noqa: RUF005 (TorchScript cannot unpack a list)
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            self._deferred = DeferredLookups.of(f1, levels, self.radius)

    def index_pyramid(self, centroids_coords: Tensor) -> Tensor:
        if len(self._maps) == 1:
            raise RuntimeError("index_pyramid needs build_pyramid to be called first")
        volume = self._look_up(centroids_coords)
        # The original ends in grid_sample, which autocast widens.
        return volume.float() if _is_autocast(volume) and volume.dtype != torch.float64 else volume

    def _look_up(self, coords: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            deferred = self._deferred
            if deferred is not None and deferred.serves(coords):
                return deferred(coords)
        return torch.ops.percept.pyramid_lookup(self._maps[0], self._maps[1:], coords, self.radius)

    @property
    def corr_pyramid(self) -> list[Tensor]:
        """Each level's all-pairs volume [B * H * W, 1, H2, W2], made anew."""
        return [over_the_image(self._maps[0], level).flatten(0, 2) for level in self._maps[1:]]

    def extra_repr(self) -> str:
        return describe_settings(self, CorrBlock)
