"""Every operator and drop-in that can be exported, with sizes on both sides of its thresholds."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import torch

import torch_percept as tp
from support.plain_cases import DEPLOYED, STANDARD
from torch_percept.compat import (
    cotracker,
    crestereo,
    dpvo,
    droid_slam,
    flownet2,
    foundation_stereo,
    igev,
    iou3d_nms_utils,
    mmcv,
    mmdet3d,
    raft,
    raft_stereo,
    roma,
    sample_cv_op,
    sea_raft,
    softsplat,
    spatial_correlation_sampler,
    spconv,
    torchvision,
    unimatch,
    vggt,
)


@dataclass
class Group:
    """Calls that share their inputs, and so one export."""

    name: str
    calls: Callable  # from the inputs to a dict of results, or of lists of them
    make: Callable  # the inputs, for one of `sizes`
    sizes: list[tuple[int, ...]]  # the small example, the large one, a larger size, and others
    has_standard_form: bool = True
    suits_relax: bool = True  # which refuses sizes that the data decide, and some open ones

    @property
    def is_of_drop_ins(self):
        return self.calls.__name__.endswith("drop_ins")

    def named(self, *inputs):
        for name, results in self.calls(*inputs).items():
            for result in [results] if isinstance(results, torch.Tensor) else results:
                yield name, result

    def __call__(self, *inputs):
        return [result for _, result in self.named(*inputs)]

    def inputs(self, size):
        return [x.clone() for x in self.make(*size)]  # an exporter takes views for aliases

    def varying(self):
        """Each input's dimensions that follow the sizes."""
        shapes = [[x.shape for x in self.make(*size)] for size in self.sizes]
        return [
            [dim for dim, sizes in enumerate(zip(*own, strict=True)) if len(set(sizes)) > 1]
            for own in zip(*shapes, strict=True)
        ]


def maps(batch, height, width, channels=16):
    features = torch.randn(2, batch, channels, height, width)
    return [*features, 3 * torch.randn(batch, 2, height, width)]


def unlike_maps(batch, height, width, *other_size):
    f1, _, flow = maps(batch, height, width, 4)
    return [f1, torch.randn(batch, 4, *other_size), flow]


def pyramids(f1, f2, flow):
    return {
        "flow": tp.FlowPyramid(f1, f2, 4, 1)(flow),
        "stereo": tp.StereoPyramid(f1, f2, 4, 1)(flow),
    }


def maps_and_volume(batch, height, width, *other_size):
    volume = torch.randn(batch, 2, other_size[1], height, width)
    return [*unlike_maps(batch, height, width, *other_size), volume]


def lookups(f1, f2, flow, volume):
    return {
        "sample_cost_volume": tp.sample_cost_volume(f1, f2, flow, 1),
        "lookup_correlation": tp.lookup_correlation(f1, [f2], flow, (0, 1), padding="border"),
        "lookup_volume": tp.lookup_volume([volume], flow[:, :1], 1),
        "warp": tp.warp(f2, flow, padding="border"),
        "sample_patches": tp.sample_patches(f2, flow[:, :, 0].transpose(1, 2), 1),
    }


def shifts(f1, f2, flow):
    ones = torch.ones(16)
    return {
        "correlation": tp.correlation(f1, f2, patch_size=(2, 5), dilation_patch=2),
        "with a kernel": tp.correlation(f1, f2, 3, (1, 2), stride=2, padding=1),
        "groupwise_cost_volume": tp.groupwise_cost_volume(f1, f2, 6, 4),
        "concat_cost_volume": tp.concat_cost_volume(f1, f2, 6),
        "convex_upsample": tp.convex_upsample(flow, torch.cat([f1, f2, flow, flow], 1)),
        "splat": tp.splat(f1, flow, f2[:, :1]),
        "batch_norm_act": tp.batch_norm_act(f1, ones, ones, residual=f2),
        "group_norm_act": tp.group_norm_act(f1, 2, residual=f2),
        "as in training": torch.ops.percept._group_norm_act(
            f1, torch.ops.percept._group_moments(f1, 2), None, None, 1e-5, "relu", 0.0, None, "none"
        ),
    }


