"""OpenCV's StereoSGBM."""

from typing import Any

import cv2
from torch import Tensor


def matcher(depth: int, mode: str, channels: int) -> Any:
    """With the settings of OpenCV's own sample."""
    block = 3
    return cv2.StereoSGBM.create(
        numDisparities=depth,
        blockSize=block,
        P1=8 * channels * block**2,
        P2=32 * channels * block**2,
        disp12MaxDiff=1,
        preFilterCap=63,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=2,
        mode=getattr(cv2, f"STEREO_SGBM_MODE_{mode}"),
    )


def as_array(image: Tensor) -> Any:
    return image[0].permute(1, 2, 0).contiguous().cpu().numpy()
