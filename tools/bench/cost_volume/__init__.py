"""The cost volumes' cases."""

from bench.cost_volume import sampling

CASES = [*sampling.CASES]