def levels_and_queries(batch, queries, *sides):
    levels = [torch.randn(batch, 6, *sides[i : i + 2]) for i in (0, 2)]
    points = torch.randn(batch, queries, 2, 2, 3, 3)
    return [*levels, torch.tensor(sides).view(2, 2), 0.5 + 0.3 * points[..., :2], points[..., 2]]


def attention(fine, coarse, sizes, locations, weights):
    value = torch.cat([fine.flatten(2), coarse.flatten(2)], 2).transpose(1, 2)
    value = torch.stack([value[:, :, :3], value[:, :, 3:]], 2)
    listed = [(x.shape[2], x.shape[3]) for x in (fine, coarse)]
    flat = locations.flatten(3, 4), weights.flatten(3)
    return {
        "deformable_attention": tp.deformable_attention(value, listed, locations, weights),
        "with a tensor": tp.deformable_attention(value, sizes, *flat, points=(1, 5), softmax=True),
    }


def flow_drop_ins(f1, f2, flow):
    settings = SimpleNamespace(corr_levels=1, corr_radius=1)
    last = [x.permute(0, 2, 3, 1) for x in (f1, f2, flow)]
    block = torchvision.CorrBlock(num_levels=1, radius=1)
    block.build_pyramid(f1, f2)
    sampler = spatial_correlation_sampler.SpatialCorrelationSampler(patch_size=(1, 3))
    return {
        "spatial_correlation_sampler": sampler(f1, f2),
        "mmcv": mmcv.Correlation(max_displacement=1)(f1, f2),
        "flownet2": [
            flownet2.Correlation(0, 1, 1, 2, 1)(f1, f2),
            flownet2.Resample2d(bilinear=False)(f2, flow),
            flownet2.ChannelNorm()(f1),
        ],
        "sample_cv_op": sample_cv_op.sample_cv(f1, f2, flow, 1, 1),
        "raft": [
            raft.CorrBlock(f1, f2, 3, 1)(flow),
            raft.AlternateCorrBlock(f1, f2, 1, 1)(flow),
            *raft.AltCudaCorr.apply(*last[:2], last[2][:, None], 1),
        ],
        "torchvision": block.index_pyramid(flow),
        "sea_raft": sea_raft.CorrBlock(f1, f2, settings)(flow, torch.ones_like(flow[:, :1])),
        "softsplat": softsplat.softsplat(f1, flow, f2[:, :1], "soft"),
        "unimatch": [
            unimatch.local_correlation_with_flow(f1, f2, flow, 1),
            *unimatch.local_correlation_softmax(f1, f2, 1),
            *unimatch.global_correlation_softmax(f1, f2, True),
        ],
    }


def stereo_drop_ins(f1, f2, flow):
    volume = igev.build_gwc_volume(f1, f2, 4, 2)
    disparity, columns = flow[:, :1], flow[:, 1, :, :, None]
    search = torch.arange(-1.0, 2)
    cameras = (torch.eye(3) + 0.1 * f1[:, :3, 0, :3], torch.eye(4) + 0.01 * f2[:, :4, 0, :4])
    cosines = foundation_stereo.Combined_Geo_Encoding_Volume(f1, f2, volume, 1, search)
    return {
        "raft_stereo": [
            raft_stereo.CorrBlock1D(f1, f2, 4, 1)(flow),
            raft_stereo.CorrBlockFast1D(f1, f2, 1, 1)(flow),
            raft_stereo.PytorchAlternateCorrBlock1D(f1, f2, 1, 1)(flow),
            raft_stereo.CorrSampler.apply(f1.permute(0, 2, 3, 1), flow, 1),
        ],
        "igev": [
            igev.build_concat_volume(f1, f2, 3),
            igev.Combined_Geo_Encoding_Volume(f1, f2, volume, 2, 1)(disparity, columns),
            igev.context_upsample(disparity, f1[:, :9].repeat(1, 1, 2, 2)),
        ],
        "foundation_stereo": [
            foundation_stereo.build_gwc_volume(f1, f2, 2, 2),
            cosines(disparity, columns),
        ],
        "crestereo": [
            crestereo.AGCL(f1, f2)(flow, None, iter_mode=True),
            crestereo.AGCL(f1, f2, lambda a, b: (b, a))(flow, f1[:, :9].repeat(1, 2, 1, 1)),
        ],
        "unimatch": [
            *unimatch.local_correlation_softmax_stereo(f1, f2, 1),
            *unimatch.global_correlation_softmax_stereo(f1, f2),
            unimatch.correlation_softmax_depth(f1, f2, *cameras, 1 + flow.abs(), False, True)[0],
        ],
    }


