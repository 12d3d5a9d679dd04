"""Every drop-in that is built on an operator with a standard form exports, with open sizes."""

from types import SimpleNamespace

import pytest
import torch
import torchvision

import torch_percept as tp
from support.routes import assert_agree, either_exporter, run_onnx, to_onnx
from torch_percept.compat import (
    cotracker,
    crestereo,
    dpvo,
    droid_slam,
    flownet2,
    foundation_stereo,
    igev,
    mmcv,
    raft,
    raft_stereo,
    roma,
    sample_cv_op,
    sea_raft,
    softsplat,
    spatial_correlation_sampler,
    unimatch,
    vggt,
)
from torch_percept.compat.torchvision import CorrBlock


def of_flow(f1, f2, flow):
    settings = SimpleNamespace(corr_levels=1, corr_radius=1)
    last = [x.permute(0, 2, 3, 1) for x in (f1, f2, flow)]
    return [
        spatial_correlation_sampler.SpatialCorrelationSampler(patch_size=(1, 3))(f1, f2),
        mmcv.Correlation(max_displacement=1)(f1, f2),
        flownet2.Correlation(0, 1, 1, 2, 1)(f1, f2),
        flownet2.Resample2d(bilinear=False)(f2, flow),
        sample_cv_op.sample_cv(f1, f2, flow, 1, 1),
        raft.CorrBlock(f1, f2, 2, 1)(flow),
        raft.AlternateCorrBlock(f1, f2, 1, 1)(flow),
        *raft.AltCudaCorr.apply(*last[:2], last[2][:, None], 1),
        sea_raft.CorrBlock(f1, f2, settings)(flow, torch.ones_like(flow[:, :1])),
        softsplat.softsplat(f1, flow, f2[:, :1], "soft"),
        roma.local_correlation(f1, f2, 1, flow / 8),
        unimatch.local_correlation_with_flow(f1, f2, flow, 1),
        *unimatch.local_correlation_softmax_stereo(f1, f2, 1),
        *unimatch.global_correlation_softmax(f1, f2, True),
    ]


def of_stereo(f1, f2, flow):
    volume = igev.build_gwc_volume(f1, f2, 4, 2)
    disparity, columns = flow[:, :1], flow[:, 1, :, :, None]
    search = torch.arange(-1.0, 2)
    cameras = (torch.eye(3) + 0.1 * f1[:, :3, 0, :3], torch.eye(4) + 0.01 * f2[:, :4, 0, :4])
    return [
        raft_stereo.CorrBlock1D(f1, f2, 2, 1)(flow),
        raft_stereo.PytorchAlternateCorrBlock1D(f1, f2, 1, 1)(flow),
        raft_stereo.CorrSampler.apply(f1.permute(0, 2, 3, 1), flow, 1),
        igev.build_concat_volume(f1, f2, 3),
        igev.Combined_Geo_Encoding_Volume(f1, f2, volume, 2, 1)(disparity, columns),
        igev.context_upsample(disparity, f1[:, :9].repeat(1, 1, 2, 2)),
        foundation_stereo.build_gwc_volume(f1, f2, 2, 2),
        foundation_stereo.Combined_Geo_Encoding_Volume(f1, f2, volume, 1, search)(
            disparity, columns
        ),
        crestereo.AGCL(f1, f2)(flow, None, iter_mode=True),
        crestereo.AGCL(f1, f2, lambda a, b: (b, a))(flow, f1[:, :9].repeat(1, 2, 1, 1)),
        unimatch.correlation_softmax_depth(f1, f2, *cameras, 1 + flow.abs(), False, True)[0],
    ]


def of_tracks(f1, f2, flow):
    video, points = torch.stack([f1, f2], 1), flow[:, :, :2].permute(0, 1, 3, 2)
    targets, motion = video[:, :, :, 0].transpose(2, 3), torch.stack([flow, -flow], 1)
    first, second = torch.arange(2), 1 - torch.arange(2)
    block = cotracker.CorrBlock(video, 2, 1)
    block.corr(targets)
    support = dpvo.patchify(f1, points[:, 0], 1).permute(0, 1, 3, 4, 2)
    return [
        block.sample(points),
        cotracker.EfficientCorrBlock(video, 1, 1).sample(points, targets),
        cotracker.bilinear_sampler(f1, points),
        cotracker.correlation_volume(video, points, support),
        vggt.CorrBlock(video, 1, 1).corr_sample(targets, points),
        dpvo.corr(video[..., :3, :3], video, motion[..., :3, :3], first, second),
        droid_slam.CorrBlock(video, video, 1, 1)(motion.permute(0, 1, 3, 4, 2)),
        droid_slam.AltCorrBlock(video, 1, 1)(motion.permute(0, 1, 3, 4, 2), first, second),
        droid_slam.upsample_disp(flow[:, :1], f1.repeat(1, 36, 1, 1)),
    ]


def maps(batch, *size):
    return [*torch.randn(2, batch, 16, *size), 3 * torch.randn(batch, 2, *size)]


@either_exporter
@pytest.mark.parametrize("drop_ins", [of_flow, of_stereo, of_tracks])
def test_drop_ins(drop_ins, dynamo):
    model = to_onnx(drop_ins, maps(2, 10, 12), dynamo=dynamo, varying=[(0, 2, 3)] * 3)
    inputs = maps(3, 9, 14)
    assert_agree(run_onnx(model, inputs), drop_ins(*inputs))


class LastFlow(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, first, second):
        return self.model(first, second, 2)[-1]


@either_exporter
@pytest.mark.parametrize("is_accelerated", [False, True], ids=["block", "accelerated"])
def test_raft(is_accelerated, dynamo):
    """One goes to standard operators, and the other keeps our kernels."""
    model = LastFlow(torchvision.models.optical_flow.raft_small()).eval()
    images = list(torch.rand(2, 1, 3, 136, 160))
    expected = model(*images)
    if is_accelerated:
        tp.accelerate(model)
    else:
        model.model.corr_block = CorrBlock(radius=3)

    example = list(torch.rand(2, 1, 3, 128, 144))
    exported = to_onnx(model, example, dynamo=dynamo, kernels=is_accelerated, varying=[(2, 3)] * 2)
    assert_agree(run_onnx(exported, images), [expected])
    kinds = [node.op_type for node in exported.graph.node]
    if is_accelerated:
        assert kinds.count("pyramid_lookup") == 2
    else:
        assert kinds.count("MatMul") == 4  # one for each level, however many updates there are
