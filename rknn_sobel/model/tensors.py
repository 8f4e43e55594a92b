"""A tensor's dtype and shape, as far as they are known."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from rknn_sobel.spec import Shape, format_shape


@dataclass(frozen=True)
class TensorType:
    """What is known of a tensor. ``dims`` is None for an unknown rank, and holds None for an unknown size."""

    dtype: np.dtype | None = None
    dims: tuple[int | None, ...] | None = None

    @staticmethod
    def of(proto: onnx.TypeProto) -> TensorType:
        tensor = proto.tensor_type
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)) if tensor.elem_type else None
        sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
        dims = tuple(size if size >= 0 else None for size in sizes)
        return TensorType(dtype, dims if tensor.HasField("shape") else None)

    @property
    def shape(self) -> Shape | None:
        """The sizes, if all are known."""
        if self.dims is None or None in self.dims:
            return None
        return tuple(size for size in self.dims if size is not None)

    def value_info(self, name: str) -> onnx.ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(self.dtype or np.dtype(np.float32))
        return helper.make_tensor_value_info(name, element, self.dims)

    def __str__(self) -> str:
        dims = "of unknown shape" if self.dims is None else format_shape(size or "?" for size in self.dims)
        return dims if self.dtype is None else f"{self.dtype} {dims}"
