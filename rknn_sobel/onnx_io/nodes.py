"""Matching a model's nodes with specs: which inputs are tensors, what the attributes are, which layout."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from rknn_sobel.ascend.op_types import op_name_of
from rknn_sobel.errors import InputError
from rknn_sobel.onnx_io import editing, spelling
from rknn_sobel.onnx_io.layout import FLOAT32, OUTPUTS_ATTR, carrier, fit_layout
from rknn_sobel.onnx_io.loading import InputShapes, ModelSource, fix_input_shapes, load_model
from rknn_sobel.onnx_io.tensors import Tensors, TensorType
from rknn_sobel.spec import Attrs, AttrValue, Op, Shape, TensorSpec, wire
from rknn_sobel.spec.layout import DECLARED, LAYOUT_ATTR, Layout, layout_named


@dataclass(frozen=True)
class ModelNode:
    """A node as its spec sees it. ``fit`` is None where the model leaves an input's shape open."""

    name: str
    op: Op
    attrs: dict[str, AttrValue]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    fit: wire.Fit | None

    @property
    def input_shapes(self) -> list[Shape] | None:
        """In the spec's own layout."""
        return self.fit.input_shapes if self.fit else None

    @property
    def layout(self) -> str:
        return (self.fit.arrangement.layout if self.fit else DECLARED).name


@dataclass(frozen=True)
class Model:
    """A loaded model, with its tensors and the specs that may stand for its nodes."""

    proto: onnx.ModelProto
    tensors: Tensors
    ops: dict[str, Op]
    notes: list[str]

    def op_for(self, node: onnx.NodeProto) -> Op | None:
        return _op_for(node, self.ops)

    def is_standard(self, node: onnx.NodeProto) -> bool:
        return editing.schema_of(node, self.tensors.opset) is not None


def open_model(source: ModelSource, ops: Iterable[Op] = (), input_shapes: InputShapes = ()) -> Model:
    """Load a model and infer its tensors. Of two specs with one name, the later counts."""
    by_name = {op.name: op for op in ops}

    def infer(node: onnx.NodeProto, tensors: Tensors) -> list[TensorType] | None:
        with contextlib.suppress(InputError):  # whoever needs this node matches it again, and reports
            if op := _op_for(node, by_name):
                return _output_types(match(node, op, tensors), tensors)
        return None

    proto = load_model(source, keep_functions=by_name)
    notes = fix_input_shapes(proto, input_shapes)
    spelling.respell(proto.graph.node)
    return Model(proto, Tensors(proto, infer), by_name, notes)


def model_nodes(
    path: ModelSource, op: Op, others: Iterable[Op] = (), input_shapes: InputShapes = ()
) -> list[ModelNode]:
    """The nodes of the op's type, ``cst``-prefixed or not. ``others`` are for other custom nodes."""
    model = open_model(path, [*others, op], input_shapes)
    nodes = [node for node in model.proto.graph.node if model.op_for(node) is op]
    return [match(node, op, model.tensors) for node in nodes if not model.tensors.is_folded(node)]


def _op_for(node: onnx.NodeProto, ops: Mapping[str, Op]) -> Op | None:
    """A node may have the op's name, or its type on either stack."""
    names = node.op_type, node.op_type.removeprefix("cst"), op_name_of(node.op_type)
    return next(filter(None, map(ops.get, names)), None)


def match(node: onnx.NodeProto, op: Op, tensors: Tensors) -> ModelNode:
    """The node in the spec's terms, or an ``InputError`` that says why the spec does not serve it."""
    try:
        given = editing.attributes_of(node)
        prefer = layout_named(given.pop(LAYOUT_ATTR, None))
        given.pop(OUTPUTS_ATTR, None)
        inputs, folded = _split_inputs(node, op, tensors)
        attrs = _attributes(op, given | folded, editing.defaults_of(editing.schema_of(node, tensors.opset)))
        if len(node.output) > len(op.outputs):
            raise InputError(f"it has {len(node.output)} outputs, but {op.name} has {len(op.outputs)}.")
        outputs = (*node.output, *[""] * (len(op.outputs) - len(node.output)))
        fit = _fit(op, attrs, [tensors[n] for n in inputs], [tensors[n] for n in outputs], prefer)
    except InputError as error:
        raise type(error)(f"node {node.name}: {error}") from None
    return ModelNode(node.name, op, attrs, tuple(inputs), outputs, fit)


