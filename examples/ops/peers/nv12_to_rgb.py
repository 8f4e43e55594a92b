"""What ``rknn-sobel bench`` times ../nv12_to_rgb.py against."""

from collections.abc import Callable

import cv2
import numpy as np

import rknn_sobel as rs


@rs.peer("OpenCV cvtColorTwoPlane")
def opencv(luma: np.ndarray, chroma: np.ndarray) -> Callable[[], np.ndarray]:
    rgb = np.empty((*luma.shape, 3), np.uint8)

    def call() -> np.ndarray:
        for frame, result in enumerate(rgb):
            cv2.cvtColorTwoPlane(luma[frame], chroma[frame], cv2.COLOR_YUV2RGB_NV12, result)
        return rgb

    return call
