"""How an op meets the RKNN runtime, whose tensors are always float32 and come in a few layouts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.spec.attributes import Attrs
from rknn_sobel.spec.definition import Op
from rknn_sobel.spec.layout import DECLARED, LAYOUTS, Arrangement, Layout
from rknn_sobel.spec.signature import Shape, TensorSpec, format_shape


def from_float32(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A runtime tensor in a spec's dtype: to an integer by rounding to even, saturating, NaN to 0."""
    with np.errstate(all="ignore"):
        if dtype.kind not in "iu":
            return array.astype(dtype)
        limits = np.iinfo(dtype)
        rounded = np.asarray(np.rint(array))
        rounded[np.isnan(rounded)] = 0
        result = np.asarray(np.clip(rounded, limits.min, limits.max, out=rounded).astype(dtype))
        if dtype.itemsize > 2:  # float32 rounds the largest value up, to one that does not fit
            result[rounded >= np.float32(limits.max)] = limits.max
        return result


def in_dtypes(tensors: Sequence[TensorSpec], arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """``from_float32`` for each of an op's inputs, or outputs."""
    return [from_float32(array, tensor.dtype) for tensor, array in zip(tensors, arrays, strict=False)]


def to_float32(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


def arrangements(op: Op, prefer: Layout = DECLARED) -> list[Arrangement]:
    """The accepted ones, in the order in which they are tried. csrc/plugin/fit.c has the same order."""
    others = LAYOUTS[1:]
    sides = [[t for t in side if any(each.accepts(t) for each in others)] for side in (op.inputs, op.outputs)]
    tensors = [*sides[0], *sides[1]]
    # Each costs a compiled variant, so beyond three tensors all inputs go together, and all outputs.
    units = [[tensor] for tensor in tensors] if len(tensors) <= 3 else [side for side in sides if side]
    found = [Arrangement()]
    for unit in units:
        found += [earlier.put(layout, unit) for earlier in found for layout in others]
    found = sorted(dict.fromkeys(found), key=lambda each: sum(each[unit[0]] != DECLARED for unit in units))
    preferred = [each for each in reversed(found) if prefer in dict(each.others).values()]
    return list(dict.fromkeys([*preferred, *found]))


@dataclass(frozen=True)
class Fit:
    """How a node's tensors map to a spec: their layouts, and their shapes in the spec's own."""

    arrangement: Arrangement
    input_shapes: list[Shape]
    output_shapes: list[Shape]


def fit(
    op: Op,
    input_shapes: Sequence[Shape],
    output_shapes: Sequence[Shape] | None,
    attrs: Attrs | None = None,
    prefer: Layout = DECLARED,
) -> Fit:
    """The first accepted layout that the tensors fit. With no ``output_shapes``, the inputs decide."""
    tensors = op.inputs_for(len(input_shapes))
    if output_shapes is not None and len(output_shapes) != len(op.outputs):
        raise InputError(f"{op.name} has {len(op.outputs)} output(s), but the node has {len(output_shapes)}.")
    failure: InputError | None = None
    for arrangement in arrangements(op, prefer):
        try:
            shapes = _spec_shapes(tensors, input_shapes, arrangement)
            wanted = op.output_shapes(shapes, attrs)
            if output_shapes is None or _alike(_spec_shapes(op.outputs, output_shapes, arrangement), wanted):
                return Fit(arrangement, shapes, wanted)
            failure = InputError(
                f"{op.name}: the node's output is {', '.join(map(format_shape, output_shapes))}, but this "
                f"input gives {', '.join(map(format_shape, wanted))}."
            )
        except InputError as error:
            failure = failure or error
    assert failure is not None
    raise failure


def _alike(shapes: Sequence[Shape], others: Sequence[Shape]) -> bool:
    """The converter and the runtime show a scalar as one element."""
    return [shape or (1,) for shape in shapes] == [shape or (1,) for shape in others]


def _spec_shapes(
    tensors: Sequence[TensorSpec], shapes: Sequence[Shape], arrangement: Arrangement
) -> list[Shape]:
    result: list[Shape] = []
    for tensor, shape in zip(tensors, map(tuple, shapes), strict=True):
        is_scalar = not tensor.dims and not tensor.group and shape == (1,)  # as the runtime shows one
        result.append(() if is_scalar else arrangement[tensor].spec_shape(tensor, shape))
    return result


def evaluate(op: Op, inputs: Sequence[np.ndarray], attrs: Attrs | None, fit: Fit) -> list[np.ndarray]:
    """The spec on float32 tensors. Each result is float32 and in its layout, with no dimension dropped."""
    loaded = fit.arrangement.load(op.inputs, inputs, fit.input_shapes)
    results = op.evaluate(in_dtypes(op.inputs, loaded), attrs)
    return [to_float32(fit.arrangement[t].store(y)) for t, y in zip(op.outputs, results, strict=True)]
