"""Shapes and values on which backends tend to go wrong, for any signature."""

from __future__ import annotations

import bisect
import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.spec import Attrs, Dim, Op, Shape, TensorSpec, value_ranges
from rknn_sobel.spec.signature import bind_sizes, evaluate_shape
from rknn_sobel.spec.value_ranges import Bounds

KINDS = ("noise", "low contrast", "extremes", "scene", "small values")

# (batch, channels, height, width) above the smallest valid size. The widths stand on either side of the
# vector lengths and of a 256-wide tile; the last rows need several tiles, strips and threads.
_STEPS = (
    (0, 0, 0, 0),
    (0, 0, 0, 1),
    (0, 1, 1, 0),
    (1, 2, 2, 4),
    (0, 0, 4, 7),
    (0, 3, 1, 15),
    (2, 1, 3, 16),
    (0, 2, 7, 30),
    (0, 7, 2, 31),
    (1, 0, 16, 32),
    (0, 8, 5, 64),
    (0, 1, 66, 2),
    (0, 2, 8, 127),
    (1, 0, 9, 256),
    (0, 1, 300, 18),
    (0, 0, 3, 1100),
    (1, 2, 130, 520),
)
_BATCH, _CHANNELS, _HEIGHT, _WIDTH = range(4)
_MOST_ELEMENTS, _MOST_WORK = 1 << 20, 1 << 25


@dataclass
class EdgeShapes:
    """``valid`` holds the shapes of all inputs, for each case, smallest first.

    ``rejected`` holds the spec's own complaints about shapes that its signature allows.
    """

    valid: list[list[Shape]] = field(default_factory=list)
    rejected: list[tuple[list[Shape], str]] = field(default_factory=list)


def edge_shapes(
    op: Op, attrs: Attrs | None = None, work: Callable[[list[Shape]], int] = lambda _: 0
) -> EdgeShapes:
    """The smallest valid shapes, ones around vector and tile widths, batches, and one large case.

    ``work`` tells what shapes cost. Long loops and all-pairs tables then get smaller ones.
    """
    search = _Search(op, attrs, work)
    smallest = search.smallest()
    for steps in _STEPS:
        search.add_near(smallest, steps)
    if op.example is not None or not search.found.valid:
        search.add(search.example)
    search.found.valid.sort(key=element_count)
    return search.found


def element_count(shapes: Sequence[Shape]) -> int:
    return sum(math.prod(shape) for shape in shapes)


