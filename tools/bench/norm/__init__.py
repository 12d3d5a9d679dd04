"""Batch norm's cases."""

from bench.norm.batch_norm import CASES

__all__ = ["CASES"]
