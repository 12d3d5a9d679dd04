"""Reading and writing images at moved positions."""

from torch import Tensor

from torch_percept._cost_volume import IntOrPair
from torch_percept._loader import ops
from torch_percept._pairs import int_pair
from torch_percept._scripting import scripts_as


@scripts_as("sample_patches")
def sample_patches(
    input: Tensor,
    coords: Tensor,
    radius: IntOrPair = 0,
    *,
    padding: str = "zeros",
    order: str = "yx",
) -> Tensor:
    return ops.sample_patches(
        input, coords, int_pair("radius", radius), padding=padding, order=order
    )


@scripts_as("warp")
def warp(input: Tensor, flow: Tensor, *, padding: str = "zeros") -> Tensor:
    return ops.warp(input, flow, padding=padding)


@scripts_as("splat")
def splat(
    input: Tensor,
    flow: Tensor,
    weight: Tensor | None = None,
    *,
    normalize: str | None = None,
    eps: float = 1e-7,
) -> Tensor:
    return ops.splat(input, flow, weight, normalize=normalize, eps=eps)
