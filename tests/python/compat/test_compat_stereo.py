"""The drop-ins for IGEV, FoundationStereo and CREStereo."""

import pytest
import torch
import torch.nn.functional as F

from support import assert_close, reference
from support.drop_ins import assert_same_function, pixels, places, products, read, y_slowest
from torch_percept.compat import crestereo, foundation_stereo, igev


def unit(x, groups=1):
    parts = x.chunk(groups, 1)
    return torch.cat([part / part.square().sum(1, keepdim=True).sqrt() for part in parts], 1)


def rows(left, right):
    return (left[..., None] * right[:, :, :, None]).sum(1)[:, :, :, None]


def along(costs, position, level):
    """[B, H, W, G * 5] from [B, H, W, G, D]."""
    costs = F.avg_pool1d(costs.flatten(0, 2), 2**level).unflatten(0, costs.shape[:3])
    taps = position / 2**level + torch.arange(-2, 3)
    tent = (1 - (taps[..., None, :] - torch.arange(costs.shape[4])[:, None]).abs()).relu()
    return (costs @ tent).flatten(3)


def geometry(left, right, volume, disp, coords):
    d = disp.permute(0, 2, 3, 1)
    lookups = (volume.permute(0, 3, 4, 1, 2), d), (rows(left, right), coords - d)
    parts = [along(*lookup, level) for level in range(3) for lookup in lookups]
    return torch.cat(parts, 3).permute(0, 3, 1, 2)


def geometry_inputs():
    volume, disp = torch.randn(2, 3, 11, 4, 13), places(2, 1, 4, 13)
    return [*torch.randn(2, 2, 6, 4, 13), volume, disp, places(2, 4, 13, 1)]


def test_igevs_lookup(device):
    assert_same_function(
        lambda *x: igev.Combined_Geo_Encoding_Volume(*x[:3], 3, 2)(*x[3:]),
        geometry,
        geometry_inputs(),
        device,
    )


def in_levels(costs, position, levels):
    return torch.cat([along(costs, position, level) for level in range(levels)], 3).movedim(3, 1)


@pytest.mark.parametrize("by_name", [False, True])
def test_the_lookups_of_igev_plus_plus(device, by_name):
    def drop_in(left, right, near, disp, coords, middle, far):
        given = {"geo_volume0": near, "geo_volume1": middle, "geo_volume2": far}
        given |= {"init_fmap1": left, "init_fmap2": right, "radius": 2, "num_levels": 3}
        make = igev.Combined_Geo_Encoding_Volume
        return (make(**given) if by_name else make(*given.values()))(disp, coords)

    def definition(left, right, near, disp, coords, middle, far):
        d = disp.movedim(1, 3)
        return (
            in_levels(near.permute(0, 3, 4, 1, 2), d, 3),
            in_levels(middle.permute(0, 3, 4, 1, 2), d / 2, 1),
            in_levels(far.permute(0, 3, 4, 1, 2), d / 4, 1),
            in_levels(rows(left, right), coords - d, 3),
        )

    wider = [torch.randn(2, 3, depth, 4, 13) for depth in (9, 6)]
    assert_same_function(drop_in, definition, geometry_inputs() + wider, device)


def test_the_real_time_models_lookup(device):
    assert_same_function(
        lambda volume, disp: igev.Geo_Encoding_Volume(volume, 3, 2)(disp),
        lambda volume, disp: in_levels(volume.permute(0, 3, 4, 1, 2), disp.movedim(1, 3), 3),
        geometry_inputs()[2:4],
        device,
    )


def test_foundation_stereos_lookup(device):
    dx = torch.linspace(-2, 2, 5).view(1, 1, 5, 1)
    assert_same_function(
        lambda *x: foundation_stereo.Combined_Geo_Encoding_Volume(*x[:3], 3, dx)(*x[3:], True),
        lambda left, right, *rest: geometry(unit(left), unit(right), *rest),
        geometry_inputs(),
        device,
    )


def test_the_rows_volumes():
    left, right = torch.randn(2, 2, 6, 3, 5)
    assert_close(igev.Combined_Geo_Encoding_Volume.corr(left, right), rows(left, right))
    cosines = foundation_stereo.Combined_Geo_Encoding_Volume.corr(left, right)
    assert_close(cosines, rows(unit(left), unit(right)))


def concatenated(left, right):
    shifted = reference.concat_cost_volume(left, right, 5)[:, 6:]
    return torch.cat([left[:, :, None].expand_as(shifted), shifted], 1)


@pytest.mark.parametrize(
    ("drop_in", "definition"),
    [
        (
            lambda *x: igev.build_gwc_volume(*x, 5, 2),
            lambda *x: reference.groupwise_cost_volume(*x, 5, 2),
        ),
        (
            lambda *x: foundation_stereo.build_gwc_volume(*x, 5, 2),
            lambda a, b: 3 * reference.groupwise_cost_volume(unit(a, 2), unit(b, 2), 5, 2),
        ),
        (lambda *x: foundation_stereo.build_concat_volume(*x, 5), concatenated),
    ],
    ids=["means", "cosines", "concatenated"],
)
def test_volumes(device, drop_in, definition):
    assert_same_function(drop_in, definition, torch.randn(2, 2, 6, 4, 13), device)


def test_context_upsample(device):
    def definition(disp, weights):
        x, y = (pixels(weights) // 4).unbind(1)
        around = [read(disp, y + dy, x + dx) for dx, dy in y_slowest(1, 1)]
        return (torch.cat(around, 1) * weights).sum(1)

    inputs = [torch.randn(2, 1, 3, 5), torch.rand(2, 9, 12, 20)]
    assert_same_function(igev.context_upsample, definition, inputs, device)


def attend(left, right):
    return left + right.roll(1, 1), right * left.roll(1, 2)


@pytest.mark.parametrize("small_patch", [False, True])
@pytest.mark.parametrize(("iter_mode", "att"), [(False, None), (False, attend), (True, attend)])
def test_agcl(device, small_patch, iter_mode, att):
    def definition(left, right, flow, extra):
        centres, offsets = pixels(left) + flow, y_slowest(*((1, 1) if small_patch else (0, 4)))
        if iter_mode:
            right, padding = read(right, centres[:, 1], centres[:, 0]), "border"
            centres, extra = pixels(left), torch.zeros_like(extra)
        else:
            padding = "zeros"
            if att:
                tokens = att(*(x.permute(0, 2, 3, 1).flatten(1, 2) for x in (left, right)))
                left, right = (x.view(2, 5, 11, 12).permute(0, 3, 1, 2) for x in tokens)
        volumes = [
            products(*group, centres + moved, [offset], padding)
            for group in zip(left.chunk(4, 1), right.chunk(4, 1), strict=True)
            for offset, moved in zip(offsets, extra.split(2, 1), strict=True)
        ]
        return torch.cat(volumes, 1) / 3

    assert_same_function(
        lambda a, b, *moves: crestereo.AGCL(a, b, att)(*moves, small_patch, iter_mode),
        definition,
        [*torch.randn(2, 2, 12, 5, 11), 2 * torch.randn(2, 2, 5, 11), torch.randn(2, 18, 5, 11)],
        device,
    )
