"""What ``rknn-sobel bench`` times ../gaussian_blur.py against."""

from collections.abc import Callable

import cv2
import numpy as np

import rknn_sobel as rs


@rs.peer("OpenCV GaussianBlur")
def opencv(x: np.ndarray) -> Callable[[], np.ndarray]:
    y = np.empty_like(x)

    def call() -> np.ndarray:
        for image, result in zip(x, y, strict=True):
            cv2.GaussianBlur(image, (5, 5), 0, result)
        return y

    return call
