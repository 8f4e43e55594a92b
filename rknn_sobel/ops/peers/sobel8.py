"""OpenCV's 8-bit Sobel chain, on preallocated buffers."""

from collections.abc import Callable

import cv2
import numpy as np

import rknn_sobel as rs


@rs.peer("OpenCV 8-bit chain")
def integer_chain(x: np.ndarray) -> Callable[[], np.ndarray]:
    edges = np.empty(x.shape[:3], np.uint8)
    gray, across, down = (np.empty(x.shape[1:3], np.uint8) for _ in range(3))
    slope = np.empty(x.shape[1:3], np.int16)

    def call() -> np.ndarray:
        for image, result in zip(x, edges, strict=True):
            cv2.cvtColor(image, cv2.COLOR_RGB2GRAY, gray)
            cv2.convertScaleAbs(cv2.Sobel(gray, cv2.CV_16S, 1, 0, slope), across)
            cv2.convertScaleAbs(cv2.Sobel(gray, cv2.CV_16S, 0, 1, slope), down)
            cv2.add(across, down, result)
        return edges[:, 1:-1, 1:-1]

    return call
