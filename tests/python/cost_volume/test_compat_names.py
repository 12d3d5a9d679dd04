"""A drop-in has its original's names, defaults and behaviour under autocast."""

import importlib
import io
import math

import pytest
import torch
import torch.nn.functional as F

import torch_percept as tp
from support import assert_close, needs_torchscript, reference, run_python
from torch_percept.compat import flownet2, mmcv, raft, raft_stereo, sample_cv_op, torchvision
from torch_percept.compat import spatial_correlation_sampler as sampler


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("raft", "CorrBlock AlternateCorrBlock"),
        (
            "raft_stereo",
            "CorrBlock1D PytorchAlternateCorrBlock1D CorrBlockFast1D AlternateCorrBlock "
            "CorrSampler",
        ),
        ("flownet2", "Correlation CorrelationFunction"),
        ("mmcv", "Correlation CorrelationFunction"),
        (
            "spatial_correlation_sampler",
            "SpatialCorrelationSampler SpatialCorrelationSamplerFunction "
            "spatial_correlation_sample",
        ),
        ("sample_cv_op", "SampleCV sample_cv get_module_path get_lib_path get_include_path"),
    ],
)
def test_the_import_line_works(module, names):
    drop_in = importlib.import_module(f"torch_percept.compat.{module}")
    assert set(names.split()) <= set(drop_in.__all__) <= set(dir(drop_in))


def test_defaults():
    a, b = torch.randn(2, 1, 8, 40, 40)
    assert_close(
        flownet2.Correlation(max_displacement=4, kernel_size=1)(a, b),
        reference.correlation(a, b, 1, 5, dilation_patch=2)[..., 4:-4, 4:-4].flatten(1, 2) / 8,
    )
    assert torch.equal(
        flownet2.CorrelationFunction.apply(a, b), flownet2.Correlation(3, 3, 20, 1, 2)(a, b)
    )
    assert_close(mmcv.CorrelationFunction.apply(a, b), reference.correlation(a, b, 1, 3, 1, 1))
    assert_close(sampler.SpatialCorrelationSamplerFunction.apply(a, b), reference.correlation(a, b))
    with pytest.raises(ValueError, match=r"kernel_size must be .* its default of 0"):
        flownet2.Correlation()(a, b)


def _block(kind):
    return lambda x, zeros: 16 * kind(x, x, 1, 0)(zeros)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, _: sampler.spatial_correlation_sample(x, x),
        lambda x, _: sampler.SpatialCorrelationSampler()(x, x),
        lambda x, _: mmcv.Correlation(max_displacement=0)(x, x),
        lambda x, _: 256 * flownet2.Correlation(kernel_size=1)(x, x),
        lambda x, zeros: sample_cv_op.sample_cv(x, x, zeros, 0, 0),
        _block(raft.AlternateCorrBlock),
        _block(raft_stereo.PytorchAlternateCorrBlock1D),
    ],
)
def test_autocast_narrows_nothing_where_the_original_is_an_extension(device, call):
    features = torch.full((1, 256, 1, 1), 17.0, device=device)
    with torch.autocast(device, torch.float16):
        out = call(features, features.new_zeros(1, 2, 1, 1))
    assert (out.dtype, out.item()) == (torch.float32, 73_984)


def test_torchvisions_block_gives_its_type_under_autocast(device):
    theirs = pytest.importorskip("torchvision.models.optical_flow.raft").CorrBlock(num_levels=2)
    ours, maps = torchvision.CorrBlock(num_levels=2), torch.randn(2, 1, 8, 16, 16, device=device)
    coords = 15 * torch.rand(1, 2, 16, 16, device=device)
    with torch.autocast(device, torch.bfloat16):
        for block in (ours, theirs):
            block.build_pyramid(*maps)
        actual, expected = ours.index_pyramid(coords), theirs.index_pyramid(coords)
    assert actual.dtype == expected.dtype
    assert_close(actual, expected, torch.bfloat16)
    for pair in zip(ours.corr_pyramid, theirs.corr_pyramid, strict=True):
        assert_close(*pair, torch.bfloat16)


