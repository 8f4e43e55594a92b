"""The tile plan of one sweep: how it lies over the tile, how large that is, and which bytes it takes."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rknn_sobel.ascend import chips
from rknn_sobel.ascend.compiler.indices import ONE, PITCH_UNIT, ROWS, Untileable, round_up, tile_sizes
from rknn_sobel.ascend.compiler.layouts import MOST_PLANES, NO_PHASES, Layout, layouts, refinements
from rknn_sobel.ascend.compiler.lowering import Lowering
from rknn_sobel.ascend.compiler.program import BITS, MASK, Part, Tensor
from rknn_sobel.ascend.compiler.reductions import REPEAT_FLOATS, TRANSPOSED_ROWS
from rknn_sobel.ascend.compiler.slots import Slot, assign_slots
from rknn_sobel.ascend.compiler.sweep import Policy, Sweep
from rknn_sobel.graph import Buffer, Graph, Stage
from rknn_sobel.graph.ir import SMALL_AXIS
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

QUEUE_BUFFERS = 2
_PITCHES = (32, 64, 96, 128, 160, 192, 224, 256, 320, 384, 512, 640, 1024, 1536, 2048, 3072, 4096, 6144, 8192)
_MOST_ROWS = 256
# A size that only the call knows is taken to be a 1080p frame's.
_TYPICAL_ROWS, _TYPICAL_COLUMNS = 1080, 1920
_SLACK = 1.06  # long lines copy faster, so a wider tile wins if it takes no more tiles than this
_ENOUGH_LANES = 1024  # with fewer, other layouts are worth trying
# A wide halo saves work but takes room. If it does not fit, the taps are computed one by one.
_REACHES = (48, 4, 0)


@dataclass(frozen=True)
class Place:
    """Bytes of a buffer."""

    offset: int
    size: int


class Needs:
    """What a sweep's calls need of the Unified Buffer, for any size of tile."""

    def __init__(self, lowering: Lowering) -> None:
        self.lowering, program = lowering, lowering.program
        parts = [assign_slots([call for call in program.calls if call.part == part]) for part in Part]
        self.slot_of = {tensor: slot for part in parts for tensor, slot in part.items()}
        self.slots = [{slot: slot.sizes for slot in part.values()} for part in parts]
        constants = [*program.offsets.values(), *program.tables, *program.kept]
        self.constants = {tensor: {tensor.bytes} for tensor in constants}
        self.inputs, self.outputs = (
            {tensor: {tensor.bytes} for tensor in side.values()}
            for side in (lowering.inputs, lowering.outputs)
        )
        self.gathers = {call.result.bytes for call in program.calls if call.function == "Gather"}
        self.lines = {w.strided[-1].length for w in lowering.inputs if w.strided}
        # Compare takes whole steps of the vector unit, and so do the calls that reduce.
        units = [PITCH_UNIT]
        for call in program.calls:
            if call.function.startswith("Compare"):
                units.append(8 * chips.REPEAT_BYTES // BITS[call.operands[0].tensor.type])
            elif call.function == "ReduceRepeats" or any(tensor.type == MASK for tensor in call.scratch):
                units.append(REPEAT_FLOATS)
        self.pitch_unit = max(units)
        # Tiles that all start at the same phase of a repeat have the same offsets.
        calls = (key.dim.atom for key in lowering.keys if lowering.sweep.row in key.dim.names)
        periods = [
            call.b.constant or 1 for call in calls if isinstance(call, Call) and call.function == "mod"
        ]
        self.row_unit = max((period for period in periods if period <= SMALL_AXIS), default=1)
        if any(args[0] == ROWS for _, args in program.offsets):
            self.row_unit = TRANSPOSED_ROWS


@dataclass(frozen=True, eq=False)
class TilePlan:
    """One sweep, in tiles of ``rows`` by ``columns`` results. A row of values has ``pitch`` lanes.

    A tile that ``is_elastic`` spans a row whose length only the call knows. ``pitch`` is then the longest
    that it takes, and of shorter rows it takes more.
    """

    chip: chips.Chip
    rows: int
    pitch: int
    needs: Needs

    @property
    def lowering(self) -> Lowering:
        return self.needs.lowering

    @property
    def sweep(self) -> Sweep:
        return self.lowering.sweep

    @property
    def slot_of(self) -> Mapping[Tensor, Slot]:
        return self.needs.slot_of

    @property
    def columns(self) -> int:
        return self.pitch // self.sweep.layout.channels - self.sweep.halo.columns

    @property
    def is_elastic(self) -> bool:
        return self.sweep.holds_rows and self.sweep.extents[self.sweep.column].constant is None

    @property
    def elastic_pitch(self) -> Dim:
        return round_up(self.sweep.extents[self.sweep.column], self.needs.pitch_unit)

    def rows_at(self, pitch: Dim) -> Dim:
        """How many rows an elastic tile has."""
        return Dim.apply("min", Dim.of(self.pitch) // pitch, _MOST_ROWS) if self.sweep.row else ONE

    @cached_property
    def _shapes(self) -> list[dict[str, int]]:
        """The ``sizes`` of each shape that the tile may take."""
        if not self.is_elastic:
            return [self.sizes]
        pitches = range(self.needs.pitch_unit, self.pitch + 1, self.needs.pitch_unit)
        return [tile_sizes(self.rows_at(Dim.of(pitch)).offset, pitch) for pitch in pitches]

    def _largest(self, sizes: Collection[Dim]) -> int:
        return max((size.evaluate(shape) for size in sizes for shape in self._shapes), default=0)

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The values of the symbols for the tile's size."""
        return tile_sizes(self.rows, self.pitch)

    @cached_property
    def input_places(self) -> dict[Tensor, Place]:
        """In each buffer of the input queue."""
        return self._side_by_side(self.needs.inputs)

    @cached_property
    def output_places(self) -> dict[Tensor, Place]:
        return self._side_by_side(self.needs.outputs)

    @cached_property
    def work_places(self) -> dict[Tensor | Slot, Place]:
        """The constants, and then the slots. Those of the program's parts lie on one another."""
        places = self._side_by_side(self.needs.constants)
        start = bytes_of(places)
        for slots in self.needs.slots:
            places |= self._side_by_side(slots, start)
        return places

    @property
    def buffer_bytes(self) -> int:
        """All that the sweep takes of the Unified Buffer."""
        queued = bytes_of(self.input_places) + bytes_of(self.output_places)
        return QUEUE_BUFFERS * queued + bytes_of(self.work_places)

    @property
    def fits(self) -> bool:
        return (
            self.buffer_bytes <= self.chip.usable_ub_bytes
            and self._largest(self.needs.gathers) <= chips.MAX_GATHER_BYTES
            and self._largest(self.needs.lines) <= chips.MAX_COPY_BLOCKS
        )

    @property
    def steps(self) -> dict[str, Dim]:
        """How much of each axis of the sweep one tile covers."""
        sweep = self.sweep
        spanned = {sweep.row: Dim.of(self.rows), sweep.column: Dim.of(self.columns)}
        if self.is_elastic:
            spanned = {sweep.row: self.rows_at(self.elastic_pitch), sweep.column: self.elastic_pitch}
        return {axis: spanned.get(axis, ONE) for axis in sweep.extents}

    def tiles(self, sizes: Mapping[str, int]) -> int:
        """How many tiles a call with these sizes takes."""
        extents = self.sweep.extents
        return math.prod(
            -(-extents[axis].evaluate(sizes) // step.evaluate(sizes)) for axis, step in self.steps.items()
        )

    @cached_property
    def cost(self) -> int:
        """About how many calls and copies it takes at typical sizes."""
        lowering = self.lowering
        calls = sum(
            call.cost.evaluate(self.sizes) for call in lowering.program.calls if call.part != Part.PLACE
        )
        spanned = {self.sweep.row: self.rows, self.sweep.column: self.columns}
        tiles = math.prod(
            -(-_typical(self.sweep, axis) // spanned.get(axis, 1)) for axis in self.sweep.extents
        )
        return tiles * (calls + len(lowering.inputs) + len(lowering.outputs))

    def _side_by_side(self, needs: Mapping, offset: int = 0) -> dict:
        places = {}
        for owner, sizes in needs.items():
            blocks = -(-self._largest(sizes) // chips.BLOCK_BYTES)
            places[owner] = Place(offset, blocks * chips.BLOCK_BYTES)
            offset += places[owner].size
        return places

    def __str__(self) -> str:
        sweep, halo, slots = self.sweep, self.sweep.halo, max(map(len, self.needs.slots))
        extents = " x ".join(str(sweep.extents[axis]) for axis in (sweep.row, sweep.column) if axis)
        outer = "".join(f", for each of {sweep.extents[axis]}" for axis in sweep.outer)
        tile = f"{self.rows} x {self.columns}, with a halo of {halo.rows} x {halo.columns}"
        if sweep.channel:
            tile += f", and {sweep.layout.channels} interleaved channels"
        elif sweep.layout.phases != NO_PHASES:
            tile += f"; each place stands for {sweep.layout.phases.rows} x {sweep.layout.phases.columns}"
        calls = [call for call in self.lowering.program.calls if call.part != Part.PLACE]
        return "\n".join(
            [
                f"{', '.join(output.name for output in sweep.outputs)}: {extents}{outer}",
                f"  tile:   {f'whole rows, up to {self.pitch} elements in all' if self.is_elastic else tile}",
                f"  calls:  {len(self.lowering.inputs)} to copy in, {len(calls)} to "
                f"compute, {len(self.lowering.outputs)} to copy out",
                f"  buffer: {self.buffer_bytes} of {self.chip.usable_ub_bytes} bytes: "
                f"{QUEUE_BUFFERS} x {bytes_of(self.input_places)} in, "
                f"{QUEUE_BUFFERS} x {bytes_of(self.output_places)} out, "
                f"{bytes_of(self.work_places)} for constants and {slots} slots",
            ]
        )


def bytes_of(places: Mapping) -> int:
    return max((place.offset + place.size for place in places.values()), default=0)


def plan_sweep(
    graph: Graph, outputs: Sequence[Stage], chip: chips.Chip, stored: Collection[Buffer], is_elastic: bool
) -> TilePlan | None:
    """The cheapest plan that fits, if any does. It reads the ``stored`` stages, and others where it must."""
    policy = Policy(stored, _REACHES[0], lambda length: is_elastic or length.constant is not None)
    plain = replace(policy, holds_rows=lambda _: False)
    unfused = replace(plain, stored=set(graph.stages))
    everything = frozenset(buffer.name for buffer in (*graph.inputs, *graph.stages))
    ladder = [
        (policy, MOST_PLANES),
        (plain, MOST_PLANES),
        (unfused, MOST_PLANES),
        (unfused, 1),
        (replace(unfused, gathered=everything), 1),
    ]
    for rung, planes in ladder:
        if plan := _cheapest(outputs, planes, functools.partial(_fitted, graph, outputs, chip, rung)):
            return plan
    return None


def _cheapest(
    outputs: Sequence[Stage], planes: int, fitted: Callable[[Layout], TilePlan | None]
) -> TilePlan | None:
    plans: list[TilePlan] = []
    for layout in layouts(outputs[0], planes):
        found = [plan for plan in map(fitted, (layout, *refinements(outputs, layout))) if plan]
        plans += found
        if any(
            p.rows * p.pitch >= _ENOUGH_LANES and all(load.args for load in p.sweep.gathers) for p in found
        ):
            break
    return min(plans, key=lambda plan: plan.cost, default=None)


def _fitted(
    graph: Graph, outputs: Sequence[Stage], chip: chips.Chip, policy: Policy, layout: Layout
) -> TilePlan | None:
    reaches = list(_REACHES)
    while reaches:
        try:
            sweep = Sweep(graph, outputs, layout, replace(policy, reach=reaches[0]))
            needs = Needs(Lowering(sweep, chip))
        except Untileable as error:
            if error.array is None or error.array in policy.gathered:
                return None
            policy = replace(policy, gathered=policy.gathered | {error.array})
            continue
        if sweep.holds_rows:
            return _with_whole_rows(needs, chip)
        if plans := list(_candidates(needs, chip)):
            least = min(plan.cost for plan in plans)
            cheap = [plan for plan in plans if plan.cost <= least * _SLACK]
            if any(cache.lines != ONE for cache in needs.lowering.program.caches):
                return min(cheap, key=lambda plan: plan.pitch)  # a square tile has the smallest box in a warp
            return max(cheap, key=lambda plan: plan.pitch)
        reaches = [reach for reach in reaches[1:] if reach < max(sweep.halo)]
    return None


def _typical(sweep: Sweep, axis: str) -> int:
    is_only = axis == sweep.column and len(sweep.extents) == 1
    size = _TYPICAL_ROWS if axis != sweep.column else _TYPICAL_COLUMNS * (_TYPICAL_ROWS if is_only else 1)
    return sweep.extents[axis].constant or size // sweep.phases(axis)


def _most(sizes: range, sized: Callable[[int], TilePlan]) -> TilePlan | None:
    """The plan of the last size that fits."""
    fitting = bisect.bisect(sizes, False, key=lambda size: not sized(size).fits)
    return sized(sizes[fitting - 1]) if fitting else None


def _heights(needs: Needs) -> range:
    sweep, unit = needs.lowering.sweep, needs.row_unit
    return range(unit, min(_typical(sweep, sweep.row) if sweep.row else 1, _MOST_ROWS) + unit, unit)


def _with_whole_rows(needs: Needs, chip: chips.Chip) -> TilePlan | None:
    sweep, unit = needs.lowering.sweep, needs.pitch_unit
    if (length := sweep.extents[sweep.column].constant) is None:
        return _most(range(unit, _PITCHES[-1] + 1, unit), lambda pitch: TilePlan(chip, 1, pitch, needs))
    return _most(_heights(needs), lambda rows: TilePlan(chip, rows, length + -length % unit, needs))


def _candidates(needs: Needs, chip: chips.Chip) -> Iterator[TilePlan]:
    """The tallest tile of each pitch."""
    sweep, heights = needs.lowering.sweep, _heights(needs)
    for pitch in _PITCHES:
        if pitch // sweep.layout.channels <= sweep.halo.columns or pitch % needs.pitch_unit:
            continue
        if (plan := _most(heights, functools.partial(TilePlan, chip, pitch=pitch, needs=needs))) is None:
            return
        yield plan
        heights = heights[: heights.index(plan.rows) + 1]
        if plan.columns >= _typical(sweep, sweep.column):
            return
