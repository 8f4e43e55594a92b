"""Filters, windows, derivatives and polynomials along an axis."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rknn_sobel.graph import intervals
from rknn_sobel.graph.ir import FLOAT32, FLOAT64
from rknn_sobel.graph.tensors import Node, position
from rknn_sobel.graph.tracer import shapes, ufuncs
from rknn_sobel.graph.tracer.array import FUNCTIONS, Array, as_array, as_node, call
from rknn_sobel.graph.tracer.functions import numpy
from rknn_sobel.graph.tracer.state import Refusal, require
from rknn_sobel.spec import Dim


def _line(values: Any) -> Array:
    x = call("atleast_1d", values)
    if x.ndim != 1:
        raise ValueError("the array must have one dimension")
    return x


def _is_shorter(a: Array, b: Array) -> bool:
    """Where that is not known, the second is taken to be the filter."""
    return intervals.interval(a.node.shape[0] - b.node.shape[0])[1] < 0


@numpy("correlate")
def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    x, taps = _line(a), _line(v)
    if _is_shorter(x, taps):
        return correlate(taps, x, mode)[::-1].copy()
    length = taps.shape[0]
    if mode == "same":
        require(x.node.shape[0] - taps.node.shape[0], "the filter is longer than the signal")
    widths = {"valid": 0, "same": (length // 2, length - 1 - length // 2), "full": length - 1}[mode]
    return call("lib.stride_tricks.sliding_window_view", call("pad", x, widths), length) @ taps


@numpy("convolve")
def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    x, taps = _line(a), _line(v)
    return correlate(taps, x[::-1], mode) if _is_shorter(x, taps) else correlate(x, taps[::-1], mode)


def _derivative(x: Node, axis: int, step: Any, edge_order: int) -> Node:
    size, at = x.shape[axis], position(axis)
    require(size - 1 - edge_order, "the axis is too short for a gradient")

    def read(place: Dim | int) -> Array:
        return Array(shapes.remap(x, axis, size, Dim.of(place)))

    change = read(Dim.apply("clamp", at + 1, size)) - read(Dim.apply("clamp", at - 1, size))
    first = last = change / step
    if edge_order == 2:
        first = -1.5 / step * read(0) + 2.0 / step * read(1) + -0.5 / step * read(2)
        last = 0.5 / step * read(size - 3) + -2.0 / step * read(size - 2) + 1.5 / step * read(size - 1)
    inside = shapes.choose([at - 1], as_node(change / (2.0 * step), x.dtype), as_node(first, x.dtype))
    return shapes.choose([size - 2 - at], inside, as_node(last, x.dtype))


@numpy("gradient")
def gradient(f: Any, *steps: Any, axis: Any = None, edge_order: int = 1) -> Any:
    x = as_array(f)
    axes = shapes.axes_of(axis, x.ndim)
    if any(as_node(step).shape for step in steps):
        raise Refusal("np.gradient with coordinates in place of a spacing")
    if edge_order not in (1, 2) or x.dtype.kind == "b":
        raise ValueError("np.gradient takes numbers, and an edge_order of 1 or 2")
    dtype = x.dtype if x.dtype.kind == "f" else FLOAT64
    is_exact = x.dtype.kind != "f" and x.dtype.itemsize <= 2 and not steps  # halves of small integers
    source = as_node(x, FLOAT32 if is_exact else dtype)
    spacings = steps if len(steps) > 1 else (steps or (1.0,)) * len(axes)
    slopes = [_derivative(source, at, step, edge_order) for at, step in zip(axes, spacings, strict=True)]
    results = tuple(Array(as_node(slope, dtype)) for slope in slopes)
    return results if len(results) > 1 else results[0]


@numpy("trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Array:
    heights = call("moveaxis", y, axis, -1)
    if x is not None:
        dx = call("diff", x if as_array(x).ndim == 1 else call("moveaxis", x, axis, -1))
    return (dx * (heights[..., 1:] + heights[..., :-1]) / 2.0).sum(-1)


@numpy("polyval")
def polyval(p: Any, x: Any) -> Array:
    at, coefficients = as_array(x), _line(p)
    y = call("zeros_like", at)
    for place in range(len(coefficients)):
        y = y * at + coefficients[place]
    return y


@numpy("sinc")
def sinc(x: Any) -> Array:
    angle = np.pi * as_array(x)
    angle = np.where(angle != 0, angle, np.finfo(angle.dtype).eps)
    return np.sin(angle) / angle


@numpy("unwrap")
def unwrap(p: Any, *, axis: Any = -1, period: Any = 2 * np.pi) -> Array:
    x, half = call("moveaxis", p, axis, -1), period / 2
    if x.dtype.kind != "f":
        raise Refusal("np.unwrap of integers (cast them to float32)")
    jump = call("diff", x, prepend=x[..., :1])
    folded = (jump + half) % period - half
    folded = np.where((folded == -half) & (jump > 0), half, folded)
    correction = call("where", abs(jump) < half, 0, folded - jump)
    return call("moveaxis", x + correction.cumsum(-1), -1, axis).copy()


def _cosine_window(weights: tuple[float, ...], M: Any) -> Any:
    if M.fixable_names:  # NumPy's own table is cheaper, and exact
        M.need_value("a window")
    angle = np.pi * (2 * call("arange", M) + 1 - M) / ufuncs.limited("max", M - 1, 1)
    return sum((weight * np.cos(k * angle) for k, weight in enumerate(weights[1:], 1)), weights[0])


_WINDOWS = {"hanning": (0.5, 0.5), "hamming": (0.54, 0.46), "blackman": (0.42, 0.5, 0.08)}
FUNCTIONS.update({name: functools.partial(_cosine_window, weights) for name, weights in _WINDOWS.items()})
