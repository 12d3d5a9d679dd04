"""A pretrained ResNet-18, before and after its norms, additions and ReLUs are fused."""

import argparse
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models import resnet18

import torch_percept as tp
from bench.timing import median_seconds

REPOSITORY = "timm/resnet18.a1_in1k"  # Wightman's weights, under torchvision's names


class FusedBlock(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        fuse = tp.nn.BatchNormAct.from_batch_norm
        self.body = nn.Sequential(block.conv1, fuse(block.bn1, "relu"), block.conv2)
        self.last = fuse(block.bn2, "relu")
        down = block.downsample
        self.shortcut = nn.Identity() if down is None else nn.Sequential(down[0], fuse(down[1]))

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.body(x), self.shortcut(x))


def fused(resnet: nn.Module) -> nn.Module:
    model: Any = deepcopy(resnet)
    model.bn1, model.relu = tp.nn.BatchNormAct.from_batch_norm(model.bn1, "relu"), nn.Identity()
    for layer in (model.layer1, model.layer2, model.layer3, model.layer4):
        for index, block in enumerate(layer):
            layer[index] = FusedBlock(block)
    return model


def _photographs() -> Tensor:
    from skimage import data

    images = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    tensors = [torch.from_numpy(image).permute(2, 0, 1)[None] / 255 for image in images]
    batch = torch.cat([nn.functional.interpolate(x, (224, 224), mode="area") for x in tensors])
    return (batch - 0.45) / 0.225


@torch.inference_mode()
def main() -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    parser = argparse.ArgumentParser(prog="bench.norm.resnet", description=__doc__)
    parser.add_argument("--weights", type=Path, help=f"safetensors; default: download {REPOSITORY}")
    weights = parser.parse_args().weights or hf_hub_download(REPOSITORY, "model.safetensors")
    model = resnet18().eval()
    model.load_state_dict(load_file(weights))
    torch.backends.cudnn.allow_tf32 = False
    for device in ["cpu", "cuda"] if tp.cuda_available() else ["cpu"]:
        models = {"PyTorch": model.to(device), "fused": fused(model)}
        images = _photographs().to(device)
        before, after = (each(images) for each in models.values())
        error = float((after - before).norm() / before.norm())
        print(f"{device}: classes {after.argmax(1).tolist()}, logits differ by {error:.1e}")
        if not error < 1e-5:
            raise SystemExit("the logits are not the same")
        batch = images.repeat(16 if device == "cuda" else 1, 1, 1, 1)
        works = {name: partial(each, batch) for name, each in models.items()}
        for name, seconds in median_seconds(works, device).items():
            print(f"  {name}: {seconds * 1e3:.2f} ms for {len(batch)} images")


if __name__ == "__main__":
    main()
