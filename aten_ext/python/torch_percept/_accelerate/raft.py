"""torchvision's RAFT, with our lookup and upsampling. torchvision itself is never imported."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from torch_percept._accelerate import layers, raft_update
from torch_percept._accelerate.raft_update import is_stock
from torch_percept._pyramid import FlowPyramid
from torch_percept._sampling import convex_upsample
from torch_percept.compat.torchvision import CorrBlock

_FACTOR = 8  # between the images and the features


def forward(self: Any, image1: Tensor, image2: Tensor, num_flow_updates: int = 12) -> list[Tensor]:
    update, predictor = self.update_block, self.mask_predictor
    _, _, height, width = image1.shape
    is_regular = image1.shape == image2.shape and height % _FACTOR == 0 and width % _FACTOR == 0
    if not is_regular or type(self.corr_block) is not CorrBlock:
        return self._percept_original.forward(self, image1, image2, num_flow_updates)

    size = (height // _FACTOR, width // _FACTOR)
    maps, context = self.feature_encoder(torch.cat([image1, image2])), self.context_encoder(image1)
    if maps.shape[2:] != size or context.shape[2:] != size:
        raise ValueError(f"both encoders must shrink the images {_FACTOR} times")
    hidden_size = update.hidden_state_size
    if context.shape[1] <= hidden_size:
        raise ValueError(f"the context encoder must give more than {hidden_size} channels")
    hidden, context = context[:, :hidden_size].tanh(), context[:, hidden_size:].relu()

    f1, f2 = maps.chunk(2)
    pyramid = FlowPyramid(f1, f2, self.corr_block.num_levels, self.corr_block.radius)
    real = torch.promote_types(maps.dtype, torch.float32)
    rows, columns = (torch.arange(count, device=maps.device, dtype=real) for count in size)
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"))
    flow = grid.new_zeros(f1.shape[0], *grid.shape)
    for_update = raft_update.prepare_update(update, context)
    for_mask = raft_update.prepare_mask(predictor, context)
    # On CUDA the first layer transposes the costs for nothing, and the lookup does not.
    layout = None if maps.is_cuda else torch.channels_last

    flows = []
    for _ in range(num_flow_updates):
        flow = flow.detach()  # as in the paper
        if for_update is None:
            costs = pyramid(grid + flow)
            costs = costs.to(real) if raft_update.is_autocast(costs) else costs
            hidden, step = update(hidden, context, costs, flow)
        else:
            costs = pyramid(grid + flow, layout)
            hidden, step = update(hidden, context, costs, flow, for_update)
        flow = flow + step
        if predictor is None:
            flows.append(F.interpolate(_FACTOR * flow, (height, width), None, "bilinear", True))
        else:
            mask = predictor(hidden) if for_mask is None else predictor(hidden, for_mask)
            flows.append(convex_upsample(flow, mask, scale=_FACTOR))
    return flows


_FORWARDS: dict[str, tuple[Any, str]] = {
    "RAFT": (forward, "our lookup and upsampling"),
    "UpdateBlock": (raft_update.update, "weights and context prepared once for all updates"),
    "MaskPredictor": (raft_update.predict_mask, "weights prepared once for all updates"),
}


def _entry_for(kind: Any) -> tuple[Any, str] | None:
    """A subclass that inherits the `forward` of RAFT is a RAFT."""
    owner = next(base for base in kind.__mro__ if "forward" in vars(base))
    is_theirs = owner.__module__ == owner.forward.__module__ == raft_update.TORCHVISION
    return _FORWARDS.get(owner.__name__) if is_theirs else None


def methods_for(kind: type) -> dict[str, Any]:
    return {"forward": entry[0]} if (entry := _entry_for(kind)) else {}


def change_to(module: nn.Module) -> str | None:
    return entry[1] if (entry := _entry_for(type(module))) else None


def is_raft(module: nn.Module) -> bool:
    return type(module).forward is forward


def swap_block(model: Any) -> list[str]:
    block = model.corr_block
    if not is_stock(block, "CorrBlock") or {"build_pyramid", "index_pyramid"} & set(vars(block)):
        return []
    model.corr_block = CorrBlock(num_levels=block.num_levels, radius=block.radius)
    model.corr_block.train(block.training)
    return ["corr_block without the all-pairs volume"]


def accepts_any_layout(model: nn.Module) -> bool:
    """Whether none of the user's code would see what passes between its parts."""
    return all(
        (
            type(module) is CorrBlock
            or type(module).__module__.startswith(("torch.nn.", "torchvision."))
        )
        and not layers.has_hooks(module)
        and "forward" not in vars(module)
        for part in model.children()
        for module in part.modules()
    )
