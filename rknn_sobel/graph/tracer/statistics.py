"""Weighted means, covariances, reductions that skip NaN, and comparisons within a tolerance."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rknn_sobel.graph.ir import FLOAT32, FLOAT64, INT32
from rknn_sobel.graph.tracer import numbers, shapes
from rknn_sobel.graph.tracer.array import FUNCTIONS, Array, as_array, call
from rknn_sobel.graph.tracer.functions import numpy


@numpy("average")
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Array:
    x = as_array(a)
    if weights is None:
        return x.mean(axis, keepdims=keepdims)
    w = as_array(weights)
    dtype = np.result_type(x.dtype, w.dtype, *[FLOAT64] * (x.dtype.kind != "f"))
    if w.ndim != x.ndim:
        axes = shapes.axes_of(axis, x.ndim)
        w = call("expand_dims", w.transpose(np.argsort(axes).tolist()), [*set(range(x.ndim)) - set(axes)])
    total = (x.astype(dtype) * w.astype(dtype)).sum(axis, keepdims=keepdims)
    return total / w.sum(axis, dtype, keepdims=keepdims)


def _without_nan(name: str, stand_in: float, a: Any, *args: Any, **kwargs: Any) -> Array:
    x = as_array(a)
    return call(name, np.where(x == x, x, stand_in) if x.dtype.kind == "f" else x, *args, **kwargs)


def _nan_extreme(name: str, stand_in: float, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x, result = as_array(a), _without_nan(name, stand_in, a, axis, keepdims=keepdims)
    return np.where((x == x).any(axis, keepdims=keepdims), result, np.nan) if x.dtype.kind == "f" else result


def _divided(total: Array, count: Array) -> Array:
    wide = np.promote_types(total.dtype, FLOAT32)
    return (total.astype(wide) / count.astype(wide)).astype(total.dtype)


@numpy("nanmean")
def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    x = as_array(a)
    if x.dtype.kind != "f":
        return x.mean(axis, keepdims=keepdims)
    return _divided(call("nansum", x, axis, keepdims=keepdims), (x == x).sum(axis, INT32, keepdims=keepdims))


@numpy("nanvar")
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    x = as_array(a)
    if x.dtype.kind != "f":
        return x.var(axis, ddof=ddof, keepdims=keepdims)
    deviations = call("where", x == x, x - nanmean(x, axis, keepdims=True), 0)
    count = (x == x).sum(axis, INT32, keepdims=keepdims) - ddof
    return np.where(count > 0, _divided((deviations**2).sum(axis, keepdims=keepdims), count), np.nan)


@numpy("nanmedian")
def nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x = as_array(a)
    if x.dtype.kind != "f":
        return call("median", x, axis, keepdims=keepdims)
    axes = shapes.axes_of(axis, x.ndim)
    rows = call("moveaxis", x, axes, list(range(-len(axes), 0)))
    rows = rows.reshape(*rows.shape[: -len(axes)], -1)
    count, ranked = (rows == rows).sum(-1, INT32, keepdims=True), call("sort", rows)
    low, high = (call("take_along_axis", ranked, rank // 2, -1)[..., 0] for rank in (count - 1, count))
    middle = _divided(low.astype(np.promote_types(x.dtype, FLOAT32)) + high, as_array(2)).astype(x.dtype)
    return call("expand_dims", middle, axes) if keepdims else middle


@numpy("cov")
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    given = [as_array(item).astype(FLOAT64) for item in (m, y) if item is not None]
    x = call("vstack", [item if rowvar else item.T for item in given])
    x = x - x.mean(1, keepdims=True)
    result = x @ x.T / (x.shape[1] - (int(not bias) if ddof is None else ddof))
    return result[0, 0] if x.node.shape[0] == shapes.ONE else result


@numpy("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = (value if numbers.is_weak(value) else as_array(value) for value in (a, b))
    y = y * 1.0
    is_close = (abs(x - y) <= atol + rtol * abs(y)) & (as_array(abs(y)) < np.inf) | (x == y)
    return is_close | (as_array(x != x) & (y != y)) if equal_nan else is_close


FUNCTIONS.update(
    {f"nan{name}": functools.partial(_without_nan, name, 0) for name in ("sum", "cumsum")},
    nanprod=functools.partial(_without_nan, "prod", 1),
    nanargmin=functools.partial(_without_nan, "argmin", np.inf),
    nanargmax=functools.partial(_without_nan, "argmax", -np.inf),
    nanmin=functools.partial(_nan_extreme, "min", np.inf),
    nanmax=functools.partial(_nan_extreme, "max", -np.inf),
    nanstd=lambda a, axis=None, **how: np.sqrt(call("nanvar", a, axis, **how)),
    allclose=lambda *args, **kwargs: call("isclose", *args, **kwargs).all(),
)
