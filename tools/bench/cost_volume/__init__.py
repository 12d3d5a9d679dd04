"""The cost volumes' cases."""

from bench.cost_volume import correlation, pyramid, sampling, stereo

CASES = [*sampling.CASES, *correlation.CASES, *pyramid.CASES, *stereo.CASES]
