"""``CastLike(x, y)`` is ``Cast(x)`` to the dtype of ``y``."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.graphs import inputs_of
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("CastLike", "a Cast", When.ALWAYS, needs_shapes=False)
def cast_like(node: ir.Node, g: Builder) -> Replacement:
    x, like = inputs_of(node)
    return None if like.dtype is None else g.Cast(x, to=int(like.dtype))
