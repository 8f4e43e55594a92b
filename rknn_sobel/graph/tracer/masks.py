"""What may be done with ``x[mask]`` although its length depends on the data: reduce it, or index with it.

Each is done on the whole array, with the elements that the mask leaves out made harmless.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rknn_sobel.graph.ir import BOOL, INT32
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.tensors import is_same
from rknn_sobel.graph.tracer import shapes
from rknn_sobel.graph.tracer.array import FUNCTIONS, OVERRIDES, Array, Masked, as_array, as_node, call

_REDUCTIONS = ("sum", "prod", "min", "amin", "max", "amax", "any", "all", "mean", "var", "std")


def _trailing(x: Masked) -> int:
    """How many axes follow the one that the mask made."""
    return len(x.whole.shape) - len(x.mask.shape)


def _spread(x: Masked) -> Array:
    return Array(x.mask, is_scalar=False)[(..., *[None] * _trailing(x))]


def _whole(value: Any, first: Masked, trailing: int) -> Any:
    """An operand that lines up with ``first``, followed by so many axes."""
    if not isinstance(value, Masked):
        fits = len(as_node(value).shape) <= trailing
    else:
        fits = is_same(value.mask, first.mask) and _trailing(value) == trailing
    if not fits:
        raise first.refusal
    return Array(value.whole) if isinstance(value, Masked) else value


def _dropping(places: Masked) -> Array:
    """Indices that are out of range wherever the mask is not set."""
    whole = Array(places.whole)
    if whole.dtype.kind not in "iu":
        raise places.refusal
    return call("where", _spread(places), whole.astype(INT32 if whole.dtype <= INT32 else np.int64), -(2**31))


# Reductions over some of the elements


def _neutral(name: str, dtype: np.dtype) -> Any:
    if name in ("min", "amin", "max", "amax"):
        limits = Range.of_dtype(dtype)
        return dtype.type(limits.high if name.endswith("min") else limits.low)
    return dtype.type(name in ("prod", "all"))


def _reduce_where(
    name: str, a: Any, axis: Any = None, *args: Any, where: Any = True, initial: Any = None, **kwargs: Any
) -> Any:
    x = as_array(a)
    if name in ("mean", "var", "std"):
        return _moment(name, x, call("broadcast_to", where, x.shape), axis, *args, **kwargs)
    chosen = x if where is True else call("where", where, x, _neutral(name, x.dtype))
    result = call(name, chosen, axis, *args, **kwargs)
    if initial is None:
        return result
    combine = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}[
        name.removeprefix("a")
    ]
    return combine(result, Array(as_node(initial, result.dtype)))


def _moment(
    name: str, x: Array, chosen: Array, axis: Any, dtype: Any = None, *, keepdims: bool = False, ddof: Any = 0
) -> Any:
    dtype = np.dtype(dtype or (x.dtype if x.dtype.kind == "f" else np.float64))
    wide = np.promote_types(dtype, np.float32)
    count = chosen.sum(axis, INT32, keepdims=True).astype(wide)
    result = _reduce_where("sum", x, axis, wide, where=chosen, keepdims=True) / count
    if name != "mean":
        squares = _reduce_where("sum", (x - result) ** 2, axis, where=chosen, keepdims=True)
        result = squares / np.maximum(count - ddof, 0)
    result = (np.sqrt(result) if name == "std" else result).astype(dtype)
    return result if keepdims else result.squeeze(tuple(shapes.axes_of(axis, x.ndim))).copy()[()]


def _reduce(name: str, x: Masked, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
    whole, merged = Array(x.whole), len(x.mask.shape)
    given = shapes.axes_of(axis, _trailing(x) + 1)
    axes = tuple(merged - 1 + at for at in given if at)
    if 0 not in given:
        return Masked(call(name, whole, axes, *args, **kwargs).node, x.mask, x.refusal)
    if kwargs.get("keepdims") and merged > 1:
        raise x.refusal
    return _reduce_where(name, whole, (*range(merged), *axes), *args, where=_spread(x), **kwargs)


# Indexing


def _unmasked_key(key: Any, rank: int) -> tuple[Masked, list[Any], int]:
    """The first masked index, the key for whole arrays, and how many axes follow the mask's in ``x[key]``."""
    items = list(key) if isinstance(key, tuple) else [key]
    first = next(item for item in items if isinstance(item, Masked))
    count = next((at for at, item in enumerate(items) if isinstance(item, slice) or item is ...), len(items))
    if not all(isinstance(item, slice) or item is ... for item in items[count:]) or any(
        i is None for i in items
    ):
        raise first.refusal
    places = [_whole(item, first, _trailing(first)) for item in items[:count]]
    places = [
        _dropping(first) if item is first else place for item, place in zip(items, places, strict=False)
    ]
    return first, [*places, *items[count:]], _trailing(first) + rank - count


