"""A 5×5 Gaussian blur of an 8-bit RGB image, equal to OpenCV's ``GaussianBlur(x, (5, 5), 0)``."""

import numpy as np

import rknn_sobel as rs


@rs.op("GaussianBlur", inputs={"x": "uint8[N,H,W,3]"}, outputs={"y": "uint8[N,H,W,3]"})
def gaussian_blur(x: np.ndarray) -> np.ndarray:
    padded = np.pad(x, ((0, 0), (2, 2), (2, 2), (0, 0)), mode="reflect").astype(np.int32)

    # The kernel is (1 4 6 4 1) / 16, down and then across. No sum exceeds 16 bits.
    _, height, width, _ = x.shape
    down = binomial(*(padded[:, at : at + height] for at in range(5)))
    across = binomial(*(down[:, :, at : at + width] for at in range(5)))
    return ((across + 128) >> 8).astype(np.uint8)


def binomial(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, e: np.ndarray) -> np.ndarray:
    return a + e + 4 * (b + d) + 6 * c
