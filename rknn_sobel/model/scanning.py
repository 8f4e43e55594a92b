"""Which nodes of a model need a custom op, by our table. ``rknn.converter.survey`` asks the real tools."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from rknn_sobel.errors import InputError
from rknn_sobel.model import graphs, inference, lowering, nodes, support, vendor
from rknn_sobel.model.graphs import name_of, type_of
from rknn_sobel.model.loading import InputShapes, ModelSource
from rknn_sobel.model.nodes import Model
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.spec import Op


class Verdict(enum.Enum):
    """What becomes of a node that is left as it is."""

    NPU = "npu"
    CPU = "cpu"
    FOLDED = "folded"
    UNKNOWN = "unknown"
    CUSTOM = "custom"
    REFUSED = "refused"
    DATA_DEPENDENT = "data-dependent"
    WRONG = "wrong"
    FAILS = "fails"
    CRASHES = "crashes"

    @property
    def is_trouble(self) -> bool:
        return self not in (Verdict.NPU, Verdict.CPU, Verdict.FOLDED, Verdict.UNKNOWN)

    @property
    def words(self) -> str:
        return {
            Verdict.NPU: "runs on the NPU",
            Verdict.CPU: "runs on the CPU",
            Verdict.FOLDED: "is computed during conversion",
            Verdict.UNKNOWN: "is not in our table",
            Verdict.CUSTOM: "is not an ONNX operator",
            Verdict.REFUSED: "is refused by the converter",
            Verdict.DATA_DEPENDENT: "is refused by the converter: its shape depends on the data",
            Verdict.WRONG: "converts, then gives wrong values in the runtime",
            Verdict.FAILS: "converts, then fails in the runtime",
            Verdict.CRASHES: "converts, then crashes the runtime",
        }[self]


@dataclass(frozen=True)
class Finding:
    """One node. ``source`` says who gave the verdict: "table", "converter" or "runtime".

    ``op`` is the spec that can stand for the node. If one of that name cannot, ``obstacle`` says why.
    ``inputs`` and ``outputs`` pair each tensor's name with its type, and ``constants`` holds the values of
    the small constant inputs.
    """

    name: str
    op_type: str
    verdict: Verdict
    source: str
    op: Op | None
    obstacle: str
    inputs: list[tuple[str, TensorType]]
    outputs: list[tuple[str, TensorType]]
    attrs: dict[str, Any]
    constants: dict[str, Any]
    detail: str = ""

    @property
    def needs_custom_op(self) -> bool:
        """Whether a custom op would fix it. None can give a tensor whose shape depends on the data."""
        return self.verdict.is_trouble and self.verdict is not Verdict.DATA_DEPENDENT

    @property
    def needs_spec(self) -> bool:
        return self.needs_custom_op and self.op is None


def scan(
    source: ModelSource | Model, ops: Iterable[Op] = (), input_shapes: InputShapes = ()
) -> list[Finding]:
    """A finding for each node, in the model's order. ``ops`` are the specs that may cover them."""
    model = source if isinstance(source, Model) else nodes.open_model(source, ops, input_shapes)
    return [_examine(node, model) for node in model.graph]


def cpu_layer_verdict(op_type: str) -> Verdict:
    """What the runtime does with a layer that the converter has put on the CPU."""
    if op_type in vendor.NO_CPU_KERNEL | vendor.FAULTY_CPU_KERNEL:
        return Verdict.CRASHES
    if op_type in vendor.LEFT_TO_CUSTOM_OP:
        return Verdict.FAILS
    return Verdict.CPU if op_type in vendor.CPU_KERNEL else Verdict.UNKNOWN


def _examine(node: ir.Node, model: Model) -> Finding:
    op, obstacle = model.op_for(node), ""
    verdict, detail = _look_up(node), ""
    if verdict is Verdict.DATA_DEPENDENT:
        op = None
    try:
        if op:
            nodes.match(node, op)
    except InputError as error:
        op, obstacle = None, str(error).removeprefix(f"node {node.name}: ")
    if not lowering.can_lower(node):
        verdict, detail = Verdict.REFUSED, f"it has no form in opset {vendor.HIGHEST_OPSET}"
    return Finding(
        name=name_of(node),
        op_type=node.op_type,
        verdict=verdict,
        source="table",
        op=op,
        obstacle=obstacle,
        inputs=[(name_of(value), type_of(value)) for value in node.inputs],
        outputs=[(name_of(value), type_of(value)) for value in node.outputs],
        attrs={} if verdict is Verdict.FOLDED else graphs.given_attributes(node),
        constants={
            name_of(v): array for v in node.inputs if (array := inference.small_constant(v)) is not None
        },
        detail=detail,
    )


def _look_up(node: ir.Node) -> Verdict:
    if graphs.schema_of(node) is None:
        return Verdict.CUSTOM
    if inference.is_folded(node):
        return Verdict.FOLDED
    if node.op_type in vendor.DATA_DEPENDENT:
        return Verdict.DATA_DEPENDENT
    if node.op_type in ("Pad", "ScatterND", "TopK") and support.is_surely_wrong(node):
        return Verdict.WRONG
    is_float = graphs.dtype_of(graphs.input_of(node, 0)).kind == "f"
    if vendor.goes_to_npu(node.op_type, graphs.given_attributes(node), is_float):
        return Verdict.NPU
    return cpu_layer_verdict(node.op_type)


def isolate(node: ir.Node) -> Model | None:
    """A model of this node alone, or None if the shape of an input is not known."""
    proto = graphs.alone(node, inference.constant)
    if not proto.graph.input or any(TensorType.of(value.type).shape is None for value in proto.graph.input):
        return None
    return nodes.open_model(proto)
