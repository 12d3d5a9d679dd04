"""Perception operators for PyTorch, tuned for every x86 tier and for CUDA."""

from torch_percept import _flops, _signals, nn  # noqa: F401 (they register with torch)
from torch_percept import onnx as onnx
from torch_percept import tvm as tvm
from torch_percept._accelerate import accelerate
from torch_percept._contour import (
    Contours,
    gpb,
    half_disc_gradients,
    intervening_contour,
    kmeans,
    ncut_eigenvectors,
    oriented_nms,
    parabola_smooth,
    skeletonize,
)
from torch_percept._cost_volume import (
    concat_cost_volume,
    correlation,
    groupwise_cost_volume,
    sample_cost_volume,
)
from torch_percept._export import hooks as _hooks  # noqa: F401
from torch_percept._freeze import FreezeError, Frozen, freeze
from torch_percept._lidar import (
    box_iou_3d,
    box_iou_bev,
    decode_centers,
    merge_sweeps,
    nms_bev,
    nms_circle,
    pillar_features,
    point_cells,
    points_in_boxes,
    reduce_voxels,
    scatter_pillars,
    voxelize,
)
from torch_percept._loader import BUILD as _BUILD
from torch_percept._lookup import lookup_correlation
from torch_percept._norm import batch_norm_act, group_norm_act
from torch_percept._pyramid import FlowPyramid, StereoPyramid
from torch_percept._rig import disparity_to_depth, disparity_to_points
from torch_percept._runtime import (
    Info,
    cpu_capability,
    cuda_available,
    info,
    supported_cpu_capabilities,
    use_cpu_capability,
)
from torch_percept._sampling import convex_upsample, deformable_attention, lookup_volume
from torch_percept._stereo import semi_global, stereo_match, stereo_view
from torch_percept._survey import (
    DisparityRange,
    Rectification,
    check_rectification,
    find_disparity_range,
)
from torch_percept._warp import sample_patches, splat, warp

__version__: str = _BUILD.version

# Without onnx and tvm, which would hide the packages of those names from `import *`.
__all__ = [
    "Contours",
    "DisparityRange",
    "FlowPyramid",
    "FreezeError",
    "Frozen",
    "Info",
    "Rectification",
    "StereoPyramid",
    "accelerate",
    "batch_norm_act",
    "box_iou_3d",
    "box_iou_bev",
    "check_rectification",
    "concat_cost_volume",
    "convex_upsample",
    "correlation",
    "cpu_capability",
    "cuda_available",
    "decode_centers",
    "deformable_attention",
    "disparity_to_depth",
    "disparity_to_points",
    "find_disparity_range",
    "freeze",
    "gpb",
    "group_norm_act",
    "groupwise_cost_volume",
    "half_disc_gradients",
    "info",
    "intervening_contour",
    "kmeans",
    "lookup_correlation",
    "lookup_volume",
    "merge_sweeps",
    "ncut_eigenvectors",
    "nms_bev",
    "nms_circle",
    "nn",
    "oriented_nms",
    "parabola_smooth",
    "pillar_features",
    "point_cells",
    "points_in_boxes",
    "reduce_voxels",
    "sample_cost_volume",
    "sample_patches",
    "scatter_pillars",
    "semi_global",
    "skeletonize",
    "splat",
    "stereo_match",
    "stereo_view",
    "supported_cpu_capabilities",
    "use_cpu_capability",
    "voxelize",
    "warp",
]
