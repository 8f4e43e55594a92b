"""The names inside one sweep's class: of sizes, of places in the buffers, and of a tile's fields."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from rknn_sobel.ascend.compiler import TilePlan
from rknn_sobel.ascend.compiler.indices import PITCH, PITCH_UNIT, ROWS, first_of, lanes, last_of
from rknn_sobel.ascend.compiler.plan import Place
from rknn_sobel.ascend.compiler.program import MASK, Tensor
from rknn_sobel.ascend.compiler.slots import Slot
from rknn_sobel.ascend.naming import KernelNames, c_type, capitalized
from rknn_sobel.ascend.writer.interface import Interface
from rknn_sobel.codegen.dialects import ASCEND_KERNEL
from rknn_sobel.codegen.printer import Text
from rknn_sobel.spec import Dim


class Scope:
    """``symbols`` has the C++ for each name that a ``Dim`` may use, and ``spans`` for each axis of a tile."""

    pitch = Dim.of("pitch_")  # of an elastic tile

    def __init__(self, plan: TilePlan, interface: Interface) -> None:
        self.plan, self.interface, sweep = plan, interface, plan.sweep
        halos = sorted({0, *(region.halo.rows for region in sweep.regions)})
        self.lane_counts = {rows: f"kLanes{rows or ''}" for rows in halos}
        self._tile_sizes = {ROWS: "kRows", PITCH: "kPitch"}
        self._tile_sizes |= {lanes(rows): name for rows, name in self.lane_counts.items()}
        self._values: Mapping[str, Dim | int] = plan.sizes
        if plan.is_elastic:
            self._tile_sizes = {ROWS: "rows_", PITCH: "pitch_", lanes(): "lanes_"}
            self._values = dict(zip(plan.sizes, (Dim.of("rows_"), self.pitch // PITCH_UNIT), strict=True))

        self.fields = KernelNames("rows", "columns", "channels", "isFirst")
        self.words = {axis: "rows" if is_row else "columns" for axis, is_row in sweep.tile_axes.items()}
        self.words |= {sweep.channel: "channels"} if sweep.channel else {}
        framed = {
            f.axis: self.fields.new("unpadded", capitalized(self.words[f.axis]))
            for f in sweep.frames.values()
        }
        self.spans = {axis: f"tile.{field}" for axis, field in (self.words | framed).items()}
        self.outer = {axis: self.fields.new(sweep.extents[axis].name or "plane") for axis in sweep.outer}
        self.symbols = interface.sizes | {axis: f"tile.{field}" for axis, field in self.outer.items()}
        self.symbols |= interface.counter_members | {name: name for name in ("rows_", "pitch_")}
        for axis, span in self.spans.items():
            self.symbols |= {str(first_of(axis)): f"{span}.first", str(last_of(axis)): f"{span}.last"}

        self.places: dict[str, Place] = {}
        self._homes: dict[Tensor | Slot, tuple[str, str]] = {}  # the buffer, and the place's name
        self._name_places()

    def size(self, dim: Dim) -> Text:
        """Multiples of the tile's sizes keep their names; the others become numbers."""
        varying, sizes = dim - dim.offset, self.plan.sizes
        for size, name in self._tile_sizes.items():
            if varying.names == size.names:
                multiple = varying.evaluate(sizes) // size.evaluate(sizes)
                if varying == size * multiple:
                    return ASCEND_KERNEL.index(Dim.of(name) * multiple + dim.offset, str)
        return ASCEND_KERNEL.index(dim.substitute(self._values), self.symbols.__getitem__)

    def part(self, tensor: Tensor) -> str:
        """The ``LocalTensor`` of a tensor that has a place or a slot."""
        buffer, place = self._homes[self.plan.slot_of.get(tensor, tensor)]
        return f"Part<{c_type('uint8' if tensor.type == MASK else tensor.type)}>({buffer}, {place})"

    def _name_places(self) -> None:
        plan, stems, slots = self.plan, KernelNames(), itertools.count()
        buffers: dict[str, Mapping] = {
            "input": plan.input_places,
            "output": plan.output_places,
            "work_": plan.work_places,
        }
        for (buffer, places), suffix in zip(buffers.items(), ("In", "Out", "Table"), strict=True):
            for owner, place in places.items():
                stem = f"slot{next(slots)}" if isinstance(owner, Slot) else stems.new(owner.name, suffix)
                name = f"k{capitalized(stem)}"
                self.places[name], self._homes[owner] = place, (buffer, name)
