"""OpenCV's float Sobel chain, on preallocated buffers. It works in float32, so its bytes differ a little."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

import rknn_sobel as rs

Call = Callable[[], np.ndarray]

NOTHING: Any = (0, 0, 0, 0)  # Python has no convertTo, and adding this is the quickest way to float32


@rs.peer("OpenCV float chain")
def from_bytes(x: np.ndarray) -> Call:
    chain, floats = _chain(x, np.asarray), np.empty(x.shape[1:], np.float32)
    return _for_each(x, lambda image, edges: chain(cv2.add(image, NOTHING, floats, dtype=cv2.CV_32F), edges))


@rs.peer("OpenCV float chain on float32", against="plugin")
def from_floats(x: np.ndarray) -> Call:
    return _for_each(x, _chain(x, np.asarray))


@rs.peer("OpenCV float chain on UMat", against="opencl")
def on_umat(x: np.ndarray) -> Call:
    """From a host array to a host array."""
    umat: Any = cv2.UMat
    chain, floats = _chain(x, umat), umat(np.empty(x.shape[1:], np.float32))
    on_device = umat(np.empty(x.shape[1:3], np.uint8))

    def there_and_back(image: np.ndarray, edges: np.ndarray) -> None:
        chain(cv2.add(umat(image), NOTHING, floats, dtype=cv2.CV_32F), on_device)
        edges[...] = on_device.get()

    return _for_each(x, there_and_back)


def _chain(x: np.ndarray, place: Callable[[np.ndarray], Any]) -> Callable[[Any, Any], None]:
    """The chain from a float32 image to its edges. ``place`` puts its buffers where it is to run."""
    gray, slope = (place(np.empty(x.shape[1:3], np.float32)) for _ in range(2))
    across, down = (place(np.empty(x.shape[1:3], np.uint8)) for _ in range(2))

    def chain(image: Any, edges: Any) -> None:
        cv2.cvtColor(image, cv2.COLOR_RGB2GRAY, gray)
        cv2.convertScaleAbs(cv2.Sobel(gray, cv2.CV_32F, 1, 0, slope), across)
        cv2.convertScaleAbs(cv2.Sobel(gray, cv2.CV_32F, 0, 1, slope), down)
        cv2.add(across, down, edges)

    return chain


def _for_each(x: np.ndarray, chain: Callable[[np.ndarray, np.ndarray], None]) -> Call:
    y = np.empty(x.shape[:3], np.uint8)

    def call() -> np.ndarray:
        for image, edges in zip(x, y, strict=True):
            chain(image, edges)
        return y[:, 1:-1, 1:-1]

    return call
