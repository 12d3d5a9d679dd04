"""Why a norm or a RAFT is left as it is. Only the report looks at the names of classes."""

import re

from torch import nn

from torch_percept._accelerate import classes, stock
from torch_percept.nn import BatchNormAct, GroupNormAct


def for_leaving(module: nn.Module) -> str | None:
    kind = type(module)
    names = " ".join(base.__name__ for base in kind.__mro__)
    if classes.is_faster(module) or isinstance(module, BatchNormAct | GroupNormAct):
        return None
    if stock.forward_of(module) and classes.is_known(kind):
        if getattr(module, "track_running_stats", False):
            return "it keeps running statistics"
        if nn.utils.parametrize.is_parametrized(module) or not classes.is_safe_to_derive_from(kind):
            return "its class cannot be derived from"
        return None
    if "BatchNorm" in names:
        return "a batch norm alone gains nothing; tp.nn.BatchNormAct fuses one with what follows"
    if re.search(r"GroupNorm|InstanceNorm", names):
        return "it has a forward of its own"
    if "RAFT" in names:
        return "it does not run torchvision's forward; torch_percept.compat has drop-ins for others"
    return "we have no kernel for it" if re.search(r"Norm(\dd)?\b", kind.__name__) else None
