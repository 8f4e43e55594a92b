"""ONNX models: reading them, planning what becomes of each node, and preparing them for the converter.

The converter's interpreter has no onnx-ir. It imports only ``layout``, ``protos`` and ``tensors``, so the
names here are imported when first used.
"""

from typing import TYPE_CHECKING

from rknn_sobel.support.lazy import lazy_names

if TYPE_CHECKING:
    from rknn_sobel.model.decisions import Action, Decision, Padding, Plan
    from rknn_sobel.model.loading import load_model
    from rknn_sobel.model.nodes import Model, ModelNode, match, model_nodes, open_model
    from rknn_sobel.model.one_node import STACKS, one_node_model
    from rknn_sobel.model.planning import plan, without_noise
    from rknn_sobel.model.scanning import Finding, Verdict, scan
    from rknn_sobel.model.tensors import TensorType

__all__ = [
    "STACKS",
    "Action",
    "Decision",
    "Finding",
    "Model",
    "ModelNode",
    "Padding",
    "Plan",
    "TensorType",
    "Verdict",
    "load_model",
    "match",
    "model_nodes",
    "one_node_model",
    "open_model",
    "plan",
    "scan",
    "without_noise",
]

__getattr__ = lazy_names(
    __name__,
    {
        "decisions": "Action Decision Padding Plan",
        "loading": "load_model",
        "nodes": "Model ModelNode match model_nodes open_model",
        "one_node": "STACKS one_node_model",
        "planning": "plan without_noise",
        "scanning": "Finding Verdict scan",
        "tensors": "TensorType",
    },
)
