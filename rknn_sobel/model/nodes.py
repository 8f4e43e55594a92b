"""Matching a model's nodes with specs: which inputs are tensors, what the attributes are, which layout."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from rknn_sobel.ascend.op_types import op_name_of
from rknn_sobel.errors import InputError
from rknn_sobel.model import canonical, cutting, graphs, inference, protos, vendor
from rknn_sobel.model.graphs import name_of, type_of
from rknn_sobel.model.layout import FLOAT32, OUTPUTS_ATTR, carrier, fit_layout
from rknn_sobel.model.loading import InputShapes, ModelSource, load
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.spec import Attrs, AttrValue, Op, Shape, TensorSpec, wire
from rknn_sobel.spec.layout import DECLARED, LAYOUT_ATTR, Layout, layout_named
from rknn_sobel.spec.native import SHAPES_ATTR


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
    """A loaded model, with the specs that may stand for its nodes. Edit only a ``copy``."""

    onnx_ir: ir.Model
    ops: dict[str, Op]
    notes: list[str]

    @property
    def graph(self) -> ir.Graph:
        return self.onnx_ir.graph

    @property
    def opset(self) -> int:
        return self.onnx_ir.opset_imports.get("", vendor.HIGHEST_OPSET)

    @functools.cached_property
    def proto(self) -> onnx.ModelProto:
        return graphs.to_proto(self.onnx_ir)

    @functools.cached_property
    def tensors(self) -> dict[str, TensorType]:
        return {name_of(value): type_of(value) for value in graphs.values_of(self.graph)}

    @property
    def inputs(self) -> dict[str, TensorType]:
        return {name_of(value): type_of(value) for value in self.graph.inputs}

    @property
    def outputs(self) -> dict[str, TensorType]:
        return {name_of(value): type_of(value) for value in self.graph.outputs}

    @property
    def constants(self) -> set[str]:
        """The tensors that do not depend on an input's values."""
        return {name_of(value) for value in graphs.values_of(self.graph) if inference.is_constant(value)}

    @property
    def op_types(self) -> set[str]:
        return {node.op_type for node in self.graph}

    def copy(self) -> Model:
        return Model(graphs.copy_of(self.onnx_ir), dict(self.ops), list(self.notes))

    def nodes_of(self, op: Op) -> list[ModelNode]:
        """The nodes that the op stands for, but for those of constants. Raises if one does not fit it."""
        return [match(n, op) for n in self.graph if self.op_for(n) is op and not inference.is_folded(n)]

    def is_standard(self, node: onnx.NodeProto) -> bool:
        return protos.schema_of(node, self.opset) is not None

    def op_for(self, node: ir.Node | onnx.NodeProto) -> Op | None:
        """A node may have the op's name, or its type on either stack."""
        names = node.op_type, node.op_type.removeprefix("cst"), op_name_of(node.op_type)
        return next(filter(None, map(self.ops.get, names)), None)

    def infer(self, node: ir.Node) -> None:
        """The types of its outputs: by ONNX for a standard node, and by its spec for a custom one."""
        if graphs.schema_of(node):
            inference.infer(node)
        elif op := self.op_for(node):
            with contextlib.suppress(InputError):  # whoever needs this node matches it again, and reports
                inference.record(node, _output_types(node, match(node, op)))

    def infer_all(self) -> None:
        taken = graphs.all_names(self.graph)
        for node in self.graph:
            if cast := canonical.cast_indices(node, taken):
                self.infer(cast)
            self.infer(node)


def open_model(
    source: ModelSource,
    ops: Iterable[Op] = (),
    input_shapes: InputShapes = (),
    *,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    pins: Mapping[str, Any] | None = None,
) -> Model:
    """Load a model and infer its tensors. Of two specs with one name, the later counts.

    ``inputs`` and ``outputs`` name the tensors at which it is cut, and ``pins`` make inputs constants.
    """
    by_name = {op.name: op for op in ops}
    model = Model(load(source, keep_functions=by_name), by_name, [])
    for node in model.graph.all_nodes():
        canonical.canonicalize(node)
    model.notes.extend(cutting.apply(model.graph, model.infer_all, input_shapes, inputs, outputs, pins or {}))
    return model


