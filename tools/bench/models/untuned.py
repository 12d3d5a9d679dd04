"""Models of ptlflow, timm and transformers that no rewrite was made for, frozen and eager."""

import inspect
from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torch.nn import functional

from bench.case import EAGER
from bench.models.forms import Model, job

_FLOW = """raft_small gma gmflow skflow flowformer rapidflow dpflow neuflow2 pwcnet liteflownet3
    fastflownet flow1d craft"""
_TIMM = """efficientnet_b0 mobilenetv3_large_100 resnetv2_50d_gn vit_base_patch16_224
    swin_tiny_patch4_window7_224"""


def _flow(name: str, height: int = 440, width: int = 1024) -> Model:
    import ptlflow

    kind = ptlflow.get_model_reference(name)
    # The alternative to the all-pairs volume needs a compiled extension.
    options = (
        {"alternate_corr": False} if "alternate_corr" in inspect.signature(kind).parameters else {}
    )
    coarse = torch.rand(1, 3, height // 4 + 4, width // 4 + 4)
    scene = functional.interpolate(coarse, scale_factor=4, mode="bilinear")
    images = torch.stack([scene[..., :height, :width], scene[..., 3:, 5:][..., :height, :width]], 1)
    return Model(kind(**options), [{"images": images}])


def _timm(name: str) -> Model:
    import timm

    module, images = timm.create_model(name), torch.randn(8, 3, 224, 224)
    # With unit statistics the signal would die out, and the result would ignore the input.
    torch.optim.swa_utils.update_bn([images[:2]], module)
    return Model(module, [images])


def _transformers(kind: str, size: tuple[int, int] | None, **settings: object) -> Model:
    """Without a size it reads text."""
    import transformers

    if kind == "DetrForObjectDetection":
        settings["backbone_config"] = transformers.ResNetConfig(out_features=["stage4"])
    model = getattr(transformers, kind)
    inputs = torch.randn(1, 3, *size) if size else torch.randint(1000, 20_000, (8, 128))
    return Model(model(model.config_class(**settings)), [inputs])


@torch.no_grad()
def _enlivened(build: Callable[[], Model]) -> Model:
    """Gains that begin at 0 would hide a wrong rewrite of the layers before them."""
    model = build()
    for name, weight in model.module.named_parameters():
        if name.endswith(("weight", "gamma")) and weight.dim() < 2 and weight.abs().max() < 1e-4:
            nn.init.uniform_(weight, 0.1, 0.3)
    return model


_MODELS: dict[str, Callable[[], Model]] = {
    **{f"ptlflow, {name}": partial(_flow, name) for name in _FLOW.split()},
    "ptlflow, ms_raft_p": partial(_flow, "ms_raft_p", 256, 512),  # its volume is at half size
    **{f"timm, {name}": partial(_timm, name) for name in _TIMM.split()},
    "transformers, DETR": partial(_transformers, "DetrForObjectDetection", (800, 1216)),
    "transformers, RT-DETR": partial(
        _transformers, "RTDetrForObjectDetection", (640, 640), num_labels=80
    ),
    "transformers, SegFormer": partial(
        _transformers, "SegformerForSemanticSegmentation", (512, 512), num_labels=150
    ),
    "transformers, Depth Anything": partial(
        _transformers, "DepthAnythingForDepthEstimation", (518, 518)
    ),
    "transformers, BERT": partial(_transformers, "BertModel", None),
}

CASES = [job(name, partial(_enlivened, build), peers=[EAGER]) for name, build in _MODELS.items()]
