"""The norms' cases."""

from bench.norm import batch_norm, group_norm

CASES = [*batch_norm.CASES, *group_norm.CASES]
