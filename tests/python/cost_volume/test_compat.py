"""The drop-in modules against their definitions."""

import itertools

import pytest
import torch
import torch.nn.functional as F

from support import assert_close, needs_torchscript, reference
from torch_percept.compat import flownet2, mmcv, raft, raft_stereo, spatial_correlation_sampler
from torch_percept.compat.sample_cv_op import SampleCV, sample_cv


@pytest.mark.parametrize("bilinear", [True, False])
@pytest.mark.parametrize("nchw", [True, False])
def test_sample_cv_op(device, bilinear, nchw):
    inputs = [
        *torch.randn(2, 2, 6, 7, 8, device=device),
        2 * torch.randn(2, 2, 7, 8, device=device),
    ]
    mode = "bilinear" if bilinear else "nearest"
    expected = reference.sample_cost_volume(*(x.double() for x in inputs), (1, 3), mode=mode)
    out = sample_cv(*inputs, 3, 1, nchw, bilinear)
    assert out.is_contiguous()
    assert_close(out, expected.permute(0, 3, 4, 1, 2))
    assert torch.equal(SampleCV(3, 1, nchw, bilinear)(*inputs), out)


def test_spatial_correlation_sampler(device):
    maps = torch.randn(2, 2, 5, 9, 12, device=device)
    parameters = (2, (3, 5), (1, 2), 1, 2, (2, 1))
    out = spatial_correlation_sampler.spatial_correlation_sample(*maps, *parameters)
    assert_close(out, reference.correlation(*maps.double(), *parameters))
    module = spatial_correlation_sampler.SpatialCorrelationSampler(*parameters)
    assert torch.equal(module(*maps), out)


def test_mmcv(device):
    maps = torch.randn(2, 2, 5, 9, 12, device=device)
    module = mmcv.Correlation(3, 2, 2, 1, 1, 3)
    assert_close(module(*maps), reference.correlation(*maps.double(), 3, 5, 2, 1, 1, 3))


def flownet2_by_definition(a, b, pad, kernel, reach, stride1, stride2):
    a, b = (F.pad(x.double(), [pad + kernel] * 4) for x in (a, b))
    rows, columns = (
        range(kernel + reach, n - 2 * kernel - reach + 1, stride1) for n in a.shape[2:]
    )
    shifts = [stride2 * i for i in range(-(reach // stride2), reach // stride2 + 1)]

    def patch(image, y, x):
        return image[..., y : y + kernel, x : x + kernel]

    values = [
        (patch(a, y, x) * patch(b, y + dy, x + dx)).mean((1, 2, 3))
        for dy, dx, y, x in itertools.product(shifts, shifts, rows, columns)
    ]
    return torch.stack(values, 1).view(len(a), -1, len(rows), len(columns))


@pytest.mark.parametrize(
    "parameters", [(4, 1, 4, 1, 2), (3, 3, 2, 2, 1), (0, 1, 2, 1, 1), (1, 3, 3, 2, 2)], ids=str
)
def test_flownet2(device, parameters):
    maps = torch.randn(2, 2, 3, 9, 12, device=device)
    module = flownet2.Correlation(*parameters)
    assert_close(module(*maps), flownet2_by_definition(*maps.cpu(), *parameters))


def test_flownet2_counts_the_whole_kernel(device):
    ones = torch.ones(1, 1, 3, 3, device=device)
    assert_close(flownet2.Correlation(0, 3, 0, 1, 1)(ones, ones), torch.ones(1, 1, 1, 1))


def test_flownet2_exports_with_dynamic_sizes():
    module, sizes = flownet2.Correlation(1, 3, 4, 2, 2), {3: torch.export.Dim.DYNAMIC}
    first, second = tuple(torch.randn(2, 2, 3, 16, 20)), tuple(torch.randn(2, 2, 3, 16, 27))
    program = torch.export.export(module, first, dynamic_shapes=(sizes, sizes))
    assert torch.equal(program.module()(*second), module(*second))


def test_flownet2_compiles_for_any_channel_count():
    module = flownet2.Correlation(1, 1, 2, 1, 1)
    compiled = torch.compile(module, fullgraph=True, dynamic=True, backend="aot_eager")
    for channels in (3, 5):
        maps = torch.randn(2, 2, channels, 9, 12)
        assert torch.equal(compiled(*maps), module(*maps))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: flownet2.Correlation(0, 2, 0, 1, 1),
            "kernel_size must be positive and odd, got 2",
        ),
        (lambda: flownet2.Correlation(0, 1, 0, 1, 0), "stride2 must be at least 1, got 0"),
        (lambda: flownet2.Correlation(0, 1, 0, 1, 1, 0), "corr_multiply must be 1, got 0"),
        (lambda: flownet2.Correlation(0, 1, 2, 1, 1)(*torch.ones(2, 1, 1, 4, 9)), "at least 5"),
        (lambda: mmcv.Correlation(1, -1), "max_displacement must be at least 0, got -1"),
    ],
)
def test_bad_parameters_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("block", "definition"),
    [
        (raft.CorrBlock, reference.flow_pyramid),
        (raft.AlternateCorrBlock, reference.flow_pyramid),
        (raft_stereo.CorrBlock1D, reference.stereo_pyramid),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_raft_blocks_give_float32(device, block, definition, dtype):
    maps = torch.randn(2, 2, 8, 9, 12, device=device).to(dtype)
    coords = 9 * torch.rand(2, 2, 9, 12, device=device)
    out = block(*maps, num_levels=3, radius=2)(coords)
    assert out.dtype == torch.float32
    assert_close(out, definition(*maps.double(), coords.double(), 3, 2), dtype)


@needs_torchscript
@pytest.mark.parametrize(
    "module",
    [
        SampleCV(3, 1),
        spatial_correlation_sampler.SpatialCorrelationSampler(2, (3, 5), (1, 2), 1),
        mmcv.Correlation(3, 2),
        flownet2.Correlation(4, 1, 4, 1, 2),
        flownet2.Correlation(1, 3, 3, 2, 2),
    ],
)
def test_modules_script(module):
    inputs = torch.randn(3 if isinstance(module, SampleCV) else 2, 2, 2, 9, 12)
    assert torch.equal(torch.jit.script(module)(*inputs), module(*inputs))
