"""A camera's RGB frame as a detector's input: resized to fit a square, and centred on grey."""

import numpy as np

import rknn_sobel as rs


@rs.op("Letterbox", inputs={"x": "uint8[H,W,3]"}, outputs={"y": "uint8[size,size,3]"})
def letterbox(x: np.ndarray, *, size: int = 640) -> np.ndarray:
    scale = min(size / x.shape[0], size / x.shape[1])
    height, width = round(x.shape[0] * scale), round(x.shape[1] * scale)
    above, below, down = taps(x.shape[0], height)
    before, after, across = taps(x.shape[1], width)

    # Bilinear, with weights in 256ths. No sum exceeds 16 bits.
    down, across = down[:, None, None], across[:, None]
    rows = ((x[above] * (256 - down) + x[below] * down + 128) >> 8).astype(np.uint8)
    resized = (rows[:, before] * (256 - across) + rows[:, after] * across + 128) >> 8

    top, left = (size - height) // 2, (size - width) // 2
    y = np.full((size, size, 3), 114, np.uint8)
    y[top : top + height, left : left + width] = resized.astype(np.uint8)
    return y


def taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two old pixels round each new pixel's centre, and the share of the second."""
    centres = (np.arange(new, dtype=np.float32) + 0.5) * (old / new) - 0.5
    fixed = (np.clip(centres, 0, old - 1) * 256 + 0.5).astype(np.int32)
    return fixed >> 8, np.minimum((fixed >> 8) + 1, old - 1), (fixed & 255).astype(np.uint16)