def _split_inputs(node: onnx.NodeProto, op: Op, tensors: Tensors) -> tuple[list[str], dict[str, Any]]:
    """The inputs that stay tensors, and those that are really attributes, by ONNX's name in lower case."""
    schema = editing.find_schema(op.name, tensors.opset)
    roles = [formal.name.lower() for formal in schema.inputs] if schema else []
    inputs, folded = [], {}
    for position, name in enumerate(node.input):
        role = (
            roles[position] if position < len(roles) else name.lower() if position >= len(op.inputs) else ""
        )
        if role not in op.attrs:
            inputs.append(name)
        elif name in tensors.values:
            folded[role] = tensors.values[name].ravel()
        elif name:
            raise InputError(
                f"its input {name} is the attribute {role!r} of {op.name}, but is computed at run time. "
                "Make it a constant."
            )
    while inputs and not inputs[-1]:
        inputs.pop()
    declared = op.inputs_for(len(inputs))
    if "" in inputs:
        raise InputError(
            f"it leaves out the input {declared[inputs.index('')].name} before a later one, which the "
            "runtime cannot tell a custom op. Give it a constant there."
        )
    return inputs, folded


def _attributes(op: Op, given: dict[str, Any], onnx_defaults: dict[str, Any]) -> dict[str, AttrValue]:
    """An attribute that the spec lacks is harmless only while it has ONNX's default."""
    values = op.coerce_attrs(
        {
            name: value
            for name, value in (onnx_defaults | given).items()
            if name in op.attrs or value != onnx_defaults.get(name)
        }
    )
    # Another opset's word for the spec's default becomes that default, which every plugin serves.
    for name, attr in op.attrs.items():
        value, default = (spelling.older_value(op.name, name, v) for v in (values[name], attr.default))
        if isinstance(value, str) and value == default:
            values[name] = attr.default
    return values


def _fit(
    op: Op,
    attrs: Attrs,
    inputs: list[TensorType],
    outputs: list[TensorType],
    prefer: Layout,
) -> wire.Fit | None:
    input_shapes = [tensor.shape for tensor in inputs if tensor.shape is not None]
    output_shapes = [tensor.shape for tensor in outputs if tensor.shape is not None]
    if len(input_shapes) < len(inputs):
        return None
    known = output_shapes if len(output_shapes) == len(outputs) else None
    return fit_layout(op, input_shapes, known, attrs, prefer)


def _output_types(node: ModelNode, tensors: Tensors) -> list[TensorType]:
    types = []
    for position, (spec, name) in enumerate(zip(node.op.outputs, node.outputs, strict=True)):
        declared, shape = tensors[name], None
        if node.fit:
            shape = node.fit.arrangement[spec].stored_shape(node.fit.output_shapes[position])
            dropped = 0 if declared.dims is None else len(shape) - len(declared.dims)
            shape = shape[dropped:] if dropped > 0 and set(shape[:dropped]) == {1} else shape
        dtype = _undeclared_dtype(spec, name, tensors) if declared.dtype is None else declared.dtype
        types.append(TensorType(dtype, shape))
    return types


def _undeclared_dtype(spec: TensorSpec, name: str, tensors: Tensors) -> np.dtype:
    """Wide integers and booleans keep their kind if all their readers take it. All else is float."""
    dtype = spec.dtype if spec.dtype.kind == "b" else carrier(spec.dtype)
    for reader in tensors.readers[name]:
        schema = editing.schema_of(reader, tensors.opset)
        for formal, read in zip(schema.inputs if schema else (), reader.input, strict=False):
            if read == name and f"tensor({dtype})" not in formal.types:
                return FLOAT32
    return dtype


def attribute_protos(op: Op, attrs: Attrs) -> list[onnx.AttributeProto]:
    """Every attribute, typed by the spec, so that an empty tuple has a type too."""
    lists = {
        int: onnx.AttributeProto.INTS,
        float: onnx.AttributeProto.FLOATS,
        str: onnx.AttributeProto.STRINGS,
    }
    return [
        onnx.helper.make_attribute(name, attrs[name], attr_type=lists[attr.kind] if attr.is_tuple else None)
        for name, attr in op.attrs.items()
    ]
