"""torchvision's RAFT, with our lookup and upsampling. torchvision itself is never imported."""

import sys
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from torch_percept._accelerate import raft_update, stock
from torch_percept._accelerate.stock import TORCHVISION, origin_of
from torch_percept._pyramid import FlowPyramid
from torch_percept._sampling import convex_upsample
from torch_percept.compat.torchvision import CorrBlock

_FACTOR = 8  # between the images and the features

# The code that `_flows` stands for, besides the forward itself.
_FUNCTIONS = ("grid_sample", "make_coords_grid", "upsample_flow")
_FUNCTIONALS = ("conv2d", "relu", "batch_norm", "instance_norm", "grid_sample")
_BLOCK_METHODS = ("build_pyramid", "index_pyramid", "_compute_corr_volume")
_BLOCKS = (f"{TORCHVISION}.CorrBlock", f"{CorrBlock.__module__}.CorrBlock")


def forward(self: Any, image1: Tensor, image2: Tensor, num_flow_updates: int = 12) -> list[Tensor]:
    if not _serves(self, image1, image2):
        return self._percept_original.forward(self, image1, image2, num_flow_updates)
    return _flows(self, image1, image2, num_flow_updates)


def is_raft(module: nn.Module) -> bool:
    return type(module).forward is forward


def _flows(model: Any, image1: Tensor, image2: Tensor, updates: int) -> list[Tensor]:
    update, predictor = model.update_block, model.mask_predictor
    batch, _, height, width = image1.shape
    size = (height // _FACTOR, width // _FACTOR)
    # A convolution follows the layout of its input, whatever that of its weights.
    layout = torch.channels_last if _accepts_any_layout(model) else torch.contiguous_format
    images = torch.cat([image1, image2]).contiguous(memory_format=layout)
    maps = model.feature_encoder(images)
    context = model.context_encoder(image1.contiguous(memory_format=layout))
    if maps.shape[2:] != size or context.shape[2:] != size:
        raise ValueError(f"both encoders must shrink the images {_FACTOR} times")
    hidden_size = update.hidden_state_size
    if context.shape[1] <= hidden_size:
        raise ValueError(f"the context encoder must give more than {hidden_size} channels")
    hidden, context = context[:, :hidden_size].tanh(), F.relu(context[:, hidden_size:])

    f1, f2 = maps.narrow(0, 0, batch), maps.narrow(0, batch, batch)
    pyramid = FlowPyramid(f1, f2, model.corr_block.num_levels, model.corr_block.radius)
    real = torch.promote_types(maps.dtype, torch.float32)
    rows, columns = (torch.arange(count, device=maps.device, dtype=real) for count in size)
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"))
    flow = grid.new_zeros(batch, *grid.shape)
    for_update = raft_update.prepare_update(update, context, layout)
    for_mask = raft_update.prepare_mask(predictor, context, layout)

    flows = []
    for _ in range(updates):
        flow = flow.detach()  # as in the paper
        if for_update is None:
            costs = pyramid(grid + flow)
            costs = costs.to(real) if raft_update.is_autocast(costs) else costs
            hidden, step = update(hidden, context, costs, flow)
        else:
            costs = pyramid(grid + flow, torch.channels_last)
            hidden, step = update(hidden, context, costs, flow, for_update)
        flow = flow + step
        if predictor is None:
            flows.append(F.interpolate(_FACTOR * flow, (height, width), None, "bilinear", True))
        else:
            mask = predictor(hidden) if for_mask is None else predictor(hidden, for_mask)
            flows.append(convex_upsample(flow, mask, scale=_FACTOR))
    return flows


def _serves(model: Any, image1: Tensor, image2: Tensor) -> bool:
    """Images of other shapes get the original's errors."""
    return (
        isinstance(image1, Tensor)
        and image1.dim() == 4
        and image1.shape == image2.shape
        and all(side % _FACTOR == 0 for side in image1.shape[2:])
        and _is_stock(model)
    )


def _is_stock(model: Any) -> bool:
    if stock.forward_of(model) != stock.RAFT:
        return False
    source, block = sys.modules[TORCHVISION], model.corr_block
    methods = [name for name in _BLOCK_METHODS if hasattr(block, name)]
    return (
        all(origin_of(getattr(source, name)).startswith("torchvision.") for name in _FUNCTIONS)
        and all(stock.is_functional(name) for name in _FUNCTIONALS)
        and all(name not in block.__dict__ for name in methods)
        and all(origin_of(getattr(type(block), name)).startswith(_BLOCKS) for name in methods)
    )


def _accepts_any_layout(model: Any) -> bool:
    """Whether none of the user's code would see what passes between its parts."""
    return not stock.is_recorded() and all(
        stock.call_of(stock.uncompiled(module)).startswith((stock.TORCH, TORCHVISION))
        for name, part in model.named_children()
        if name != "corr_block"
        for module in part.modules()
    )
