"""Reading, scanning and rewriting ONNX models, and one-node models for both stacks."""

from rknn_sobel.onnx_io.loading import load_model
from rknn_sobel.onnx_io.nodes import Model, ModelNode, match, model_nodes, open_model
from rknn_sobel.onnx_io.scanning import Finding, Verdict, scan
from rknn_sobel.onnx_io.single import STACKS, one_node_model
from rknn_sobel.onnx_io.tensors import TensorType

__all__ = [
    "STACKS",
    "Finding",
    "Model",
    "ModelNode",
    "TensorType",
    "Verdict",
    "load_model",
    "match",
    "model_nodes",
    "one_node_model",
    "open_model",
    "scan",
]
