"""stereo_match beside OpenCV's StereoSGBM: time, memory and errors."""

from bench.stereo.speed import CASES

__all__ = ["CASES"]
