"""Rockchip's converter, rknn-toolkit2, driven in an interpreter of its own.

That interpreter imports ``op_object`` and ``worker`` and has no onnx-ir, so the names here are imported when
first used.
"""

from typing import TYPE_CHECKING

from rknn_sobel.support.lazy import lazy_names

if TYPE_CHECKING:
    from rknn_sobel.rknn.converter.conversion import Conversion, convert, how_to_feed, input_types
    from rknn_sobel.rknn.converter.install import find_toolkit, set_up
    from rknn_sobel.rknn.converter.one_node import one_node_rknn
    from rknn_sobel.rknn.converter.op_object import toolkit_op
    from rknn_sobel.rknn.converter.scanning import Scan, scan
    from rknn_sobel.rknn.converter.simulator import Simulator
    from rknn_sobel.rknn.converter.surveying import survey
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

__getattr__ = lazy_names(
    __name__,
    {
        "conversion": "Conversion convert how_to_feed input_types",
        "install": "find_toolkit set_up",
        "one_node": "one_node_rknn",
        "op_object": "toolkit_op",
        "scanning": "Scan scan",
        "simulator": "Simulator",
        "surveying": "survey",
        "toolkit": "Toolkit",
    },
)
