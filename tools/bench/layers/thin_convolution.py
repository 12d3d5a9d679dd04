"""The thin convolutions, with a bias and a ReLU, beside PyTorch's in channels-last."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.case import Case
from bench.contenders import in_pytorch, with_timed_convolutions
from bench.targets import faster
from torch_percept._freeze.device import thin


def _case(device: str, shape: Sequence[int], outputs: int | None, size: int, stride: int) -> Case:
    """Depthwise without `outputs`."""
    batch, channels, height, width = shape
    groups = channels if outputs is None else 1
    kernel = torch.Size((outputs or channels, channels // groups, size, size))
    strides, padding = (stride, stride), (size // 2, size // 2)
    result = (batch, kernel[0], -(-height // stride), -(-width // stride))

    def inputs() -> Sequence[Tensor]:
        maps = [torch.randn(each).to(memory_format=torch.channels_last) for each in (shape, kernel)]
        return [*maps, torch.randn(kernel[0])]

    def eager(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.conv2d(x, weight, bias, strides, padding, groups=groups).relu_()

    def ours(x: Tensor, weight: Tensor, bias: Tensor) -> Callable[[], Tensor]:
        packed = thin.pack(weight, groups)

        def call() -> Tensor:
            out = torch.empty(
                result, dtype=x.dtype, device=x.device, memory_format=torch.channels_last
            )
            settings = strides, padding, groups, "relu", 0.0
            torch.ops.percept._thin_convolution(x, packed, bias, *settings, out)
            return out

        return call

    kind = "depthwise" if outputs is None else f"to {outputs}"
    return Case(
        name=f"convolution {size}x{size}/{stride}, {'x'.join(map(str, shape))} {kind}",
        device=device,
        inputs=inputs,
        ours=ours,
        reference=eager,
        flops=2 * batch * result[2] * result[3] * kernel.numel(),
        peers={name: with_timed_convolutions(peer) for name, peer in in_pytorch(eager).items()},
        targets=[faster(1)],
        features=3,
        tensor_cores=outputs is not None,
        dtypes=[torch.float16 if device == "cuda" else torch.float32],
    )


CASES = [
    _case("cpu", (1, 256, 55, 128), 2, 3, 1),  # RAFT's flow head
    _case("cuda", (1, 256, 96, 312), 2, 3, 1),
    _case("cuda", (1, 256, 135, 240), 6, 3, 1),
    _case("cuda", (1, 2, 135, 240), 128, 7, 1),  # its motion encoder
    _case("cuda", (2, 3, 440, 1024), 64, 7, 2),  # its stem
    _case("cuda", (1, 384, 135, 240), None, 7, 1),  # SEA-RAFT's update
    _case("cuda", (1, 96, 192, 624), None, 3, 2),  # MobileNetV2
]
