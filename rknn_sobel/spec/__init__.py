"""What an op is: the decorator, signatures and attributes. Needs NumPy alone."""

from rknn_sobel.spec.attributes import Attribute, Attrs, AttrValue
from rknn_sobel.spec.definition import Op, op
from rknn_sobel.spec.dims import Dim
from rknn_sobel.spec.signature import Shape, TensorSpec, format_shape

__all__ = ["AttrValue", "Attribute", "Attrs", "Dim", "Op", "Shape", "TensorSpec", "format_shape", "op"]
