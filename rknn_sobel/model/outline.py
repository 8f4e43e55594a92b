"""The signature and attributes that a spec needs in order to stand for a model's nodes of one type."""

from __future__ import annotations

import itertools
import keyword
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from rknn_sobel.errors import InputError
from rknn_sobel.model import layout, protos
from rknn_sobel.model.scanning import Finding
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.spec import AttrValue, Shape
from rknn_sobel.spec.attributes import Attribute
from rknn_sobel.spec.layout import LAYOUT_ATTR
from rknn_sobel.spec.signature import DTYPES, IDENTIFIER

_OURS = (LAYOUT_ATTR, *layout.SHAPE_ATTRS)
_SAMPLE_SIZE = 16  # for a size that the model leaves open


@dataclass(frozen=True)
class Use:
    """One node. ``input_shapes`` is None where the model does not tell, as an output's shape may be."""

    node: str
    attrs: dict[str, AttrValue]
    input_shapes: list[Shape] | None
    output_shapes: list[Shape | None]


@dataclass(frozen=True)
class Outline:
    """``roles`` are ONNX's inputs in order, each a tensor or an attribute; none for a custom operator."""

    name: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    optional: list[str]
    attrs: dict[str, Attribute]
    uses: list[Use]
    roles: list[str]
    opset: int


def outline(findings: Sequence[Finding], opset: int) -> Outline:
    """For nodes of one type. A size that they share is written out, and one that varies gets a name."""
    name = findings[0].op_type.removeprefix("cst")
    if not IDENTIFIER.fullmatch(name):
        raise InputError("an op's name has only ASCII letters, digits and '_'. Rename the node's type.")
    schema = protos.find_schema(name, opset)
    formals = [formal.name.lower() for formal in schema.inputs] if schema else []
    folded = {at: formals[at] for at in _folded_inputs(findings, schema)}
    given = [_attributes(finding, folded, protos.defaults_of(schema)) for finding in findings]
    attrs = _defaults(given)

    inputs = [_present(item for at, item in enumerate(f.inputs) if at not in folded) for f in findings]
    outputs = [_present(finding.outputs) for finding in findings]
    if not all(inputs):
        raise InputError("it has no input, and an op needs one. Compute it in the application.")
    taken = {*attrs, "np", "rs"}
    hints = [formal for formal in formals if formal not in attrs]
    input_names = _names(hints, "x", max(map(len, inputs)), taken)
    output_names = _names([], "y", max(map(len, outputs)), taken)
    sizes: dict[object, str] = {}
    signatures = [_signature(tensors, sizes, is_input=True) for tensors in _by_position(inputs)]
    results = [_signature(tensors, sizes, is_input=False) for tensors in _by_position(outputs)]

    uses = [
        Use(
            finding.name,
            {key: attrs[key].coerce(value) for key, value in values.items()},
            None if any(x.dims is None for x in fed) else list(map(_sample_shape, fed)),
            [y.shape for y in made],
        )
        for finding, values, fed, made in zip(findings, given, inputs, outputs, strict=True)
    ]
    tensors = iter(input_names)
    roles = (
        [folded.get(at) or next(tensors) for at in range(len(folded) + len(input_names))] if schema else []
    )
    return Outline(
        name,
        dict(zip(input_names, signatures, strict=True)),
        dict(zip(output_names, results, strict=True)),
        input_names[min(map(len, inputs)) :],
        attrs,
        uses,
        roles,
        opset,
    )


def _folded_inputs(findings: Sequence[Finding], schema: onnx.defs.OpSchema | None) -> list[int]:
    """The inputs that are settings, not data: left out, or a constant integer vector, in every node."""

    def is_setting(finding: Finding, at: int) -> bool:
        name = finding.inputs[at][0] if at < len(finding.inputs) else ""
        value = finding.constants.get(name)
        if value is None:
            return not name
        return not value.size or (value.dtype.kind in "iu" and value.ndim <= 1)

    formals = schema.inputs[: max(len(finding.inputs) for finding in findings)] if schema else []
    return [
        at
        for at, formal in enumerate(formals)
        if at and formal.option != formal.option.Variadic and all(is_setting(f, at) for f in findings)
    ]


def _attributes(finding: Finding, folded: dict[int, str], defaults: dict[str, Any]) -> dict[str, Any]:
    values = defaults | {name: value for name, value in finding.attrs.items() if name not in _OURS}
    for at, (tensor, _) in enumerate(finding.inputs):
        if at in folded:
            value = finding.constants[tensor].tolist() if tensor else ()
            values[folded[at]] = tuple(value) if isinstance(value, list) else value
    return values


def _defaults(given: Sequence[dict[str, Any]]) -> dict[str, Attribute]:
    """Each attribute's default is its value in the first node that has it."""
    attrs: dict[str, Attribute] = {}
    for name, value in itertools.chain.from_iterable(values.items() for values in given):
        if keyword.iskeyword(name) or name in ("np", "rs"):
            raise InputError(f"a spec cannot have an attribute called {name!r}. Rename it in the model.")
        attrs.setdefault(name, Attribute.from_default(name, value))
    return attrs


def _present(tensors: Iterable[tuple[str, TensorType]]) -> list[TensorType]:
    """Without those that are left out at the end."""
    kept = itertools.dropwhile(lambda item: not item[0], reversed(list(tensors)))
    return [tensor for _, tensor in kept][::-1]


def _by_position(nodes: Sequence[list[TensorType]]) -> list[list[TensorType]]:
    return [[tensor for tensor in column if tensor] for column in itertools.zip_longest(*nodes)]


def _names(hints: Sequence[str], stem: str, count: int, taken: set[str]) -> list[str]:
    """ONNX's own names where they serve; otherwise ``x``, or ``x1`` and ``x2``."""
    if count == 1 or len(hints) < count:
        hints = [stem] if count == 1 else [f"{stem}{number + 1}" for number in range(count)]
    return [
        protos.unused_name(f"{hint}_" if keyword.iskeyword(hint) else hint, taken) for hint in hints[:count]
    ]


def _signature(tensors: Sequence[TensorType], sizes: dict[object, str], *, is_input: bool) -> str:
    """Sizes that vary alike get one name, kept in ``sizes``. An output can only use the inputs' names."""
    known = next((tensor.dtype.name for tensor in tensors if tensor.dtype is not None), None)
    dtype = known if known in DTYPES else "float32"
    shapes = [tensor.dims for tensor in tensors if tensor.dims is not None]
    if len(shapes) < len(tensors) or len(set(map(len, shapes))) > 1:
        return f"{dtype}[...]"
    dims = []
    for axis, column in enumerate(zip(*shapes, strict=True)):
        key = (axis, column) if None in column else column
        if None not in column and len(set(column)) == 1:
            dims.append(str(column[0]))
        elif is_input or key in sizes:
            dims.append(sizes.setdefault(key, _size_name(axis, len(shapes[0]), sizes.values())))
        else:
            return f"{dtype}[...]"
    return f"{dtype}[{','.join(dims)}]"


def _size_name(axis: int, rank: int, taken: Iterable[str]) -> str:
    usual = "NCHW"[axis] if rank == 4 or axis == 0 else f"D{axis}"
    return protos.unused_name(usual, set(taken))


def _sample_shape(tensor: TensorType) -> Shape:
    return tuple(size or (_SAMPLE_SIZE if axis else 1) for axis, size in enumerate(tensor.dims or ()))