def _read(x: Array, key: Any) -> Masked:
    if isinstance(x, Masked):
        return _read_masked(x, key)
    first, items, _ = _unmasked_key(key, x.ndim)
    return Masked(x[tuple(items)].node, first.mask, first.refusal)


def _read_masked(x: Masked, key: Any) -> Masked:
    """A further mask, or a key that leaves the first axis alone, as in ``points[inside][:, 0]``."""
    if isinstance(key, Masked) and key.dtype == BOOL:
        return Masked(x.whole, (_whole(key, x, 0) & Array(x.mask)).node, x.refusal)
    first, *rest = key if isinstance(key, tuple) and key else (key,)
    is_plain = all(item is None or isinstance(item, int | slice) for item in rest)
    is_spared = first is ... and sum(item is not None for item in rest) <= _trailing(x)
    if not is_plain or not (is_spared or (isinstance(first, slice) and first == slice(None))):
        raise x.refusal
    lead = [first] if first is ... else [first] * len(x.mask.shape)
    view = Masked(Array(x.whole)[(*lead, *rest)].node, x.mask, x.refusal)
    x.is_shared = view.is_shared = True
    return view


def _write(change: Callable[..., None], x: Any, key: Any, value: Any) -> None:
    if not _has_masked([key]):
        raise value.refusal
    first, items, trailing = _unmasked_key(key, x.ndim)
    change(x, tuple(items), _whole(value, first, trailing))


# Counting


def _bincount(x: Masked, weights: Any = None, minlength: Any = 0) -> Any:
    weights = None if weights is None else call("ravel", _whole(weights, x, 0))
    return call("bincount", _dropping(x).ravel() if not _trailing(x) else x.node, weights, minlength)


def _histogram(a: Masked, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    if range is None and np.ndim(bins) == 0:
        raise a.refusal
    amounts = _whole(np.int64(1) if weights is None else weights, a, _trailing(a))
    amounts = call("where", _spread(a), amounts, as_array(amounts).dtype.type(0))
    return call("histogram", Array(a.whole), bins, range, density, amounts)


def _has_masked(values: Sequence[Any]) -> bool:
    return any(isinstance(x, Masked) or (isinstance(x, tuple) and _has_masked(x)) for x in values)


def _override(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name.endswith(".at") and name in FUNCTIONS and _has_masked(args[1:]):
        return _write(functools.partial(call, name), *args)
    if args and isinstance(args[0], Masked):
        if name in _REDUCTIONS and not kwargs.keys() & {"where", "out"}:
            return _reduce(name, *args, **kwargs)
        if name in ("bincount", "histogram"):
            return (_bincount if name == "bincount" else _histogram)(*args, **kwargs)
    if name in _REDUCTIONS and kwargs.keys() & {"where", "initial"} and "out" not in kwargs:
        return _reduce_where(name, *args, **kwargs)
    return NotImplemented


OVERRIDES.append(_override)
Masked.read, Masked.write = staticmethod(_read), staticmethod(functools.partial(_write, Array.__setitem__))
