"""The models that `tp.freeze` is timed on beside PyTorch's compiler."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torchvision import models

from bench.case import ACCELERATED, COMPILED, EAGER
from bench.models.forms import Model, job

_ALL_FORMS = ACCELERATED, COMPILED, EAGER


def _raft(height: int, width: int) -> Model:
    return Model(
        models.optical_flow.raft_large(), (2 * torch.rand(2, 1, 3, height, width) - 1).unbind()
    )


def _classifier(build: Callable[[], nn.Module]) -> Model:
    return Model(build(), [torch.randn(8, 3, 224, 224)])


def _deformable_detr() -> Model:
    import transformers

    backbone = transformers.ResNetConfig(out_features=["stage2", "stage3", "stage4"])
    config = transformers.DeformableDetrConfig(backbone_config=backbone)
    return Model(
        transformers.DeformableDetrForObjectDetection(config), [torch.randn(2, 3, 800, 1333)]
    )


def _two_layers() -> Model:
    """So small that the call costs more than the work."""
    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3)
    return Model(nn.Sequential(*layers), [torch.randn(1, 3, 16, 16)])


CASES = [
    job("raft_large", partial(_raft, 440, 1024), "cpu", peers=_ALL_FORMS),
    job("raft_large", partial(_raft, 440, 1024), "cuda", 4, _ALL_FORMS),
    job("raft_large, 1080p", partial(_raft, 1080, 1920), "cuda", 11, _ALL_FORMS),
    job("Deformable DETR", _deformable_detr, "cuda", peers=_ALL_FORMS),
    *(
        job(name, build, device)
        for device in ("cpu", "cuda")
        for name, build in (
            ("ResNet-50", partial(_classifier, models.resnet50)),
            ("ConvNeXt-T", partial(_classifier, models.convnext_tiny)),
            ("two small layers", _two_layers),
        )
    ),
]