def model_nodes(
    path: ModelSource, op: Op, others: Iterable[Op] = (), input_shapes: InputShapes = ()
) -> list[ModelNode]:
    """The nodes of the op's type, ``cst``-prefixed or not. ``others`` are for other custom nodes."""
    return open_model(path, [*others, op], input_shapes).nodes_of(op)


def match(node: ir.Node, op: Op) -> ModelNode:
    """The node in the spec's terms, or an ``InputError`` that says why the spec does not serve it."""
    try:
        given = graphs.given_attributes(node)
        prefer = layout_named(given.pop(LAYOUT_ATTR, None))
        given.pop(OUTPUTS_ATTR, None)
        given.pop(SHAPES_ATTR, None)
        inputs, folded = split_inputs(node, op)
        attrs = _attributes(op, given | folded, protos.defaults_of(graphs.schema_of(node)))
        if len(node.outputs) > len(op.outputs):
            raise InputError(f"it has {len(node.outputs)} outputs, but {op.name} has {len(op.outputs)}.")
        outputs = [*node.outputs, *[None] * (len(op.outputs) - len(node.outputs))]
        fit = _fit(op, attrs, list(map(type_of, inputs)), list(map(type_of, outputs)), prefer)
    except InputError as error:
        raise type(error)(f"node {node.name}: {error}") from None
    return ModelNode(name_of(node), op, attrs, tuple(map(name_of, inputs)), tuple(map(name_of, outputs)), fit)


def split_inputs(node: ir.Node, op: Op) -> tuple[list[ir.Value | None], dict[str, Any]]:
    """The inputs that stay tensors, and those that are really attributes, by ONNX's name in lower case."""
    schema = protos.find_schema(op.name, graphs.opset_of(node))
    roles = [formal.name.lower() for formal in schema.inputs] if schema else []
    inputs, folded = [], {}
    for position, value in enumerate(node.inputs):
        name = name_of(value)
        role = (
            roles[position] if position < len(roles) else name.lower() if position >= len(op.inputs) else ""
        )
        if role not in op.attrs:
            inputs.append(value)
        elif (array := inference.small_constant(value)) is not None:
            folded[role] = array.ravel()
        elif name:
            raise InputError(
                f"its input {name} is the attribute {role!r} of {op.name}, but is computed at run time. "
                "Make it a constant."
            )
    while inputs and inputs[-1] is None:
        inputs.pop()
    declared = op.inputs_for(len(inputs))
    if None in inputs:
        raise InputError(
            f"it leaves out the input {declared[inputs.index(None)].name} before a later one, which the "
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
        value, default = (canonical.older_value(op.name, name, v) for v in (values[name], attr.default))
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


def _output_types(node: ir.Node, matched: ModelNode) -> list[TensorType]:
    types = []
    for position, (spec, value) in enumerate(zip(matched.op.outputs, node.outputs, strict=False)):
        declared, shape = type_of(value), None
        if matched.fit:
            shape = matched.fit.arrangement[spec].stored_shape(matched.fit.output_shapes[position])
            dropped = 0 if declared.dims is None else len(shape) - len(declared.dims)
            shape = shape[dropped:] if dropped > 0 and set(shape[:dropped]) == {1} else shape
        dtype = _undeclared_dtype(spec, value) if declared.dtype is None else declared.dtype
        types.append(TensorType(dtype, shape))
    return types


def _undeclared_dtype(spec: TensorSpec, value: ir.Value) -> np.dtype:
    """Wide integers and booleans keep their kind if all their readers take it. All else is float."""
    dtype = spec.dtype if spec.dtype.kind == "b" else carrier(spec.dtype)
    for reader, position in value.uses():
        formals = schema.inputs if (schema := graphs.schema_of(reader)) else []
        if position < len(formals) and f"tensor({dtype})" not in formals[position].types:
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
