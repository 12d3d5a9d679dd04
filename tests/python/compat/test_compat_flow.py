"""The drop-ins for SEA-RAFT, UniMatch, RoMa, softmax splatting and FlowNet2's warping."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from support import assert_close, needs_torchscript, reference
from support.drop_ins import assert_same_function, pixels, places, products, read, y_slowest
from torch_percept.compat import flownet2, roma, sea_raft, softsplat, unimatch

ARGS = SimpleNamespace(corr_levels=3, corr_radius=1)


def maps():
    """With 4 channels, so that products are halved."""
    return [*torch.randn(2, 2, 4, 6, 9)]


def flow():
    return 2 * torch.randn(2, 2, 6, 9)


def test_sea_raft(device):
    ones = torch.ones(2, 1, 6, 9, device=device)
    assert_same_function(
        lambda a, b, at: sea_raft.CorrBlock(a, b, ARGS)(at, dilation=ones),
        lambda *x: reference.flow_pyramid(*x, 3, 1),
        [*maps(), places(2, 2, 6, 9)],
        device,
    )


def test_sea_rafts_volumes():
    a, b = maps()
    heads = (a[..., None, None] * b[:, :, None, None]).unflatten(1, (2, 2)).sum(2).movedim(1, 3) / 2
    assert_close(sea_raft.CorrBlock.corr(a, b, 2), heads)
    whole = heads.sum(3, keepdim=True).flatten(0, 2)
    assert_close(sea_raft.CorrBlock(a, b, ARGS).corr_pyramid[1], F.avg_pool2d(whole, 2))


def test_sea_raft_refuses_a_dilation():
    with pytest.raises(RuntimeError, match="dilation must be all ones"):
        sea_raft.CorrBlock(*maps(), ARGS)(flow(), torch.full((2, 1, 6, 9), 2.0))


@pytest.mark.parametrize(("padding", "dilation"), [("zeros", 1), ("border", 1), ("zeros", 2)])
def test_unimatch_with_flow(device, padding, dilation):
    assert_same_function(
        lambda *x: unimatch.local_correlation_with_flow(*x, 1, padding, dilation),
        lambda a, b, by: products(a, b, pixels(a) + by, y_slowest(1, 1, dilation), padding) / 2,
        [*maps(), flow()],
        device,
    )


def test_unimatch_takes_a_number_for_no_flow():
    a, b = maps()
    expected = reference.correlation(a, b, 1, 3).flatten(1, 2) / 2
    assert_close(unimatch.local_correlation_with_flow(a, b, 0.0, 1), expected)


def soft_match(a, b, offsets):
    """The mean offset [B, 2, H, W] of those in the image, and the weights [B, H, W, taps]."""
    ones = torch.ones_like(a[:, :1])
    weights = (products(a, b, pixels(a), offsets) / 2).exp() * products(
        ones, ones, pixels(a), offsets
    )
    weights = (weights / weights.sum(1, keepdim=True)).movedim(1, 3)
    return (weights @ torch.tensor(offsets).double()).movedim(3, 1), weights


def test_unimatchs_local_softmax(device):
    def in_a_square(a, b):
        mean, weights = soft_match(a, b, y_slowest(2, 2))
        return mean, weights.flatten(1, 2)

    def in_a_row(a, b):
        mean, weights = soft_match(a, b, y_slowest(0, 2))
        return -mean[:, :1], weights.flatten(1, 2)

    square, row = unimatch.local_correlation_softmax, unimatch.local_correlation_softmax_stereo
    assert_same_function(lambda *x: square(*x, 2), in_a_square, maps(), device)
    assert_same_function(lambda *x: row(*x, 2), in_a_row, maps(), device)


def test_unimatchs_global_softmax(device):
    def both_ways(a, b):
        a, b = torch.cat([a, b]), torch.cat([b, a])
        logits = (a.flatten(2)[..., None] * b.flatten(2)[:, :, None]).sum(1) / 2
        return soft_match(a, b, y_slowest(5, 8))[0], logits.softmax(2)

    def to_the_left(a, b):
        weights = ((a[..., None] * b[:, :, :, None]).sum(1) / 2).exp().tril()
        mean, _ = soft_match(a, b, [(-d, 0) for d in range(9)])
        return -mean[:, :1], weights / weights.sum(3, keepdim=True)

    everywhere = unimatch.global_correlation_softmax
    assert_same_function(lambda *x: everywhere(*x, True), both_ways, maps(), device)
    assert_same_function(unimatch.global_correlation_softmax_stereo, to_the_left, maps(), device)


@pytest.mark.parametrize(("argmax", "both_ways"), [(False, False), (True, False), (False, True)])
def test_unimatchs_plane_sweep(device, argmax, both_ways):
    def definition(a, b, camera, pose, inverse):
        if both_ways:
            a, b, pose = torch.cat([a, b]), torch.cat([b, a]), torch.cat([pose, pose.inverse()])
            camera, inverse = camera.repeat(2, 1, 1), inverse.repeat(2, 1, 1, 1)
        rays = camera.inverse() @ F.pad(pixels(a).flatten(2), (0, 0, 0, 1), value=1)
        logits = []
        for plane in inverse.flatten(2).split(1, 1):
            seen = camera @ (pose[:, :3, :3] @ (rays / plane) + pose[:, :3, 3:])
            at = (seen[:, :2] / seen[:, 2:].clamp(min=1e-3)).detach().unflatten(2, (6, 9))
            logits.append(products(a, b, at, [(0, 0)]) / 2)
        weights = torch.cat(logits, 1).softmax(1)
        chosen = weights == weights.amax(1, keepdim=True) if argmax else weights
        if argmax:  # the first of equals
            chosen = chosen & (chosen.cumsum(1) == 1)
        return (chosen * inverse).sum(1, keepdim=True), weights

    camera = torch.tensor([[8.0, 0, 4], [0, 7, 3], [0, 0, 1]]).repeat(2, 1, 1)
    pose = torch.eye(4) + F.pad(0.1 * torch.randn(2, 3, 4), (0, 0, 0, 1))
    assert_same_function(
        lambda *x: unimatch.correlation_softmax_depth(*x, argmax, both_ways),
        definition,
        [*maps(), camera, pose, 0.2 + torch.rand(2, 5, 6, 9)],
        device,
    )


def roma_by_definition(a, b, warp, **options):
    taps = [
        F.grid_sample(b, warp.movedim(1, 3) + step, align_corners=False, **options).detach()
        for step in torch.tensor(y_slowest(1, 1)).double() * 2 / torch.tensor([9, 6])
    ]
    return torch.stack([(a * tap).sum(1) / 2 for tap in taps], 1)


@pytest.mark.parametrize("size", [(6, 9), (8, 7)])
@pytest.mark.parametrize(("padding", "mode"), [("border", "bilinear"), ("zeros", "nearest")])
def test_roma(device, size, padding, mode):
    options = {"use_custom_corr": True, "padding_mode": padding, "sample_mode": mode}
    assert_same_function(
        lambda a, b, warp: roma.local_correlation(a, b, 1, warp, **options),
        lambda *x: roma_by_definition(*x, padding_mode=padding, mode=mode),
        [maps()[0], torch.randn(2, 4, *size), flow() / 3],
        device,
    )


def test_roma_v2(device):
    def drop_in(a, b, warp):
        return roma.local_correlation(a, b, 1, warp.movedim(1, 3), torch.ones(2), "border")

    assert_same_function(
        drop_in,
        lambda *x: roma_by_definition(*x, padding_mode="border"),
        [*maps(), flow() / 3],
        device,
    )


def test_romas_earlier_arguments():
    (a, b), warp = maps(), flow() / 3
    out = roma.local_correlation(a, b, local_radius=1, flow=warp, sample_mode="bilinear")
    assert_close(out, roma_by_definition(a.double(), b.double(), warp.double()))
    assert_close(
        roma.local_correlation(a, b, 1), reference.correlation(a, b, 1, 3).flatten(1, 2) / 2
    )


def splatted(image, by, weight, divisor):
    targets, sources = pixels(image).flatten(2), (pixels(image) + by).flatten(2)
    tents = (1 - (sources[..., None] - targets[:, :, None]).abs()).relu()
    shares = weight.flatten(1)[..., None] * tents[:, 0] * tents[:, 1]
    return (image.flatten(2) @ shares / divisor(shares.sum(1, keepdim=True))).view(image.shape)


DIVISORS = {
    "none": lambda s: 1,
    "add": lambda s: s + 1e-7,
    "clip": lambda s: s.clamp(min=1e-7),
    "zero": lambda s: torch.where(s == 0, 1, s),
}


@pytest.mark.parametrize(
    ("mode", "weigh", "divisor"),
    [
        ("sum", None, "none"),
        ("avg", None, "add"),
        ("linear-clipeps", torch.clone, "clip"),
        ("linear-zeroeps", torch.clone, "zero"),
        ("soft", torch.exp, "add"),
        ("soft-addeps", torch.exp, "add"),
        ("older summation", None, "none"),
        ("older average", None, "zero"),
        ("older linear", torch.clone, "zero"),
        ("older softmax", torch.exp, "zero"),
    ],
)
def test_softsplat(device, mode, weigh, divisor):
    def drop_in(image, by, metric):
        if mode.startswith("older"):
            return softsplat.ModuleSoftsplat(mode.split()[1])(image, by, metric)
        return softsplat.softsplat(image, by, metric if weigh else None, mode)

    def definition(image, by, metric):
        return splatted(image, by, (weigh or torch.ones_like)(metric), DIVISORS[divisor])

    # Weights near 1e-7 tell the divisors apart. Fractions near a half keep the shares accurate.
    metric = 1 + torch.rand(2, 1, 6, 9)
    metric = metric - 17 if weigh is torch.exp else metric * 1e-7
    by = flow().round() + torch.randint(5, 12, (2, 2, 6, 9)) / 16
    assert_same_function(drop_in, definition, [maps()[0], by, metric], device)


@pytest.mark.parametrize("bilinear", [True, False])
def test_resample2d(device, bilinear):
    def definition(image, by):
        x, y = (pixels(image) + by).unbind(1)
        smooth = read(image, y, x, "border")
        nearest = read(image, (y + 0.5).floor(), (x + 0.5).floor(), "border")
        return smooth if bilinear else smooth + (nearest - smooth).detach()

    inputs = [maps()[0], flow()]
    assert_same_function(flownet2.Resample2d(1, bilinear), definition, inputs, device)
    function = flownet2.Resample2dFunction.apply
    assert_same_function(lambda *x: function(*x, 1, bilinear), definition, inputs, device)


def test_channel_norm(device):
    assert_same_function(
        flownet2.ChannelNorm(1), lambda x: x.square().sum(1, True).sqrt(), maps()[:1], device
    )
    zeros = torch.zeros(1, 3, 2, 2, device=device, requires_grad=True)
    flownet2.ChannelNormFunction.apply(zeros).sum().backward()
    assert not zeros.grad.any()


@needs_torchscript
def test_flownet2s_modules_script():
    image, by = maps()[0], flow()
    for module, inputs in (
        (flownet2.Resample2d(), (image, by)),
        (flownet2.ChannelNorm(), (image,)),
    ):
        assert torch.equal(torch.jit.script(module)(*inputs), module(*inputs))