def videos(batch, frames, tracks, *size):
    points = 3 * torch.randn(batch, frames, tracks, 2)
    return [torch.randn(batch, frames, 4, *size), torch.randn(batch, frames, tracks, 4), points]


def tracking_drop_ins(video, targets, points):
    block = cotracker.CorrBlock(video, 3, 1)
    block.corr(targets)
    support = dpvo.patchify(video[:, 0], points[:, 0], 1).permute(0, 1, 3, 4, 2)
    return {
        "cotracker": [
            block.sample(points),
            cotracker.EfficientCorrBlock(video, 1, 1).sample(points, targets),
            cotracker.bilinear_sampler(video[:, 0], points),
            cotracker.correlation_volume(video, points, support),
        ],
        "vggt": vggt.CorrBlock(video, 1, 1).corr_sample(targets, points),
    }


def graphs(batch, frames, edges, *size):
    motion = 3 * torch.randn(batch, edges, *size, 2)
    return [torch.randn(batch, frames, 4, *size), motion, *torch.randint(frames, (2, edges))]


def slam_drop_ins(video, motion, first, second):
    patches = motion[:, :, :3, :3].permute(0, 1, 4, 2, 3)
    pairs = (video.index_select(1, index) for index in (first, second))
    return {
        "dpvo": dpvo.corr(video[..., :3, :3], video, patches, first, second),
        "droid_slam": [
            droid_slam.CorrBlock(*pairs, 1, 1)(motion),
            droid_slam.AltCorrBlock(video, 3, 1)(motion, first, second),
            droid_slam.upsample_disp(video[:, :, 0], video.repeat(1, 1, 144, 1, 1)),
        ],
    }


def matching_drop_ins(f1, f2, flow):
    return {"roma": [roma.local_correlation(f1, f2, 1, warp) for warp in (flow / 8, None)]}


def pillars(count, *canvas):
    return [torch.rand(count, 3), torch.randint(-1, 6, (count, 4)), torch.rand(canvas)]


def canvas(features, coords, like):
    return {"scatter_pillars": tp.scatter_pillars(features, coords, like.shape[0], like.shape[1:])}


def scene(boxes, points):
    solids = torch.rand(boxes, 7) * torch.tensor([9.0, 9, 1, 2, 2, 2, 3])
    return [solids, torch.rand(boxes), torch.rand(points, 4) * torch.tensor([9.0, 9, 1, 1])]


_GRID = [1.0, 1.0, 1.0], [0.0, 0.0, 0.0, 8.0, 8.0, 1.0]
_SPCONV, _MMCV = spconv.PointToVoxel(*_GRID, 4, 20, 2), mmcv.Voxelization(*_GRID, 2, 20)


