"""What ``rknn-sobel bench`` times ../normalize.py against."""

from collections.abc import Callable

import cv2
import numpy as np

import rknn_sobel as rs


@rs.peer("OpenCV blobFromImages")
def opencv(x: np.ndarray, *, mean: tuple[float, ...], std: tuple[float, ...]) -> Callable[[], np.ndarray]:
    params = cv2.dnn.Image2BlobParams(tuple(1 / spread for spread in std), mean=mean)
    images, blob = list(x), np.empty((len(x), 3, *x.shape[1:3]), np.float32)
    return lambda: cv2.dnn.blobFromImagesWithParams(images, blob, params)
