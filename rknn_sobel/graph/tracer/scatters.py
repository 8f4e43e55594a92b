"""The functions that write through indices: ``ufunc.at``, ``put`` and their kin."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rknn_sobel.graph.ir import BOOL
from rknn_sobel.graph.tensors import Node, position, positions
from rknn_sobel.graph.tracer import indexing, shapes, ufuncs
from rknn_sobel.graph.tracer.array import FUNCTIONS, Array, _key, as_array, as_node, call, operand
from rknn_sobel.graph.tracer.bounds import range_of
from rknn_sobel.graph.tracer.functions import flat_unless, methods, numpy
from rknn_sobel.graph.tracer.state import Refusal, agree
from rknn_sobel.spec import Dim

_UINT8 = np.dtype("uint8")
_OPERATIONS = {"add": "add", "subtract": "add", "multiply": "mul", "minimum": "min", "maximum": "max"}
# What each function is on booleans.
_LOGICAL = {
    **dict.fromkeys(("add", "maximum", "logical_or", "bitwise_or"), "max"),
    **dict.fromkeys(("multiply", "minimum", "logical_and", "bitwise_and"), "min"),
}


def _at(name: str, a: Any, indices: Any, b: Any) -> None:
    x, value = as_node(a), operand(b)
    if x.dtype == BOOL and name in _LOGICAL and (name.startswith("logical") or as_node(b).dtype == BOOL):
        start, marks = ufuncs.cast(x, _UINT8), ufuncs.cast(ufuncs.cast(value, BOOL), _UINT8)
        a[...] = Array(ufuncs.cast(indexing.update(start, _key(indices), marks, _LOGICAL[name]), BOOL))
        return
    if name not in _OPERATIONS or x.dtype == BOOL:
        raise Refusal(f"np.{name}.at of {x.dtype}")
    op = _OPERATIONS[name]
    if x.dtype.kind != "f" and ufuncs.result_type(x, value).kind == "f":
        raise Refusal(f"np.{name}.at of floats into {x.dtype} (cast them with astype first)")
    compares_integers = op in ("min", "max") and x.dtype.kind != "f"
    if compares_integers and isinstance(value, Node) and not range_of(value).fits(x.dtype):
        raise Refusal(f"np.{name}.at of {value.dtype} into {x.dtype} (cast them with astype first)")
    value = ufuncs.cast(value, x.dtype)
    value = ufuncs.apply("neg", value) if name == "subtract" else value
    a[...] = Array(indexing.update(x, _key(indices), value, op))


FUNCTIONS.update({f"{name}.at": functools.partial(_at, name) for name in {*_OPERATIONS, *_LOGICAL}})


@numpy("put")
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    flat, places = call("ravel", a).copy(), call("ravel", as_array(ind))
    values = call("ravel", Array(as_node(v, flat.dtype))).node
    if mode != "raise":
        places = places.astype(ufuncs.INT64)
        places = places % flat.size if mode == "wrap" else call("clip", places, 0, flat.size - 1)
    (count,), (given,) = places.node.shape, values.shape
    flat[places] = Array(values if given == count else shapes.view(values, [count], [position(0) % given]))
    a[...] = flat.reshape(a.shape)


@numpy("put_along_axis")
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    x, at = flat_unless(arr, axis)
    result = indexing.scatter(x, *indexing.along(x, as_node(indices), at), as_node(values, x.dtype))
    arr[...] = Array(shapes.reshape(result, as_node(arr).shape) if axis is None else result)


@numpy("fill_diagonal")
def fill_diagonal(a: Any, val: Any) -> None:
    x = as_node(a)
    if len(x.shape) < 2:
        raise ValueError("the array must have at least two dimensions")
    if len(x.shape) > 2:
        functools.reduce(agree, x.shape)
    values = call("ravel", Array(as_node(val, x.dtype))).node
    row, *others = positions(len(x.shape))
    conditions: list[Dim] = [gap for other in others for gap in (row - other, other - row)]
    a[...] = Array(shapes.choose(conditions, shapes.view(values, x.shape, [row % values.shape[0]]), x))


@numpy("putmask")
def putmask(a: Any, mask: Any, values: Any) -> None:
    x, given = as_node(a), as_array(values).astype(a.dtype)
    if given.node.shape not in ((), x.shape):
        raise Refusal("np.putmask with values that repeat (np.where broadcasts them)")
    a[...] = call("where", call("reshape", as_array(mask), a.shape), given, Array(x))


methods("put")