def lidar_drop_ins(solids, scores, points):
    """They keep 10 boxes before a suppression and 5 after it, and 20 voxels of 2 points."""
    flat = torch.cat([solids[:, :2], solids[:, 3:5], solids[:, 6:]], 1)
    corners = torch.cat([flat[:, :2], flat[:, :2] + flat[:, 2:4], flat[:, 4:]], 1)
    return {
        "iou3d_nms_utils": [
            iou3d_nms_utils.nms_gpu(solids, scores, 0.1, pre_maxsize=10)[0],
            iou3d_nms_utils.nms_normal_gpu(solids, scores, 0.1)[0],
            iou3d_nms_utils.boxes_iou_bev(solids, solids),
            iou3d_nms_utils.boxes_iou3d_gpu(solids, solids),
            iou3d_nms_utils.paired_boxes_iou3d_gpu(solids, solids),
        ],
        "mmdet3d": [
            mmdet3d.nms_bev(corners, scores, 0.1, 10, 5),
            mmdet3d.nms_normal_bev(corners, scores, 0.1),
        ],
        "mmcv": [
            *_MMCV(points),
            *_MMCV(points.double()),
            mmcv.voxelization(points, *_GRID, -1),
            *mmcv.dynamic_scatter(points, tp.point_cells(points, *_GRID)),
            *tp.voxelize([points, solids[:, :4]], *_GRID, 2, 20),
            mmcv.box_iou_rotated(flat, flat, "iof"),
            mmcv.box_iou_rotated(flat, flat, aligned=True),
            *mmcv.nms(corners[:, :4], scores, 0.1, score_threshold=0.2, max_num=5),
            *mmcv.nms_rotated(flat, scores, 0.1),
            mmcv.nms3d(solids, scores, 0.1),
            mmcv.nms3d_normal(solids, scores, 0.1),
            mmcv.boxes_iou3d(solids, solids),
            mmcv.points_in_boxes_part(points[None, :, :3], solids[None]),
            mmcv.points_in_boxes_all(points[None, :, :3], solids[None]),
        ],
        "spconv": _SPCONV(points, empty_mean=True),
    }


def _plain(case):
    name, sizes = case.function.__name__, [(2,), (23,), (31,), (1,)]
    has = {"has_standard_form": case in STANDARD, "suits_relax": not case.synchronises}
    return Group(name, lambda *x: {name: case(*x)}, case.make, sizes, **has)


# The fourth level is empty under 8 pixels, and one pixel wide under 16.
_LEVELS = [(2, 7, 7), (2, 16, 24), (3, 32, 48), (1, 7, 48), (2, 9, 14), (2, 17, 3), (1, 1, 1)]
_IMAGES = [(1, 3, 4), (3, 10, 17), (4, 11, 20), (2, 5, 12), (2, 3, 7)]
_UNLIKE = [(1, 3, 4, 3, 4), (3, 6, 5, 30, 41), (4, 7, 9, 31, 43), (2, 9, 8, 9, 8), (2, 1, 1, 1, 5)]
_VIDEOS = [(1, 2, 3, 7, 7), (2, 3, 5, 12, 17), (3, 4, 6, 13, 20), (2, 1, 1, 5, 9), (3, 2, 4, 9, 3)]
_GRAPHS = [(1, 2, 3, 3, 4), (2, 4, 5, 9, 10), (3, 5, 6, 10, 13), (3, 1, 1, 4, 9)]
_QUERIES = [(1, 3, 4, 5, 2, 3), (2, 9, 10, 7, 5, 4), (3, 20, 11, 13, 6, 7), (2, 1, 3, 8, 1, 1)]
_CANVASES = [(9, 1, 3, 4), (40, 2, 6, 3), (1100, 5, 7, 4), (33, 2, 1, 1), (0, 2, 3, 4)]
_SCENES = [(4, 9), (40, 300), (50, 400), (8, 1), (2, 30)]

GROUPS = [
    Group("pyramids", pyramids, maps, _LEVELS),
    Group("lookups", lookups, maps_and_volume, [*_UNLIKE, (2, 3, 4, 0, 5), (2, 3, 4, 5, 0)]),
    Group("shifts", shifts, maps, [*_IMAGES, (2, 1, 1)]),
    Group("attention", attention, levels_and_queries, _QUERIES),
    Group("flow", flow_drop_ins, maps, _IMAGES),
    Group("stereo", stereo_drop_ins, maps, _IMAGES, suits_relax=False),
    Group("tracking", tracking_drop_ins, videos, _VIDEOS),
    Group("slam", slam_drop_ins, graphs, _GRAPHS),
    Group("matching", matching_drop_ins, unlike_maps, _UNLIKE, suits_relax=False),
    Group("canvas", canvas, pillars, _CANVASES),
    Group("lidar", lidar_drop_ins, scene, _SCENES, has_standard_form=False, suits_relax=False),
    *map(_plain, DEPLOYED),
]
