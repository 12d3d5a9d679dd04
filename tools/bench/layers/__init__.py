"""The cases of the kernels that only `tp.freeze` calls."""

from bench.layers import thin_convolution

CASES = [*thin_convolution.CASES]
