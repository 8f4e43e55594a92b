"""Reading an ONNX file."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError, Message
from onnx import external_data_helper
from onnx_ir.passes.common import InlinePass

from rknn_sobel.errors import InputError
from rknn_sobel.model import graphs, protos
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.support.cache import log_path

ModelSource = str | os.PathLike[str] | onnx.ModelProto
InputShapes = Mapping[str, Sequence[int]] | Sequence[Sequence[int]]


def load_model(source: ModelSource) -> onnx.ModelProto:
    """``load``, as a protobuf."""
    return ir.to_proto(load(source))


def load(source: ModelSource, keep_functions: Collection[str] = ()) -> ir.Model:
    """A copy of the model that is ours to change: weights read in, functions inlined, every node named."""
    if isinstance(source, onnx.ModelProto):
        label, proto = "the model", protos.copy_of(source)
    else:
        label, proto = os.fspath(source), _read(Path(source))
    _name_nodes(proto.graph)
    _check_order(proto.graph, label)
    try:
        model = ir.from_proto(proto)
        if "ai.onnx" in model.opset_imports:
            model.opset_imports[""] = model.opset_imports.pop("ai.onnx")
        InlinePass(lambda function: function.name.removeprefix("cst") not in keep_functions)(model)
    except (ir.serde.SerdeError, ir.passes.PassError, ValueError) as error:
        raise _bad_file(f"{label}: is not a valid graph. Export the model again.", error.__cause__) from None
    model.functions.clear()
    graph = model.graph
    for node in graph.all_nodes():
        node.version = protos.opset_of(proto)
    # An input with an initializer is a weight that older exporters list twice.
    for value in [value for value in graph.inputs if value.is_initializer()]:
        graph.inputs.remove(value)
    for value in graph.initializers.values():
        assert value.const_value is not None
        value.dtype, value.shape = value.const_value.dtype, ir.Shape(value.const_value.shape.numpy())
    graph.outputs[:] = list(dict.fromkeys(graph.outputs))  # one that is listed twice aborts the runtime
    graphs.prune(graph)
    return model


def _read(path: Path) -> onnx.ModelProto:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Name an .onnx file.") from None
    if data.startswith(b"RKNN"):
        raise InputError(f"{path}: is a converted RKNN model. Name the .onnx file that it was made from.")
    advice = "Export it again, as an .onnx file."
    try:
        model = onnx.load_model_from_string(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise _bad_file(f"{path}: is not an ONNX model, or is cut short. {advice}", error) from None
    if not (model.graph.node and model.graph.output and model.opset_import):
        cause = "is not an ONNX model with nodes, outputs and an opset" if data else "is empty"
        raise _bad_file(f"{path}: {cause}. {advice}", f"{len(data)} bytes, {len(model.graph.node)} nodes")
    try:
        _check_text(model)
        _load_external_data(model, path)
        _check_tensors(model.graph)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise _bad_file(f"{path}: is damaged: a name or a tensor cannot be read. {advice}", error) from None
    return model


def _check_text(message: Message) -> None:
    """Protobuf hands out a name that is not UTF-8 as bytes."""
    for field, value in message.ListFields():
        if field.type in (field.TYPE_MESSAGE, field.TYPE_STRING):
            for item in [value] if isinstance(value, Message | str | bytes) else value:
                if isinstance(item, bytes):
                    raise ValueError(f"{field.full_name} is {item!r}")
                if isinstance(item, Message):
                    _check_text(item)


def _check_tensors(graph: onnx.GraphProto) -> None:
    """Reading a tensor fails on an unknown dtype, and on data that does not fill its shape."""
    for tensor in graph.initializer:
        onnx.numpy_helper.to_array(tensor)
    for value in [*graph.input, *graph.value_info, *graph.output]:
        TensorType.of(value.type)
    for node in graph.node:
        protos.attributes_of(node)


def _load_external_data(model: onnx.ModelProto, path: Path) -> None:
    outside = [
        tensor for tensor in model.graph.initializer if external_data_helper.uses_external_data(tensor)
    ]
    files = {external_data_helper.ExternalDataInfo(tensor).location for tensor in outside}
    try:
        external_data_helper.load_external_data_for_model(model, str(path.parent))
        for tensor in outside:
            onnx.numpy_helper.to_array(tensor)  # older onnx reads a short file without complaint
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        missing = sorted(name for name in files if not (path.parent / name).is_file())
        state = "is missing" if missing else "cannot be read"
        raise _bad_file(
            f"{path}: its external data, {', '.join(missing or sorted(files))}, {state}. "
            "Put a whole copy of it beside the model.",
            error,
        ) from None


def _bad_file(message: str, detail: object) -> InputError:
    log = log_path("onnx")
    log.write_text(f"{message}\n{detail!r}\n", errors="replace")
    return InputError(f"{message} The full log is {log}.")


def _name_nodes(graph: onnx.GraphProto) -> None:
    """The converter's messages and layers are traced back to nodes by name."""
    taken = {node.name for node in graph.node}
    seen: set[str] = set()
    for position, node in enumerate(graph.node):
        if not node.name or node.name in seen:
            node.name = protos.unused_name(f"{node.name or node.op_type}_{position}", taken)
        seen.add(node.name)


def _check_order(graph: onnx.GraphProto, label: str) -> None:
    known = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if unknown := [name for name in node.input if name and name not in known]:
            raise InputError(
                f"{label}: node {node.name} reads {unknown[0]!r}, which no earlier node writes. "
                "Sort the nodes, or export the model again."
            )
        known.update(node.output)
    if unknown := [value.name for value in graph.output if value.name not in known]:
        raise InputError(f"{label}: no node writes the output {unknown[0]!r}. Export the model again.")
