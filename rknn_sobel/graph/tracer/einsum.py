"""``np.einsum``: each operand is a view over all the equation's indices, and their product is summed."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rknn_sobel.graph.ir import FLOAT16, FLOAT32
from rknn_sobel.graph.tensors import Node, position
from rknn_sobel.graph.tracer import reductions, shapes, ufuncs
from rknn_sobel.graph.tracer.array import Array, as_array, as_node
from rknn_sobel.graph.tracer.functions import numpy
from rknn_sobel.graph.tracer.shapes import ONE, ZERO
from rknn_sobel.graph.tracer.state import Refusal
from rknn_sobel.spec import Dim

Label = str | int  # a letter, or an axis under "...", counted back from -1


@numpy("einsum")
def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Node | Array:
    if not isinstance(subscripts, str):
        raise Refusal("np.einsum with lists for subscripts")
    arrays = ufuncs.promoted(*map(as_node, operands))
    terms, kept = _parse(subscripts, [len(x.shape) for x in arrays])
    sizes: dict[Label, Dim] = dict.fromkeys(kept, ONE)
    for x, term in zip(arrays, terms, strict=True):
        for label, size in zip(term, x.shape, strict=True):
            (sizes[label],) = shapes.common_shape([(sizes.get(label, ONE),), (size,)])
    places = {label: position(axis) for axis, label in enumerate(sizes)}

    def spread(x: Node, term: Sequence[Label]) -> Node:
        index = [ZERO if size == ONE else places[label] for label, size in zip(term, x.shape, strict=True)]
        return shapes.view(ufuncs.cast(x, FLOAT32 if x.dtype == FLOAT16 else x.dtype), sizes.values(), index)

    if len(arrays) == 1 and kept and len(kept) == len(sizes):  # with nothing to sum, NumPy gives a view
        return as_array(operands[0]).viewed(lambda x: ufuncs.cast(spread(x, terms[0]), x.dtype))
    product = functools.reduce(ufuncs.UFUNCS["multiply"], map(spread, arrays, terms))
    total = reductions.reduce("sum", product, tuple(range(len(kept), len(sizes))), product.dtype)
    return ufuncs.cast(total, arrays[0].dtype)


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[list[Label]], list[Label]]:
    """The labels of each operand's axes, and of the result's."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    texts = left.split(",")
    dots = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks, strict=True)]
    terms = list(map(_labels, texts, dots))
    if not arrow:
        right = "..." + "".join(
            sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
        )
    kept, used = _labels(right, max(dots)), {label for term in terms for label in term}
    summed = used.difference(kept)
    letters = all(label.isascii() and label.isalpha() for label in used if isinstance(label, str))
    if not letters or len(used) != len(kept) + len(summed) or any(isinstance(label, int) for label in summed):
        raise ValueError(f"{subscripts!r} is not an equation for these operands")
    return terms, kept


def _labels(text: str, dots: int) -> list[Label]:
    before, ellipsis, after = text.partition("...")
    return [*before, *range(-dots if ellipsis else 0, 0), *after]
