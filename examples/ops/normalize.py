"""An RGB image to a network's input: planar float32, ``(x - mean) / std``. The defaults are ImageNet's."""

import numpy as np

import rknn_sobel as rs


@rs.op("Normalize", inputs={"x": "uint8[N,H,W,3]"}, outputs={"y": "float32[N,3,H,W]"})
def normalize(
    x: np.ndarray,
    *,
    mean: tuple[float, ...] = (123.675, 116.28, 103.53),
    std: tuple[float, ...] = (58.395, 57.12, 57.375),
) -> np.ndarray:
    # 1 / std is worked out once, not at each pixel, and OpenCV's blobFromImage multiplies too.
    planes = [(x[..., c].astype(np.float32) - mean[c]) * (1 / std[c]) for c in range(3)]
    return np.stack(planes, axis=1)
