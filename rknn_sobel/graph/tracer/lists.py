"""A list that a loop appends arrays to."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from rknn_sobel.graph.tensors import Dims, Node, positions
from rknn_sobel.graph.tracer import numbers, shapes, slices, ufuncs
from rknn_sobel.graph.tracer.array import Array, Rows, as_node
from rknn_sobel.graph.tracer.state import Refusal, require
from rknn_sobel.spec import Dim

Kind = tuple[np.dtype, Dims, bool]  # of an array: the last is whether it is a NumPy scalar


def kind_of(value: Any) -> Kind | None:
    if isinstance(value, Array):
        return value.dtype, value.contents[0].shape, value.is_scalar
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype, tuple(map(Dim.of, value.shape)), isinstance(value, np.generic)
    return None


@Sequence.register  # for ``match``
class GrowingList(Rows):
    """Its items are the first ``length`` rows of ``rows``. A loop reserves all that it will fill."""

    def __init__(self, kind: Kind, items: Iterable[Any] = ()) -> None:
        self.kind = lambda: kind  # out of the sight of a loop, which looks at every attribute
        self.rows: Array | None = None
        self.length: Any = 0
        self.is_reserved = False
        self.extend(items)

    real_class = list

    def reserve(self, more: Dim) -> None:
        dtype, shape, _ = self.kind()
        require(numbers.as_dim(self.length) + more - 1, "the list is empty")
        self._add_rows(shapes.broadcast(ufuncs.cast(0, dtype), (more, *shape)))
        self.is_reserved = True

    def _add_rows(self, x: Node) -> None:
        before = self.rows
        self.rows = Array(x if before is None else shapes.concatenate([before.node, x], 0))
        if before is not None:
            self.rows.may_share(*before.sharers)

    def append(self, item: Any) -> None:
        if kind_of(item) != self.kind():
            raise Refusal("a list that a loop fills with other things than arrays of one dtype and shape")
        if self.is_reserved and self.rows is not None:
            self.rows.reset(slices.write_row(self.rows.node, self._length, as_node(item)))
        else:
            self._add_rows(shapes.expand(as_node(item), [0]))
        assert self.rows is not None
        if isinstance(item, Array):  # a list holds the array itself, and so sees what is written to it later
            self.rows.may_share(item)
        self.length += 1

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            self.append(item)

    def __iadd__(self, items: Iterable[Any]) -> GrowingList:
        self.extend(items)
        return self

    def reverse(self) -> None:
        self.rows = self[::-1].rows

    @property
    def _length(self) -> Dim:
        if isinstance(self.length, numbers.Number) and self.length.formula.op != "size":
            raise Refusal(
                "a list whose length depends on the data (fill an array of a fixed size)", peel=False
            )
        return numbers.as_dim(self.length)

    def stacked(self) -> Array:
        if self.rows is None or self.is_reserved:
            raise Refusal("using all of a list while a loop appends to it", peel=False)
        return Array(self.rows.node)

    def __getitem__(self, key: Any) -> Any:
        if self.rows is None:
            raise IndexError("list index out of range")
        if isinstance(key, slice):
            part = GrowingList(self.kind())
            part.rows = rows = Array(self.stacked()[key].node)
            part.length = rows.shape[0]
            rows.may_share(*self.rows.sharers)
            return part
        at = numbers.as_dim(key)
        at = at + self._length if at.constant is not None and at.constant < 0 else at
        for margin in (at, self._length - 1 - at):
            require(margin, "list index out of range")
        x = self.rows.node
        item = Array(shapes.view(x, x.shape[1:], [at, *positions(len(x.shape) - 1)]), self.kind()[2])
        item.may_share(self.rows, *self.rows.sharers)
        return item

    def __len__(self) -> int:
        return operator.index(self.length)

    def __bool__(self) -> bool:
        return bool(self.length > 0)

    def __iter__(self) -> Iterator[Any]:
        return self.iterate()

    def __repr__(self) -> str:
        return self.as_text("<traced list>")

    def __eq__(self, other: object) -> bool:
        raise Refusal("comparing a list that a loop has filled", peel=False)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(list, name):
            raise Refusal(f".{name} of a list that a loop fills", peel=False)
        raise AttributeError(f"'list' object has no attribute {name!r}")
