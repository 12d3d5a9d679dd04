"""Stand-ins for other projects' compiled extensions, and the names that `install` gives them.

A stand-in offers the names in its `__all__`, and its `__version__` if it has one. Any other public
name can be imported too, and raises when it is used (`_missing`). Names that a project tries in
order to tell versions apart are listed in the stand-in's `ABSENT`, and cannot be imported.
"""

# Each name, and the module under `torch_percept.compat` that serves it; None if all is missing.
SERVED: dict[str, str | None] = {
    # Deformable attention
    "MultiScaleDeformableAttention": "_extensions.ms_deform_attn",
    "groundingdino._C": "_extensions.ms_deform_attn",
    # Flow and stereo
    "alt_cuda_corr": "_extensions.alt_cuda_corr",
    "corr_sampler": "_extensions.corr_sampler",
    "spatial_correlation_sampler": "spatial_correlation_sampler",
    "spatial_correlation_sampler.spatial_correlation_sampler": "spatial_correlation_sampler",
    "channelnorm_cuda": "_extensions.channelnorm_cuda",
    "correlation_cuda": "_extensions.correlation_cuda",
    "resample2d_cuda": "_extensions.resample2d_cuda",
    # OpenMMLab
    "mmcv._ext": "_extensions.mmcv_ext",
    # OpenPCDet
    "pcdet.ops.bev_pool.bev_pool_ext": None,
    "pcdet.ops.ingroup_inds.ingroup_inds_cuda": None,
    "pcdet.ops.iou3d_nms.iou3d_nms_cuda": "_extensions.iou3d_nms_cuda",
    "pcdet.ops.pointnet2.pointnet2_batch.pointnet2_batch_cuda": None,
    "pcdet.ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda": None,
    "pcdet.ops.roiaware_pool3d.roiaware_pool3d_cuda": "_extensions.roiaware_pool3d_cuda",
    "pcdet.ops.roipoint_pool3d.roipoint_pool3d_cuda": None,
    # spconv's voxel generators
    "cumm": None,
    "cumm.tensorview": "_extensions.tensorview",
    "spconv": "_extensions.spconv",
    "spconv.constants": None,
    "spconv.pytorch": "_extensions.spconv",
    "spconv.pytorch.conv": None,
    "spconv.pytorch.utils": "spconv",
    "spconv.utils": "_extensions.spconv_utils",
}
