"""Nodes that move elements without changing them: broadcasts, transposes, reshapes, joins and pads."""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rknn_sobel.graph.ir import BOOL
from rknn_sobel.graph.tensors import Dims, Node, position, positions
from rknn_sobel.graph.tracer.state import Refusal, agree, node
from rknn_sobel.spec import Dim

ZERO, ONE = Dim.of(0), Dim.of(1)


def view(x: Node, shape: Iterable[Dim], index: Iterable[Dim]) -> Node:
    shape, index = tuple(shape), tuple(index)
    if shape == x.shape and list(index) == positions(len(shape)):
        return x
    return node("view", x.dtype, shape, [x], index)


def axis_of(axis: Any, rank: int) -> int:
    number = operator.index(axis)
    if not -rank <= number < rank:
        raise ValueError(f"axis {number} is out of bounds for an array of {rank} dimensions")
    return number % rank


def axes_of(axes: Any, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    return [axis_of(axis, rank) for axis in (axes if isinstance(axes, tuple | list) else [axes])]


def replaced(items: Sequence[Dim], axis: int, item: Dim) -> Dims:
    return (*items[:axis], item, *items[axis + 1 :])


def remap(x: Node, axis: int, extent: Dim, index: Dim) -> Node:
    """A view that changes one axis."""
    return view(x, replaced(x.shape, axis, extent), replaced(positions(len(x.shape)), axis, index))


def common_shape(shapes: Iterable[Dims]) -> Dims:
    result: Dims = ()
    for shape in shapes:
        rank = max(len(result), len(shape))
        left, right = ((ONE,) * (rank - len(dims)) + dims for dims in (result, shape))
        result = tuple(
            b if a == ONE else a if b == ONE else agree(a, b) for a, b in zip(left, right, strict=True)
        )
    return result


def broadcast(x: Node, shape: Dims) -> Node:
    if x.shape == shape:
        return x
    extra = len(shape) - len(x.shape)
    if extra < 0:
        raise ValueError(f"cannot broadcast {list(x.shape)} to {list(shape)}")
    for have, want in zip(x.shape, shape[extra:], strict=True):
        if have != ONE:
            agree(have, want)
    return view(
        x,
        shape,
        [ZERO if n == ONE != shape[extra + a] else position(extra + a) for a, n in enumerate(x.shape)],
    )


def elementwise(op: str, *args: Node, dtype: Any = None) -> Node:
    shape = common_shape(arg.shape for arg in args)
    if axis := next((arg.outermost for arg in args if arg.outermost and len(arg.shape) == len(shape)), 0):
        order = [axis, *(other for other in range(len(shape)) if other != axis)]
        moved = (transpose(broadcast(arg, shape), order) for arg in args)
        return with_first_at(elementwise(op, *moved, dtype=dtype), axis)
    return node(op, dtype or args[-1].dtype, shape, [broadcast(arg, shape) for arg in args])


def choose(conditions: Iterable[Dim], inside: Node, outside: Node) -> Node:
    """``inside`` where each condition, a ``Dim`` of positions, is at least 0."""
    masks = [node("holds", BOOL, inside.shape, value=condition) for condition in conditions]
    while len(masks) > 1:
        masks.append(elementwise("and", masks.pop(), masks.pop()))
    return elementwise("where", masks[0], inside, outside) if masks else inside


def transpose(x: Node, order: Sequence[int]) -> Node:
    if sorted(order) != list(range(len(x.shape))):
        raise ValueError("axes don't match the array")
    index = [position(list(order).index(axis)) for axis in range(len(order))]
    return view(x, [x.shape[axis] for axis in order], index)


def with_first_at(x: Node, axis: int) -> Node:
    """``x`` with its first axis moved. What is computed from it keeps that layout, to load densely."""
    result = transpose(x, [*range(1, axis + 1), 0, *range(axis + 1, len(x.shape))])
    result.outermost = axis or result.outermost
    return result


def expand(x: Node, axes: Sequence[int]) -> Node:
    """New axes of size 1, at these places of the result."""
    rank = len(x.shape) + len(axes)
    extents = iter(x.shape)
    shape = [ONE if axis in axes else next(extents) for axis in range(rank)]
    return view(x, shape, [position(axis) for axis in range(rank) if axis not in axes])


def reshape(x: Node, shape: Sequence[Dim]) -> Node:
    """Axes are matched in groups of equal size, so that the untouched ones keep plain indices."""
    shape = list(shape)
    if (unknown := Dim.of(-1)) in shape:
        ours, theirs = Counter(x.shape), Counter(shape)  # equal sizes cancel, which a division cannot see
        rest = Dim.product((ours - theirs).elements()) // -Dim.product((theirs - ours).elements())
        shape[shape.index(unknown)] = rest
    agree(Dim.product(x.shape), Dim.product(shape))
    old, new = ([axis for axis, n in enumerate(dims) if n != ONE] for dims in (x.shape, shape))
    index = [ZERO] * len(x.shape)
    while old:
        pairs = ((i, j) for i in range(1, len(old) + 1) for j in range(1, len(new) + 1))
        sizes = {
            p: (Dim.product(x.shape[a] for a in old[: p[0]]), Dim.product(shape[a] for a in new[: p[1]]))
            for p in pairs
        }
        i, j = next((p for p in sizes if _is_split(*sizes[p])), (len(old), len(new)))
        if (i, j) != (len(old), len(new)):
            agree(*sizes[i, j])
        flat = ZERO
        for axis in new[:j]:
            flat = flat * shape[axis] + position(axis)
        for axis in reversed(old[1:i]):
            flat, index[axis] = flat // x.shape[axis], flat % x.shape[axis]
        index[old[0]] = flat
        old, new = old[i:], new[j:]
    return view(x, shape, index)


def _is_split(size: Dim, parts: Dim) -> bool:
    """Whether ``parts`` is ``size``, or is so if nothing is left over, as ``H//2*2`` is."""
    factor = math.gcd(*(coefficient for _, coefficient in parts.terms))
    return parts == size or (size.constant is None and factor > 1 and parts == size // factor * factor)


def concatenate(pieces: Sequence[Node], axis: int) -> Node:
    pieces = [piece for piece in pieces if piece.shape[axis] != ZERO] or pieces[:1]
    shape = replaced(pieces[0].shape, axis, sum((piece.shape[axis] for piece in pieces), ZERO))
    for piece in pieces:
        others = replaced(piece.shape, axis, shape[axis])
        shape = tuple(agree(a, b) for a, b in zip(shape, others, strict=True))
    result, start = None, ZERO
    for piece in pieces:
        along = Dim.apply("clamp", position(axis) - start, piece.shape[axis])
        placed = view(piece, shape, replaced(positions(len(shape)), axis, along))
        result = placed if result is None else choose([position(axis) - start], placed, result)
        start += piece.shape[axis]
    assert result is not None
    return result


def stack(pieces: Sequence[Node], axis: int) -> Node:
    """Pieces of one shape and dtype, which share so much work that they are best computed together."""
    if len(pieces) == 1:
        return expand(pieces[0], [axis])
    shape = pieces[0].shape
    return node("stack", pieces[0].dtype, (*shape[:axis], Dim.of(len(pieces)), *shape[axis:]), pieces, axis)


def unstack(x: Node, axes: Sequence[int]) -> list[Node]:
    """``x`` at each place along some fixed axes, in row-major order."""
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape, index = [x.shape[axis] for axis in others], dict(zip(others, positions(len(others)), strict=True))
    pieces = []
    for places in itertools.product(*(range(x.shape[axis].offset) for axis in axes)):
        index |= zip(axes, map(Dim.of, places), strict=True)
        pieces.append(view(x, shape, [index[axis] for axis in range(len(x.shape))]))
    return pieces


def pad(x: Node, widths: Sequence[tuple[Dim, Dim]], mode: str, fills: Sequence[tuple[Node, Node]]) -> Node:
    """``fills`` are the values before and after, on each axis, for the mode "constant"."""
    if mode not in ("constant", "edge", "reflect", "wrap", "symmetric"):
        raise Refusal(f"np.pad with mode={mode!r}")
    for axis, (before, after) in enumerate(widths):
        if before == after == ZERO:
            continue
        size, at = x.shape[axis], position(axis) - before
        if mode == "symmetric":
            index = Dim.apply("min", at % (2 * size), (-at - 1) % (2 * size))
        else:
            index = Dim.apply({"reflect": "reflect", "wrap": "mod"}.get(mode, "clamp"), at, size)
        x = remap(x, axis, size + before + after, index)
        if mode == "constant":
            x = choose([size - 1 - at], choose([at], x, fills[axis][0]), fills[axis][1])
    return x
