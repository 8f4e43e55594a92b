"""Rockchip's converter, rknn-toolkit2, driven in an interpreter of its own."""

from rknn_sobel.rknn.converter.conversion import Conversion, convert, how_to_feed, input_types
from rknn_sobel.rknn.converter.install import find_toolkit, set_up
from rknn_sobel.rknn.converter.one_node import one_node_rknn
from rknn_sobel.rknn.converter.op_object import toolkit_op
from rknn_sobel.rknn.converter.scan import Scan, scan
from rknn_sobel.rknn.converter.simulator import Simulator
from rknn_sobel.rknn.converter.survey import survey
from rknn_sobel.rknn.converter.toolkit import Toolkit

__all__ = [
    "Conversion",
    "Scan",
    "Simulator",
    "Toolkit",
    "convert",
    "find_toolkit",
    "how_to_feed",
    "input_types",
    "one_node_rknn",
    "scan",
    "set_up",
    "survey",
    "toolkit_op",
]
