"""The cases of the sampling operators."""

from bench.sampling import deformable, upsample, volume, warp

CASES = [*volume.CASES, *upsample.CASES, *warp.CASES, *deformable.CASES]