def test_rafts_volumes():
    f1, f2 = torch.randn(2, 2, 4, 6, 8)
    volume = (f1[..., None, None] * f2[:, :, None, None]).sum(1)[:, :, :, None] / 2
    assert_close(raft.CorrBlock.corr(f1, f2), volume)
    first, second = raft.CorrBlock(f1, f2, 2).corr_pyramid
    assert_close(first, volume.flatten(0, 2))
    assert_close(second, F.avg_pool2d(first, 2))
    assert_close(raft.AlternateCorrBlock(f1, f2, 1).pyramid[1][1], F.avg_pool2d(f2, 2))

    coords = 6 * torch.rand(2, 2, 6, 8)
    last = [x.permute(0, 2, 3, 1) for x in (f1, f2, coords)]
    (out,) = raft.AltCudaCorr.apply(last[0], last[1], last[2][:, None], 1)
    assert_close(out[:, 0], 2 * reference.flow_pyramid(f1, f2, coords, 1, 1))


def test_raft_stereos_blocks(device):
    f1, f2 = torch.randn(2, 2, 5, 3, 16, device=device)
    y, x = reference.pixel_grid(f1)
    coords = torch.stack([x + torch.randn(2, 3, 16, device=device), y.expand(2, 3, 16)], 1)
    expected = reference.stereo_pyramid(f1, f2, coords, 3, 2)
    assert_close(raft_stereo.PytorchAlternateCorrBlock1D(f1, f2, 3, 2)(coords), expected)
    fast = raft_stereo.CorrBlockFast1D(f1, f2, 3, 2)
    assert_close(fast(coords), expected)

    volume = (f1[..., None] * f2[:, :, :, None]).sum(1) / math.sqrt(5)
    assert_close(raft_stereo.CorrBlock1D.corr(f1, f2), volume[:, :, :, None])
    assert_close(fast.corr_pyramid[0], volume[:, :, :, None])
    assert_close(raft_stereo.CorrSampler.apply(volume, coords, 2), expected[:, :5])
    with pytest.raises(NotImplementedError, match="CorrBlock1D"):
        raft_stereo.AlternateCorrBlock(f1, f2)


def test_the_alternate_stereo_block_follows_y():
    f1, f2 = torch.randn(2, 1, 4, 5, 6)
    coords = 4 * torch.rand(1, 2, 5, 6)
    block = raft_stereo.PytorchAlternateCorrBlock1D(f1, f2, 1, 1)
    expected = reference.window(f1, f2, coords[:, 1], coords[:, 0], (0, 1))[:, 0] / 2
    assert_close(block(coords), expected)
    taps = block.corr(f1, f2, coords.permute(0, 2, 3, 1)[:, :, :, None])
    assert_close(taps[..., 0], expected[:, 1])


def test_the_samplers_shifts_on_a_gpu_as_the_manual_makes_them():
    ones = torch.ones(1, 1, 1, 9)
    volume = sampler.spatial_correlation_sample(ones, ones.cumsum(3), patch_size=(1, 7))
    assert (volume[:, :, ::2][0, 0, :, 0, 4] - 5).tolist() == [-3, -1, 1, 3]


@pytest.mark.parametrize(
    ("module", "settings"),
    [
        (sample_cv_op.SampleCV(2, 3), "rx=2, ry=3, NCHW_nNHWC=True, bilinear=True"),
        (sampler.SpatialCorrelationSampler(3, 5), "kernel_size=3, patch_size=5, stride=1"),
        (mmcv.Correlation(3, 2), "kernel_size=3, max_displacement=2, stride=1"),
        (flownet2.Correlation(4, 1, 3), "pad_size=4, kernel_size=1, max_displacement=3"),
        (torchvision.CorrBlock(radius=3), "num_levels=4, radius=3"),
        (tp.nn.BatchNormAct(3, activation="silu"), "activation='silu', negative_slope=0.01"),
    ],
)
def test_a_module_prints_its_settings(module, settings):
    assert settings in repr(module)


@needs_torchscript
def test_a_model_scripted_with_the_original_operator_runs():
    def forward(f1, f2, ofs):
        return torch.ops.sample_cv_op.sample_cv_forward(f1, f2, ofs, 2, 1, True, True)

    file, inputs = io.BytesIO(), torch.randn(3, 1, 2, 5, 6)
    torch.jit.save(torch.jit.script(forward), file)
    expected = reference.sample_cost_volume(*inputs, (1, 2)).permute(0, 3, 4, 1, 2)
    assert_close(torch.jit.load(io.BytesIO(file.getvalue()))(*inputs), expected)


def test_the_original_operator_is_left_alone():
    result = run_python("""
import torch
original = torch.library.Library("sample_cv_op", "DEF")
original.define("sample_cv_forward() -> int")
original.impl("sample_cv_forward", lambda: 7, "CompositeImplicitAutograd")
import torch_percept.compat.sample_cv_op
print(torch.ops.sample_cv_op.sample_cv_forward())
""")
    assert result.stdout.split() == ["7"], result.stderr
