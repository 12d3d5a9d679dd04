"""The stand-ins for attention, flow and stereo, called as their projects call them."""

import pytest
import torch

from support import assert_close, reference, sampling_reference, warp_reference
from support.drop_ins import assert_same_function, places, products, read, x_slowest


def wrapped(forward, backward):
    """A project's autograd function around the two calls of its extension."""

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            out = forward(*inputs)
            assert out.is_contiguous()  # models take views of it
            return out

        @staticmethod
        def backward(ctx, grad):
            return tuple(backward(*ctx.saved_tensors, grad))

    def call(*inputs):
        with torch.autocast(inputs[0].device.type, torch.bfloat16):  # the originals ignore it
            return Function.apply(*inputs)

    return call


@pytest.mark.parametrize("name", ["MultiScaleDeformableAttention", "groundingdino._C"])
def test_deformable_attention(installed, device, name):
    module, sizes = installed(name), [(5, 7), (3, 2)]
    levels = torch.tensor(sizes, device=device), torch.tensor([0, 35], device=device)
    assert_same_function(
        wrapped(
            lambda value, *rest: module.ms_deform_attn_forward(value, *levels, *rest, 64),
            lambda value, *rest: module.ms_deform_attn_backward(value, *levels, *rest, 64),
        ),
        lambda value, *rest: sampling_reference.deformable_attention(value, sizes, *rest),
        [
            torch.randn(3, 41, 2, 8),
            1.4 * torch.rand(3, 6, 2, 2, 4, 2) - 0.2,
            torch.rand(3, 6, 2, 2, 4),
        ],
        device,
    )


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_alt_cuda_corr(installed, device, is_wrapped):
    module, coords = installed("alt_cuda_corr"), places(2, 3, 5, 7, 2, size=4)
    at = coords.to(device)

    def forward(f1, f2):
        (corr,) = module.forward(f1, f2, at, 2)
        return corr

    def backward(f1, f2, grad):
        *maps, of_coords = module.backward(f1, f2, at, grad, 2)
        assert torch.equal(of_coords, torch.zeros_like(at))
        return maps

    def definition(*maps):
        f1, f2 = (x.movedim(3, 1) for x in maps)
        sets = coords.double().movedim(4, 2).unbind(1)
        return torch.stack([products(f1, f2, each, x_slowest(2)) for each in sets], 1)

    call = wrapped(forward, backward) if is_wrapped else forward
    inputs = [torch.randn(2, 5, 7, 32), torch.randn(2, 3, 4, 32)]
    assert_same_function(call, definition, inputs, device)


def test_corr_sampler(installed, device):
    module, coords = installed("corr_sampler"), places(2, 1, 3, 5, size=9)
    at = coords.to(device)

    def definition(volume):
        x = coords.double().view(30, 1, 1) + torch.arange(-2, 3)
        taps = read(volume.view(30, 1, 1, 9), torch.zeros_like(x), x)
        return taps.view(2, 3, 5, 5).movedim(3, 1)

    call = wrapped(
        lambda volume: module.forward(volume, at, 2)[0],
        lambda volume, grad: module.backward(volume, at, grad, 2),
    )
    assert_same_function(call, definition, [torch.randn(2, 3, 5, 9)], device)


def test_flownet2s_correlation(installed, device):
    module, settings = installed("correlation_cuda"), (4, 1, 4, 1, 2, 1)

    def forward(a, b):
        out = a.new()
        assert module.forward(a, b, a.new(), b.new(), out, *settings) == 1
        return out

    def backward(a, b, grad):
        grads = a.new(), b.new()
        assert module.backward(a, b, a.new(), b.new(), grad, *grads, *settings) == 1
        return grads

    assert_same_function(
        wrapped(forward, backward),
        lambda a, b: reference.correlation(a, b, 1, 5, dilation_patch=2).flatten(1, 2) / 6,
        torch.randn(2, 2, 6, 7, 9),
        device,
    )


@pytest.mark.parametrize("bilinear", [True, False])
def test_flownet2s_resampling(installed, device, bilinear):
    module = installed("resample2d_cuda")

    def forward(image, flow):
        out = torch.zeros_like(image)
        module.forward(image, flow, out, 1, bilinear)
        return out

    def backward(image, flow, grad):
        added_to, written = torch.ones_like(image), torch.ones_like(flow)
        module.backward(image, flow, grad.data, added_to.data, written.data, 1, bilinear)
        return added_to - 1, written

    def definition(image, flow):
        smooth = warp_reference.warp(image, flow, "border")
        nearest = warp_reference.warp(image, flow.round(), "border")
        return smooth if bilinear else smooth + (nearest - smooth).detach()

    inputs = [torch.randn(2, 3, 5, 7), 2 * torch.randn(2, 2, 5, 7)]
    assert_same_function(wrapped(forward, backward), definition, inputs, device)


def test_flownet2s_channel_norm(installed, device):
    module = installed("channelnorm_cuda")
    x, grad = torch.randn(2, 3, 4, 5, device=device), torch.randn(2, 1, 4, 5, device=device)
    x[0, :, 0, 0] = 0
    out, grad_x = torch.zeros_like(grad), torch.zeros_like(x)
    module.forward(x, out, 2)
    module.backward(x, out, grad, grad_x, 2)
    lengths = x.double().square().sum(1, keepdim=True).sqrt()
    assert_close(out, lengths)
    assert_close(grad_x, grad * x / (lengths + 1e-9))
