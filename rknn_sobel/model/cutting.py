"""Choosing a model's inputs and outputs: ``--input-shape``, ``--pin``, ``--inputs`` and ``--outputs``."""

from __future__ import annotations

import difflib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from rknn_sobel.errors import InputError
from rknn_sobel.model import graphs, inference
from rknn_sobel.model.graphs import name_of, type_of
from rknn_sobel.model.loading import InputShapes
from rknn_sobel.spec import format_shape


def apply(
    graph: ir.Graph,
    infer: Callable[[], None],
    shapes: InputShapes,
    inputs: Sequence[str],
    outputs: Sequence[str],
    pins: Mapping[str, Any],
) -> list[str]:
    """Change the graph, and leave its types inferred. Gives notes.

    Shapes and pins may name the model's own inputs, or those of the cut. Shapes in order are the cut's.
    """
    own = {name_of(value): value for value in graph.inputs}
    new = [_find(graph, name, "--inputs") for name in dict.fromkeys(inputs)]
    last = [_find(graph, name, "--outputs") for name in dict.fromkeys(outputs)]
    known = own | {name_of(value): value for value in new}
    shapes = _by_name(shapes, [name for name in inputs or own if name not in pins])
    if unknown := sorted({*shapes, *pins} - known.keys()):
        raise InputError(f"the model has no input {unknown[0]!r}. It has: {', '.join(known)}.")
    notes = _fix_inputs(graph, list(graph.inputs), shapes, pins)
    infer()
    if last:
        graph.outputs[:] = last
    if inner := [_cut_at(graph, value) for value in new if value.producer() is not None]:
        notes |= _fix_inputs(graph, inner, shapes, pins)
    if new or last or pins:
        graphs.prune(graph)
        used = {name_of(value): value for value in graph.inputs if graphs.is_used(value)}
        if idle := [name for name in inputs if name not in used and name not in pins]:
            raise InputError(f"no output depends on {idle[0]!r}. Leave it out of --inputs.")
        graph.inputs[:] = [used[name] for name in dict.fromkeys([*inputs, *used]) if name in used]
    if inner:
        infer()
    return [notes[name] for name in map(name_of, graph.inputs) if name in notes]


def describe_dims(value: ir.Value) -> str:
    """``[batch,3,?,?]``."""
    if value.shape is None:
        return "of unknown rank"
    sizes = [(size if size > 0 else None) if isinstance(size, int) else size.value for size in value.shape]
    return f"[{','.join(str(size or '?') for size in sizes)}]"


def _find(graph: ir.Graph, name: str, flag: str) -> ir.Value:
    values = {name_of(value): value for value in graphs.values_of(graph) if not value.is_initializer()}
    if name in values:
        return values[name]
    written = [name_of(value) for node in graph if node.name == name for value in node.outputs]
    near = written or difflib.get_close_matches(name, values, n=3)
    hint = f"Did you mean {' or '.join(near)}?" if near else "Name an input, or a tensor that a node writes."
    raise InputError(f"{flag}: the model has no tensor {name!r}. {hint}")


def _by_name(shapes: InputShapes, names: list[str]) -> Mapping[str, Sequence[int]]:
    if isinstance(shapes, Mapping):
        return shapes
    if len(shapes) > len(names):
        raise InputError(f"{len(shapes)} shapes are given, but the model's inputs are: {', '.join(names)}.")
    return dict(zip(names, shapes, strict=False))


def _cut_at(graph: ir.Graph, value: ir.Value) -> ir.Value:
    if type_of(value).dtype is None:
        raise InputError(f"--inputs: the dtype of {value.name} cannot be worked out. Cut at another tensor.")
    fed = ir.val(value.name, type=value.type, shape=value.shape)
    value.replace_all_uses_with(fed, replace_graph_outputs=True)
    value.name = f"{value.name}_unused"
    graph.inputs.append(fed)
    return fed


def _fix_inputs(
    graph: ir.Graph, values: list[ir.Value], shapes: Mapping[str, Sequence[int]], pins: Mapping[str, Any]
) -> dict[str, str]:
    """A dynamic batch is taken as 1. Gives a note for each such input."""
    notes = {}
    for value in values:
        name, dims = name_of(value), type_of(value).dims
        if name in shapes:
            if dims is not None and len(dims) != len(shapes[name]):
                raise InputError(
                    f"input {name} is {describe_dims(value)}, so it cannot be {format_shape(shapes[name])}. "
                    f"Give --input-shape {len(dims)} sizes."
                )
            if any(old and old != size for old, size in zip(dims or (), shapes[name], strict=False)):
                _forget_shapes(graph, value)
            value.shape = ir.Shape(list(map(int, shapes[name])))
        elif name not in pins and dims and len(dims) > 1 and not dims[0] and all(dims[1:]):
            notes[name] = (
                f"input {name} is {describe_dims(value)}: its batch is taken as 1 (see --input-shape)."
            )
            value.shape = ir.Shape([1, *dims[1:]])
        if name in pins:
            weight = graphs.add_constant(graph, name, _pinned(value, pins[name]))
            value.replace_all_uses_with(weight, replace_graph_outputs=True)
            graph.inputs.remove(value)
    return notes


def _forget_shapes(graph: ir.Graph, changed: ir.Value) -> None:
    """Shapes that were inferred from another input size are wrong now. Their ranks still hold."""
    for node in graphs.downstream(graph, [n for n in graph if changed in graphs.reads(n)]):
        inner = [value for each in graphs.subgraphs(node) for value in graphs.values_of(each)]
        for value in [*node.outputs, *(value for value in inner if not inference.is_constant(value))]:
            value.shape = None if value.shape is None else ir.Shape([None] * len(value.shape))
            value.const_value = None


def _pinned(value: ir.Value, given: Any) -> np.ndarray:
    """From an array, or from text such as ``true``, ``0.5``, ``1,2,3`` or ``[[1,2],[3,4]]``."""
    tensor = type_of(value)
    problem = f"--pin {value.name}: the input is {tensor.dtype} {describe_dims(value)}"
    try:
        array = np.asarray(_parse(given) if isinstance(given, str) else given)
        with np.errstate(all="ignore"):
            cast = array.astype(graphs.dtype_of(value))
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"{problem}. Give numbers, as in 1, 0.5, true, 1,2,3 or [[1,2],[3,4]].") from None
    if array.dtype.kind not in "biuf" or (cast.dtype.kind in "biu" and not np.array_equal(cast, array)):
        raise InputError(f"{problem}, which cannot hold {given}.")
    if tensor.dims is None:
        return cast
    if tensor.shape is not None and cast.size == 1:
        return np.full(tensor.shape, cast.ravel()[0])
    sizes = (1,) * (len(tensor.dims) - cast.ndim) + cast.shape
    if len(sizes) != len(tensor.dims) or any(
        a not in (None, b) for a, b in zip(tensor.dims, sizes, strict=True)
    ):
        raise InputError(f"{problem}, but the value is {format_shape(cast.shape)}. Give one number, or all.")
    return cast.reshape(sizes)


def _parse(text: str) -> Any:
    items = json.loads(f"[{text.lower()}]")
    return items[0] if len(items) == 1 else items
