"""The operators that have a built-in spec, whose function serves other dtypes too."""

import numpy as np

from rknn_sobel.ops.cum_sum import cum_sum as _cum_sum
from rknn_sobel.ops.deform_conv import deform_conv as _deform_conv
from rknn_sobel.ops.einsum import einsum as _einsum
from rknn_sobel.ops.gather_nd import gather_nd as _gather_nd
from rknn_sobel.ops.instance_normalization import instance_normalization as _instance_normalization
from rknn_sobel.ops.top_k import top_k as _top_k
from rknn_sobel.ops.trilu import trilu as _trilu

cum_sum, deform_conv, einsum = _cum_sum.function, _deform_conv.function, _einsum.function
gather_nd, trilu = _gather_nd.function, _trilu.function
instance_normalization = _instance_normalization.function
_signed_top_k = _top_k.function


def top_k(x: np.ndarray, *, k: int, axis: int, largest: int, sorted: int) -> tuple[np.ndarray, np.ndarray]:
    return _signed_top_k(x if x.dtype.kind == "f" else x.astype(np.int64), k=k, axis=axis, largest=largest)
