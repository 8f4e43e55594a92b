"""An operator as the simpler ones through which ONNX defines it, as it does Mish, Softsign and Attention."""

from __future__ import annotations

from typing import Any

import onnx
import onnx_ir as ir
from onnx import helper, inliner

from rknn_sobel.model import graphs, protos
from rknn_sobel.model.rewriting import Builder, Replacement, rule

_DOMAIN = "body"


@rule("", "the operators of ONNX's own definition", needs_shapes=False)
def function_body(node: ir.Node, g: Builder) -> Replacement:
    if (function := _function(node)) is None:
        return None
    schema, (opset,) = graphs.schema_of(node), [e.version for e in function.opset_import if not e.domain]
    assert schema is not None
    model = graphs.alone(node, lambda _: None)
    (call,) = model.graph.node
    call.domain = function.domain = _DOMAIN
    omitted = protos.defaults_of(schema).keys() - node.attributes.keys()
    call.attribute.extend(schema.attributes[name].default_value for name in sorted(omitted))
    opsets = [*function.opset_import, helper.make_opsetid(_DOMAIN, 1)]
    body = inliner.inline_local_functions(
        helper.make_model(model.graph, functions=[function], opset_imports=opsets)
    )
    return g.inline_for(node, body.graph, opset)


def has_body(node: ir.Node) -> bool:
    return _function(node) is not None


def _function(node: ir.Node) -> onnx.FunctionProto | None:
    schema: Any = graphs.schema_of(node)
    function = onnx.FunctionProto()
    if node.op_type in ("AffineGrid", "Range"):  # whose bodies lose the shapes
        return None
    if schema and schema.has_context_dependent_function:
        types = [graphs.type_of(x).value_info("").type if x else onnx.TypeProto() for x in node.inputs]
        call, texts = ir.to_proto(node).SerializeToString(), [each.SerializeToString() for each in types]
        function.ParseFromString(schema.get_context_dependent_function(call, texts))
    elif schema and schema.has_function:
        function.CopyFrom(schema.function_body)
    return function if function.node else None
