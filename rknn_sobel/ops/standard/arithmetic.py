"""Element-wise operators that take more than one NumPy call."""

import numpy as np


def clip(x: np.ndarray, low: np.ndarray | None = None, high: np.ndarray | None = None) -> np.ndarray:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def div(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Integers are divided toward zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def mod(a: np.ndarray, b: np.ndarray, *, fmod: int = 0) -> np.ndarray:
    return np.fmod(a, b) if fmod else np.mod(a, b)


def pow(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.dtype.kind == "f":
        return np.power(x, y.astype(x.dtype))
    power = np.power(x.astype(np.float64), y.astype(np.float64))
    return np.trunc(power * (1 + 2.0**-40)).astype(x.dtype)  # 3 ** 2 may come out just below 9


def bit_shift(x: np.ndarray, y: np.ndarray, *, direction: str) -> np.ndarray:
    return x << y if direction == "LEFT" else x >> y


def erf(x: np.ndarray) -> np.ndarray:
    """Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7."""
    t = 1 / (1 + 0.3275911 * np.abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    return np.sign(x) * (1 - series * np.exp(-x * x))


def is_inf(x: np.ndarray, *, detect_negative: int = 1, detect_positive: int = 1) -> np.ndarray:
    return np.isinf(x) & np.where(x > 0, bool(detect_positive), bool(detect_negative))


def quantize_linear(
    x: np.ndarray,
    scale: np.ndarray,
    zero: np.ndarray | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    result_dtype: type[np.integer],
) -> np.ndarray:
    steps = np.rint(x.astype(np.float32) / _spread(scale, x, axis, block_size))
    steps = steps if zero is None else steps + _spread(zero, x, axis, block_size)
    return np.clip(steps, np.iinfo(result_dtype).min, np.iinfo(result_dtype).max).astype(result_dtype)


def dynamic_quantize_linear(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, high = np.minimum(x.min(), 0), np.maximum(x.max(), 0)
    scale = np.where(high == low, np.float32(1), (high - low) / 255)
    zero = np.rint(np.clip(-low / scale, 0, 255))
    return np.clip(np.rint(x / scale) + zero, 0, 255), scale, zero


def dequantize_linear(
    x: np.ndarray, scale: np.ndarray, zero: np.ndarray | None = None, *, axis: int = 1, block_size: int = 0
) -> np.ndarray:
    steps = x.astype(np.float32) - (0 if zero is None else _spread(zero, x, axis, block_size))
    return steps * _spread(scale, x, axis, block_size)


def _spread(parameter: np.ndarray, x: np.ndarray, axis: int, block_size: int) -> np.ndarray:
    """A scale or a zero point for the tensor, for each slice along ``axis``, or for each block there."""
    parameter = parameter.astype(np.float32)
    if block_size:
        return np.take(parameter, np.arange(x.shape[axis]) // block_size, axis)
    return parameter.reshape([-1 if at == axis % x.ndim else 1 for at in range(x.ndim)])
