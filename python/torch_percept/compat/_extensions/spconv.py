"""Stands in for `spconv` and `spconv.pytorch`, whose sparse layers are all missing."""

__all__: list[str] = []
__version__ = "2.3.8"  # whose voxel generators we follow

# mmdetection3d prefers spconv to mmcv's sparse layers, which may be built, if it can import this.
ABSENT = ("SparseConv4d",)
