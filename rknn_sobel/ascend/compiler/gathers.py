"""Loads whose lanes each have an index of their own: from data, or from a reshape.

A constant table lies whole in the Unified Buffer. Any other array has a cache there. For each tile the kernel
finds the box that its indices span, and copies that unless the cache has it. A larger box goes through in
bands, and an array that fits is copied once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rknn_sobel.ascend.chips import BLOCK_BYTES, Chip
from rknn_sobel.ascend.compiler.addressing import Addressing
from rknn_sobel.ascend.compiler.arithmetic import Arithmetic
from rknn_sobel.ascend.compiler.indices import ONE, Step, lanes
from rknn_sobel.ascend.compiler.program import (
    BITS,
    FLOAT,
    HALF,
    INT32,
    MASK,
    Cache,
    Program,
    Scalar,
    Tensor,
    Value,
    Vector,
)
from rknn_sobel.ascend.compiler.storage import stored_type
from rknn_sobel.ascend.compiler.sweep import Sweep
from rknn_sobel.graph import Buffer, Expr, Table
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

_CACHED_SHARE = 4  # the caches together take a quarter of the Unified Buffer
_GATHER_CALLS = Dim.of(40)


class Gathers:
    def __init__(self, sweep: Sweep, program: Program, addressing: Addressing, chip: Chip) -> None:
        self._sweep, self._program, self._addressing = sweep, program, addressing
        self._over = Arithmetic(program, chip, lanes())
        self._caches: dict[tuple[Buffer, int], Cache] = {}
        boxes = {
            (load.value, self._split(load)) for load in sweep.gathers if not isinstance(load.value, Table)
        }
        self._cache_bytes = chip.usable_ub_bytes // _CACHED_SHARE // max(len(boxes), 1)

    def from_table(self, table: Vector, load: Expr, indices: Mapping[Expr, Value]) -> Vector:
        place = self._flat(load, slice(None), indices)
        return self._program.gather(table, self._over.binary("Mul", INT32, place, BITS[table.type] // 8))

    def from_memory(self, load: Expr, indices: Mapping[Expr, Value]) -> Vector:
        array, split = load.value, self._split(load)
        if (array, split) not in self._caches:
            self._caches[array, split] = self._cache(array, split)
        cache = self._caches[array, split]
        line, place = (
            self._over.vector(self._flat(load, part, indices), INT32)
            for part in (slice(split), slice(split, None))
        )
        type = cache.held.type
        return self._program.call(
            "GatherGlobal",
            type,
            lanes(),
            cache,
            line,
            place,
            scratch=(INT32, FLOAT, MASK),
            cost=_GATHER_CALLS,
        )

    def band(self, array: Buffer) -> Tensor:
        """Room for a part of an array, which a scatter updates."""
        return self._room(array, stored_type(array.dtype), BITS[stored_type(array.dtype)] // 8)

    def _split(self, load: Expr) -> int:
        """How many of the array's axes number the lines of a box. The others lie along each line."""
        if not load.args and _divisions([load.value.address(load.index)]) < _divisions(load.dims):
            return 0  # a reshape, whose elements are neighbours in memory
        names = [item.names if isinstance(item, Dim) else item.axes for item in load.index]
        moving = [
            at
            for at, own in enumerate(names)
            if not own.isdisjoint(set(self._sweep.tile_axes) - {self._sweep.channel})
        ]
        return moving[-1] if len(moving) > 1 else 0

    def _flat(self, load: Expr, axes: slice, indices: Mapping[Expr, Value]) -> Value:
        """Each lane's place among the elements of these axes."""
        index, shape = load.index[axes], load.value.shape[axes]
        place = self._addressing.values(replace(load.value, shape=shape).address(index), Step())
        for at, item in enumerate(index):
            if isinstance(item, Expr):
                term: Value = self._addressing.with_edges_repeated(self._over.vector(indices[item], INT32))
                if (stride := Dim.product(shape[at + 1 :])) != ONE:
                    term = self._over.binary("Mul", INT32, term, Scalar.of(stride))
                is_zero = isinstance(place, Scalar) and place.number == 0
                place = term if is_zero else self._over.binary("Add", INT32, term, place)
        return place

    def _cache(self, array: Buffer, split: int) -> Cache:
        type = stored_type(array.dtype)
        is_bytes = BITS[type] == 8
        held = raw = self._room(array, type, 3 if is_bytes else BITS[type] // 8)
        if is_bytes:
            held = self._program.keep(Tensor(HALF, raw.count, f"{array.name}HeldHalf"))
        return Cache(array, Dim.product(array.shape[:split]), Dim.product(array.shape[split:]), raw, held)

    def _room(self, array: Buffer, type: str, element_bytes: int) -> Tensor:
        most = self._cache_bytes // element_bytes // BLOCK_BYTES
        blocks = min(most, -(-(Dim.product(array.shape).constant or most * BLOCK_BYTES) // BLOCK_BYTES))
        return self._program.keep(Tensor(type, Dim.of(max(blocks, 1) * BLOCK_BYTES), f"{array.name}Held"))


def _divisions(dims: Sequence[Dim]) -> int:
    return sum(isinstance(atom, Call) for dim in dims for atom in dim.atoms())
