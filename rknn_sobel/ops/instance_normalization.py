"""ONNX's InstanceNormalization: ``scale * (x - mean) / sqrt(variance + epsilon) + bias`` on each plane."""

import numpy as np

import rknn_sobel as rs


@rs.op(
    "InstanceNormalization",
    inputs={"x": "float32[N,C,*S]", "scale": "float32[C]", "bias": "float32[C]"},
    outputs={"y": "float32[N,C,*S]"},
    atol=1e-4,  # a backend adds a plane's elements in an order of its own
    rtol=1e-4,
    example=[(1, 3, 24, 24), (3,), (3,)],
)
def instance_normalization(
    x: np.ndarray, scale: np.ndarray, bias: np.ndarray, *, epsilon: float = 1e-5
) -> np.ndarray:
    plane = tuple(range(2, x.ndim))
    per_channel = (slice(None), *[None] * len(plane))

    deviation = x - x.mean(plane, keepdims=True)
    variance = (deviation * deviation).mean(plane, keepdims=True)
    gain = scale[per_channel] / np.sqrt(variance + epsilon)
    return deviation * gain + bias[per_channel]