def shapes_near(
    op: Op,
    attrs: Attrs | None,
    height: int,
    width: int,
    is_affordable: Callable[[list[Shape]], bool] = lambda _: True,
) -> list[Shape]:
    """Valid input shapes with one batch, whose two innermost free sizes are about these."""
    search = _Search(op, attrs)
    for shrink in (1,) if op.example else (1, 4, 16):  # for an input with many channels
        sizes = (1, 3, height // shrink or 1, width // shrink or 1)
        for candidate in _roundings({name: sizes[role] for name, role in search.roles.items()}, search.roles):
            shapes = search.shapes(candidate)
            is_small = shapes is not None and element_count(shapes) <= 64 * height * width
            if shapes is not None and is_small and is_affordable(shapes) and search.works(shapes):
                return shapes
    return search.example


def smaller_shapes(op: Op, attrs: Attrs | None, shapes: Sequence[Shape]) -> Iterator[list[Shape]]:
    """Shapes that the signature allows, with one size reduced: by much at first, then by little."""
    search = _Search(op, attrs)
    sizes, _ = bind_sizes(search.dims, shapes, {name: search.sizes[name] for name in op.shape_attrs})
    for name in sorted(search.roles, key=lambda name: -sizes[name]):
        size = sizes[name]
        for smaller in sorted({1, 2, 3, size // 2, size - size // 4, size - 8, size - 2, size - 1}):
            if 0 < smaller < size and (found := search.shapes(sizes | {name: smaller})):
                yield found


class _Search:
    """Tries sizes for the names in an op's inputs. Only running the spec tells whether they are valid."""

    def __init__(self, op: Op, attrs: Attrs | None, work: Callable[[list[Shape]], int] = lambda _: 0) -> None:
        self.op, self.attrs, self.work = op, op.coerce_attrs(attrs), work
        self.example = op.example_shapes(attrs)
        self.sizes = op.bind(self.example, attrs)
        self.dims = [self._dims(position, shape) for position, shape in enumerate(self.example)]
        self.roles: dict[str, int] = {}
        for dims in self.dims:
            self._assign_roles(dims)
        self.found = EdgeShapes()
        self._verdicts: dict[tuple[Shape, ...], bool] = {}

    def _dims(self, position: int, shape: Shape) -> list[Dim]:
        """The input's dimensions. Those behind ``...`` get names that keep the example's equalities."""
        tensor = self.op.inputs[position]
        dims = list(tensor.with_rank(len(shape)) or ())
        if tensor.group != tensor.name:
            return dims
        for axis in range(tensor.group_at, tensor.group_at + len(dims) - len(tensor.dims)):
            name = f".{shape[axis] if self.op.example else axis - len(dims)}"
            self.sizes[name] = shape[axis]
            dims[axis] = Dim.of(1 if shape[axis] == 1 else name)
        return dims

    def _assign_roles(self, dims: list[Dim]) -> None:
        names = list(dict.fromkeys(name for dim in dims for name in sorted(dim.names)))
        names = [name for name in names if name not in self.op.attrs]
        spatial = [name for name in names if name not in ("N", "C", "c")] or names
        for name in names:
            role = _BATCH if name == names[0] and name not in ("C", "c") else _CHANNELS
            role = _WIDTH if name == spatial[-1] else _HEIGHT if [name] == spatial[-2:-1] else role
            self.roles.setdefault(name, role)

    def shapes(self, sizes: dict[str, int]) -> list[Shape] | None:
        """The input shapes for these sizes, if the signature allows them."""
        with contextlib.suppress(InputError):
            shapes = [evaluate_shape(dims, self.sizes | sizes) for dims in self.dims]
            self.op.bind(shapes, self.attrs)
            return shapes
        return None

    def works(self, shapes: list[Shape]) -> bool:
        key = tuple(shapes)
        if key not in self._verdicts:
            zeros = [_plainest(self.op, t, shape) for t, shape in zip(self.op.inputs, shapes, strict=False)]
            try:
                self._verdicts[key] = all(result.size for result in self.op.evaluate(zeros, self.attrs))
            except InputError as error:
                self._verdicts[key] = False
                self.found.rejected.append((shapes, str(error)))
        return self._verdicts[key]

    def smallest(self) -> dict[str, int]:
        sizes = {name: self.sizes[name] for name in self.roles}
        for name in sizes:

            def is_valid(size: int, name: str = name) -> bool:
                shapes = self.shapes(sizes | {name: size})
                return shapes is not None and self.works(shapes)

            least = next(filter(is_valid, range(1, min(sizes[name], 64))), sizes[name])
            if least > 64:  # as a signal must be no shorter than its window
                least = 64 + bisect.bisect_left(range(64, least), True, key=is_valid)
            sizes[name] = least
        return sizes

    def add_near(self, smallest: dict[str, int], steps: Sequence[int]) -> None:
        # Two names in one role get two sizes, so that a backend that mixes them up is caught.
        for spread in (1, 0):
            seen = [0] * len(steps)
            sizes = {}
            for name, role in self.roles.items():
                sizes[name] = smallest[name] + steps[role] + (seen[role] * spread if steps[role] else 0)
                seen[role] += 1
            for candidate in _roundings(sizes, self.roles):
                shapes = self._within_limit(candidate, smallest)
                if shapes is not None and self.works(shapes):
                    self.add(shapes)
                    return

    def _within_limit(self, sizes: dict[str, int], smallest: dict[str, int]) -> list[Shape] | None:
        # An op whose output is large at any size, as a resize's is, must still get inputs of many sizes.
        least = self.shapes(smallest) or []
        limit = max(_MOST_ELEMENTS, 2 * self._elements(least, smallest))
        most_work = max(_MOST_WORK, 2 * self.work(least))
        while (shapes := self.shapes(sizes)) is not None and (
            self._elements(shapes, sizes) > limit or self.work(shapes) > most_work
        ):
            name = max(sizes, key=lambda name: sizes[name] - smallest[name], default=None)
            if name is None or sizes[name] <= smallest[name]:
                break
            sizes = sizes | {name: max(smallest[name], sizes[name] // 2)}
        return shapes

    def _elements(self, shapes: list[Shape], sizes: dict[str, int]) -> int:
        declared = [tensor.dims for tensor in self.op.outputs if tensor.group is None]
        outputs = [evaluate_shape(dims, self.sizes | sizes) for dims in declared]
        return max(element_count(shapes), element_count(outputs))

    def add(self, shapes: list[Shape]) -> None:
        if shapes not in self.found.valid:
            self.found.valid.append(shapes)


def _plainest(op: Op, tensor: TensorSpec, shape: Shape) -> np.ndarray:
    """Zeros, or the nearest that the input's range allows."""
    low, high = value_ranges.in_dtype(op.ranges.get(tensor.name, (0, 0)), tensor.dtype)
    return np.full(shape, min(max(0, low), high), tensor.dtype)


def _roundings(sizes: dict[str, int], roles: dict[str, int]) -> Iterator[dict[str, int]]:
    """The sizes, then the same rounded up to the multiples that strides and blocks need."""
    for multiple in (1, 2, 3, 4, 6, 8, 16, 32):
        for fixed in ((_BATCH, _CHANNELS), (_BATCH,)):
            yield {n: size if roles[n] in fixed else size + -size % multiple for n, size in sizes.items()}


def arrays(op: Op, shapes: Sequence[Shape], kind: str = "noise", seed: int = 0) -> list[np.ndarray]:
    """One array for each input. The same arguments give the same arrays."""
    generator = np.random.default_rng(
        [seed, KINDS.index(kind), *(size for shape in shapes for size in shape)]
    )
    gentle = bool(op.atol or op.rtol)
    return [
        values(shape, tensor.dtype, kind, generator, gentle=gentle, within=op.ranges.get(tensor.name))
        for tensor, shape in zip(op.inputs, shapes, strict=False)
    ]


def index_bounds(shapes: Sequence[Shape], attrs: Attrs, *, signed: bool) -> list[tuple[int, int]]:
    """Bounds that indices from data may have to keep, widest first. ``signed`` allows negative ones."""
    known = [*(size for shape in shapes for size in shape), *attrs.values()]
    sizes = sorted({size for size in known if isinstance(size, int) and size > 2}, reverse=True)
    lows = (-1, 0) if signed else (0,)
    return [(low * size, size - 1) for size in (*sizes[:3], *sizes[3:][-2:], 2, 1) for low in lows]


def as_indices(op: Op, given: Sequence[np.ndarray], low: int, high: int) -> list[np.ndarray]:
    """The arrays, with the integers that have no declared range wrapped into these bounds."""
    return [
        np.asarray(array.astype(np.int64) % (high - low + 1) + low).astype(array.dtype)
        if array.dtype.kind in "iu" and tensor.name not in op.ranges
        else array
        for tensor, array in zip(op.inputs, given, strict=False)
    ]


def values(
    shape: Shape,
    dtype: np.dtype,
    kind: str,
    generator: np.random.Generator,
    *,
    gentle: bool = False,
    within: Bounds | None = None,
) -> np.ndarray:
    """An array of one of ``KINDS``.

    ``gentle`` keeps floats near 1. An op with a tolerance needs that: a sum in another order differs in
    proportion to its largest term, and no fixed tolerance covers terms of every size.
    """
    dtype = np.dtype(dtype)
    if within is not None:
        return _within(shape, dtype, kind, generator, value_ranges.in_dtype(within, dtype))
    if kind == "extremes":
        return np.asarray(generator.choice(edge_values(dtype, gentle=gentle), shape))
    if dtype.kind == "b":
        chance = {"low contrast": 0.95, "small values": 0.05}.get(kind, 0.5)
        return np.asarray(_scene_like(shape) > 150 if kind == "scene" else generator.random(shape) < chance)
    if dtype.kind == "f":
        return np.asarray(_floats(shape, kind, generator, gentle)).astype(dtype)
    limits = np.iinfo(dtype)
    if kind == "scene":
        return np.asarray(_scene_like(shape).astype(np.int16) - 128 * (dtype == np.int8)).astype(dtype)
    ranges = {"noise": (limits.min, limits.max), "low contrast": (96, 112), "small values": (0, 1)}
    return np.asarray(generator.integers(*ranges[kind], shape, dtype, endpoint=True))


def _within(
    shape: Shape, dtype: np.dtype, kind: str, generator: np.random.Generator, bounds: Bounds
) -> np.ndarray:
    low, high = bounds
    if kind == "extremes":
        inside = [value for value in edge_values(dtype).tolist() if low <= value <= high]
        return np.asarray(
            generator.choice(np.array(inside + [low, high] * (1 + len(inside) // 4), dtype), shape)
        )
    if kind == "small values":
        nearest = min(max(0, low), high)
        return value_ranges.draw(generator, shape, dtype, (max(low, nearest - 1), min(high, nearest + 1)))
    if kind == "noise":
        return value_ranges.draw(generator, shape, dtype, bounds)
    shares = _scene_like(shape) / 255 if kind == "scene" else generator.uniform(0.38, 0.44, shape)
    return value_ranges.stretch(shares, dtype, bounds)


def _floats(shape: Shape, kind: str, generator: np.random.Generator, gentle: bool) -> np.ndarray:
    if kind == "scene":
        return _scene_like(shape) / 255
    if kind == "low contrast":
        return generator.uniform(0.4, 0.6, shape) if gentle else generator.uniform(96, 112, shape)
    if kind == "small values":
        return generator.uniform(-1.1, 1.1, shape)
    scale = 1 if gentle else 4.0 ** generator.integers(-3, 5, shape)
    return generator.standard_normal(shape) * scale


def edge_values(dtype: np.dtype, *, gentle: bool = False) -> np.ndarray:
    """The limits of a dtype's range, and the values at which rounding and narrower dtypes change course."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        turns = [0, 1, 2, *(2**bits + step for bits in (7, 8, 11, 15, 16, 24) for step in (-1, 0, 1))]
        inside = [value for turn in turns for value in (turn, -turn) if limits.min <= value <= limits.max]
        extremes = [limits.min, limits.min + 1, limits.max - 1, limits.max]
        return np.array(inside + extremes * max(1, len(inside) // 4), dtype)
    info = np.finfo(dtype)
    sizes = [0.0, 0.0, 0.5, 1.0, 1.0 + float(info.eps), 1.5, 2.5, float(info.tiny)]
    if not gentle:
        sizes += [127.5, 255.0, 255.5, 2049.0, 65504.0, float(info.max), float(info.smallest_subnormal)]
    return np.array([*sizes, *(-size for size in sizes), np.inf, -np.inf, np.nan], dtype)


def _scene_like(shape: Shape) -> np.ndarray:
    """The scene, stretched over the two longest axes and moved along in each of the others."""
    picture = _small_scene()
    grid = np.indices(shape, sparse=True)
    longest = sorted(sorted(range(len(shape)), key=lambda axis: shape[axis])[-2:])
    place = [0] * (2 - len(longest)) + [grid[axis] / shape[axis] for axis in longest]
    others = [axis for axis in range(len(shape)) if axis not in longest]
    colour = next((axis for axis in reversed(others) if shape[axis] == 3), None)
    shift = sum(grid[axis] * 7 for axis in others if axis != colour)
    rows, columns = (np.asarray(part * size, int) for part, size in zip(place, picture.shape, strict=False))
    stretched = picture[rows, (columns + shift) % picture.shape[1], 1 if colour is None else grid[colour]]
    return np.broadcast_to(stretched, shape)


@functools.cache
def _small_scene() -> np.ndarray:
    from rknn_sobel.support.scene import scene

    return scene(240, 320, samples=1)
