"""gPb: its time by stage, and its accuracy."""

from bench.contour.speed import CASES

__all__ = ["CASES"]
