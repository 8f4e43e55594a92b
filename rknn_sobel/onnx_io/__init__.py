"""Reading, scanning and rewriting ONNX models, and one-node models for both stacks."""

from rknn_sobel.onnx_io.loading import load_model
from rknn_sobel.onnx_io.nodes import ModelNode, model_nodes
from rknn_sobel.onnx_io.single import STACKS, one_node_model

__all__ = ["STACKS", "ModelNode", "load_model", "model_nodes", "one_node_model"]
