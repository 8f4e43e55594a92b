"""Rockchip's converter, rknn-toolkit2, driven in an interpreter of its own."""

from rknn_sobel.rknn.converter.conversion import Conversion, convert
from rknn_sobel.rknn.converter.install import find_toolkit, set_up
from rknn_sobel.rknn.converter.op_object import toolkit_op
from rknn_sobel.rknn.converter.survey import survey
from rknn_sobel.rknn.converter.toolkit import Toolkit

__all__ = ["Conversion", "Toolkit", "convert", "find_toolkit", "set_up", "survey", "toolkit_op"]
