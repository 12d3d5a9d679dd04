"""The lidar stages' cases."""

from bench.lidar.stages import CASES

__all__ = ["CASES"]
