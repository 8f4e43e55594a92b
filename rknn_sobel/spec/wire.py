"""How an op meets the RKNN runtime, whose tensors are always float32 and come in a few layouts."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.spec.attributes import Attrs
from rknn_sobel.spec.definition import Op
from rknn_sobel.spec.signature import Shape, TensorSpec, format_shape

LAYOUT_ATTR = "rs_layout"
TO_PLANAR = (0, 3, 1, 2)
FROM_PLANAR = (0, 2, 3, 1)
CHANNEL_NAMES = ("C", "c")
_MOST_CHANNELS = 16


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


def to_float32(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


def can_be_planar(tensor: TensorSpec) -> bool:
    """Whether the tensor is declared ``[N,H,W,c]``, so that ``[N,c,H,W]`` is accepted too."""
    if tensor.group or len(tensor.dims) != 4:
        return False
    height, channels = tensor.dims[1].constant, tensor.dims[3].constant
    if channels is None:
        return tensor.dims[3].name in CHANNEL_NAMES
    return channels <= _MOST_CHANNELS and (height is None or height > channels)


def droppable(tensor: TensorSpec) -> int:
    """How many leading dimensions may be missing: the first, which is then 1, and literal 1s after it."""
    if tensor.group or len(tensor.dims) < 2 or tensor.dims[0].constant not in (None, 1):
        return 0
    return 1 + len(list(itertools.takewhile(lambda dim: dim.constant == 1, tensor.dims[1:-1])))


def layouts(op: Op, prefer_planar: bool = False) -> list[frozenset[str]]:
    """The accepted sets of planar tensors, in the order in which they are tried."""
    inputs, outputs = ([t.name for t in side if can_be_planar(t)] for side in (op.inputs, op.outputs))
    names = inputs + outputs
    # Each set costs a compiled variant, so beyond three tensors all inputs go together, and all outputs.
    units = [[name] for name in names] if len(names) <= 3 else [side for side in (inputs, outputs) if side]
    choices = [
        frozenset(itertools.chain(*chosen))
        for count in range(len(units) + 1)
        for chosen in itertools.combinations(units, count)
    ]
    return choices[::-1] if prefer_planar else choices


@dataclass(frozen=True)
class Fit:
    """How a node's tensors map to a spec: which are planar, and their shapes in the spec's own layout."""

    planar: frozenset[str]
    input_shapes: list[Shape]
    output_shapes: list[Shape]


def fit(
    op: Op,
    input_shapes: Sequence[Shape],
    output_shapes: Sequence[Shape] | None,
    attrs: Attrs | None = None,
    prefer_planar: bool = False,
) -> Fit:
    """The first accepted layout that the tensors fit. With no ``output_shapes``, the inputs decide."""
    tensors = op.inputs_for(len(input_shapes))
    if output_shapes is not None and len(output_shapes) != len(op.outputs):
        raise InputError(f"{op.name} has {len(op.outputs)} output(s), but the node has {len(output_shapes)}.")
    failure: InputError | None = None
    for planar in layouts(op, prefer_planar):
        try:
            shapes = _in_spec_layout(tensors, input_shapes, planar)
            wanted = op.output_shapes(shapes, attrs)
            if output_shapes is None or _alike(_in_spec_layout(op.outputs, output_shapes, planar), wanted):
                return Fit(planar, shapes, wanted)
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


def _in_spec_layout(
    tensors: Sequence[TensorSpec], shapes: Sequence[Shape], planar: frozenset[str]
) -> list[Shape]:
    result: list[Shape] = []
    for tensor, shape in zip(tensors, shapes, strict=True):
        missing = len(tensor.dims) - len(shape)
        if not tensor.dims and not tensor.group and tuple(shape) == (1,):  # how the runtime shows a scalar
            result.append(())
        elif tensor.name not in planar:
            result.append((1,) * missing + tuple(shape) if 0 < missing <= droppable(tensor) else tuple(shape))
        elif missing == 0:
            result.append(tuple(shape[axis] for axis in FROM_PLANAR))
        else:
            raise InputError(f"{tensor.name} has shape {format_shape(shape)}, but must be {tensor}.")
    return result


def evaluate(op: Op, inputs: Sequence[np.ndarray], attrs: Attrs | None, layout: Fit) -> list[np.ndarray]:
    """The spec on float32 tensors. Each result is float32 and in ``layout``, with no dimension dropped."""
    arrays = []
    for tensor, array, shape in zip(op.inputs, inputs, layout.input_shapes, strict=False):
        arranged = array.transpose(FROM_PLANAR) if tensor.name in layout.planar else array.reshape(shape)
        arrays.append(from_float32(arranged, tensor.dtype))
    return [
        to_float32(result.transpose(TO_PLANAR) if tensor.name in layout.planar else result)
        for tensor, result in zip(op.outputs, op.evaluate(arrays, attrs), strict=True)
    ]
