import numpy as np

import rknn_sobel as rs


@rs.op("Affine", inputs={"x": "float32[N,1,H,W]"}, outputs={"y": "float32[N,1,H,W]"})
def affine(x, *, gain: float = 1.0, shift: int = 0, mode: str = "keep"):
    return {"keep": x, "negate": -x}[mode] * np.float32(gain) + np.float32(shift)
