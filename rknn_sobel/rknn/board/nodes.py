"""The nodes of an op in a converted model. The format is not published, so the runtime is asked."""

from __future__ import annotations

from rknn_sobel.rknn.abi import decode_attribute
from rknn_sobel.rknn.board.binaries import inspect_runtime
from rknn_sobel.rknn.board.host import Host, parse_dims
from rknn_sobel.rknn.standin.model import Node, Tensor
from rknn_sobel.spec import Attrs, Op
from rknn_sobel.support.files import StrPath


def list_nodes(model: StrPath | bytes, runtime: StrPath, op: Op, defaults: Attrs) -> list[Node]:
    """The inputs and attributes of each, for ``build_plugin``. ``defaults`` fill in those that it lacks."""
    with Host(model, inspect_runtime(runtime), ["--ask", op.op_type, *op.attrs]) as host:
        facts = host.read_until("ready")
    nodes, attrs = [], dict(defaults)
    for kind, rest in facts:
        if kind == "attr":
            name, tensor_type, data = rest.split(" ")
            attrs[name] = decode_attribute(int(tensor_type), bytes.fromhex(data))
        elif kind == "node":
            inputs = [Tensor("", parse_dims(dims)) for dims in rest.split()]
            nodes.append(Node(op.op_type, "", inputs, [], op.coerce_attrs(attrs)))
            attrs = dict(defaults)
    return nodes
