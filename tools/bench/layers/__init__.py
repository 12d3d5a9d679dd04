"""The cases of the kernels that only `tp.freeze` calls."""

from bench.layers import pointwise, resample, thin_convolution

CASES = [*pointwise.CASES, *resample.CASES, *thin_convolution.CASES]
