"""The cost volumes' cases."""

from bench.cost_volume import cores, correlation, matching, pyramid, sampling, stereo

CASES = [*sampling.CASES, *correlation.CASES, *pyramid.CASES, *matching.CASES, *stereo.CASES]
CASES += cores.variants(CASES)
