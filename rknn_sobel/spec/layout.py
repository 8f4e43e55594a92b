"""The layouts that a spec's tensor may have in a model. Adding one is adding a value to ``LAYOUTS``."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from rknn_sobel.errors import InputError
from rknn_sobel.spec.signature import Shape, TensorSpec, format_shape

LAYOUT_ATTR = "rs_layout"
TO_PLANAR = (0, 3, 1, 2)
FROM_PLANAR = (0, 2, 3, 1)
CHANNEL_NAMES = ("C", "c")
_MOST_CHANNELS = 16

_Size = TypeVar("_Size")  # an int, or a Dim while tracing


@dataclass(frozen=True)
class Layout:
    """How a tensor lies in memory. This class is the layout that the spec declares; others override it.

    ``store`` and ``load`` get NumPy's arrays and the tracer's, so they are both the reference and the
    compiled code. The stored shape may have more axes than the spec's, and padding.
    """

    name: str  # in a node's rs_layout
    words: str  # in messages

    def accepts(self, tensor: TensorSpec) -> bool:
        return True

    def stored_shape(self, shape: Sequence[_Size]) -> tuple[_Size, ...]:
        return tuple(shape)

    def spec_shape(self, tensor: TensorSpec, stored: Shape) -> Shape:
        """The inverse of ``stored_shape``. Raises InputError for a shape that cannot be in this layout."""
        missing = len(tensor.dims) - len(stored)
        return (1,) * missing + stored if 0 < missing <= tensor.droppable else stored

    def store(self, array: Any) -> Any:
        return array

    def load(self, stored: Any, shape: Sequence[Any]) -> Any:
        """The inverse of ``store``. ``shape`` is the result's, since padding hides it."""
        return stored


class _Planar(Layout):
    """``[N,c,H,W]``, for a tensor that is declared ``[N,H,W,c]``."""

    def accepts(self, tensor: TensorSpec) -> bool:
        if tensor.group or len(tensor.dims) != 4:
            return False
        height, channels = tensor.dims[1].constant, tensor.dims[3].constant
        if channels is None:
            return tensor.dims[3].name in CHANNEL_NAMES
        return channels <= _MOST_CHANNELS and (height is None or height > channels)

    def stored_shape(self, shape: Sequence[_Size]) -> tuple[_Size, ...]:
        return tuple(shape[axis] for axis in TO_PLANAR)

    def spec_shape(self, tensor: TensorSpec, stored: Shape) -> Shape:
        if len(stored) != 4:
            raise InputError(f"{tensor.name} has shape {format_shape(stored)}, but must be {tensor}.")
        return tuple(stored[axis] for axis in FROM_PLANAR)

    def store(self, array: Any) -> Any:
        return array.transpose(TO_PLANAR)

    def load(self, stored: Any, shape: Sequence[Any]) -> Any:
        return stored.transpose(FROM_PLANAR)


DECLARED = Layout("NHWC", "as declared")
PLANAR = _Planar("NCHW", "planar")
#: In the order in which they are tried.
LAYOUTS = (DECLARED, PLANAR)


def layout_named(name: object) -> Layout:
    """The layout that a node's ``rs_layout`` asks for."""
    return next((layout for layout in LAYOUTS if layout.name == name), DECLARED)


@dataclass(frozen=True)
class Arrangement:
    """The layout of each of a node's tensors. ``others`` has those that are not as declared, by name."""

    others: frozenset[tuple[str, Layout]] = frozenset()

    def __getitem__(self, tensor: TensorSpec) -> Layout:
        return dict(self.others).get(tensor.name, DECLARED)

    def put(self, layout: Layout, tensors: Iterable[TensorSpec]) -> Arrangement:
        """With ``layout`` for each of these tensors that accepts it."""
        chosen = dict(self.others) | {tensor.name: layout for tensor in tensors if layout.accepts(tensor)}
        return Arrangement(frozenset(item for item in chosen.items() if item[1] != DECLARED))

    @property
    def layout(self) -> Layout:
        """The one that a node with this arrangement asks for."""
        return max((layout for _, layout in self.others), key=LAYOUTS.index, default=DECLARED)

    def stored_shapes(self, tensors: Sequence[TensorSpec], shapes: Sequence[Shape]) -> list[Shape]:
        return [self[tensor].stored_shape(shape) for tensor, shape in zip(tensors, shapes, strict=False)]

    def load(
        self, tensors: Sequence[TensorSpec], arrays: Sequence[Any], shapes: Sequence[Shape]
    ) -> list[Any]:
        """A node's arrays in the spec's layout, with the dimensions of 1 that the node has dropped."""
        triples = zip(tensors, arrays, shapes, strict=False)
        return [self[tensor].load(array, shape).reshape(shape) for tensor, array, shape in triples]
