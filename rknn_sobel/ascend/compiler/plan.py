"""The tile plan: which outputs are computed together, in tiles of what size, and in which bytes."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from rknn_sobel.ascend import chips
from rknn_sobel.ascend.compiler.arithmetic import NATIVE
from rknn_sobel.ascend.compiler.flatten import flattened_outputs
from rknn_sobel.ascend.compiler.indices import Untileable, tile_sizes
from rknn_sobel.ascend.compiler.lowering import Lowering
from rknn_sobel.ascend.compiler.program import MASK, Tensor
from rknn_sobel.ascend.compiler.slots import Slot, assign_slots
from rknn_sobel.ascend.compiler.sweep import Sweep, looped_axes
from rknn_sobel.errors import UnsupportedError
from rknn_sobel.graph import Graph, Input, Stage, walk
from rknn_sobel.graph.passes.decompose import decompose
from rknn_sobel.spec import Dim

QUEUE_BUFFERS = 2
_PITCHES = (32, 64, 96, 128, 192, 256, 384, 512, 640, 1024, 1536, 2048, 3072, 4096, 6144, 8192)
_COMPARED_LANES = chips.REPEAT_BYTES // 2  # Compare takes whole steps, and a step of half has the most lanes
_MOST_ROWS = 256
# A size that only the call knows is taken to be a 1080p frame's.
_TYPICAL_ROWS, _TYPICAL_COLUMNS = 1080, 1920
_SLACK = 1.06  # long lines copy faster, so a wider tile wins if it takes no more tiles than this
_MOST_OUTPUTS = 4  # in one sweep: each one makes the tile smaller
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
        self.slot_of = assign_slots(program.calls)
        constants = [*program.offsets.values(), *program.tables]
        self.work: dict[Tensor | Slot, set[Dim]] = {tensor: {tensor.bytes} for tensor in constants}
        self.work |= {slot: slot.sizes for slot in self.slot_of.values()}
        self.inputs, self.outputs = (
            {tensor: {tensor.bytes} for tensor in side.values()}
            for side in (lowering.inputs, lowering.outputs)
        )
        self.gathers = {call.result.bytes for call in program.calls if call.function == "Gather"}
        self.lines = {w.strided[-1].length for w in (*lowering.inputs, *lowering.outputs) if w.strided}
        tensors = (tensor for call in program.calls for tensor in (call.result, *call.scratch))
        self.compares = any(tensor.type == MASK for tensor in tensors)


@dataclass(frozen=True)
class TilePlan:
    """One sweep, in tiles of ``rows`` by ``columns`` results. A row of values has ``pitch`` lanes."""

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
        return self.pitch - self.sweep.halo.columns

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
        """The constants and the slots."""
        return self._side_by_side(self.needs.work)

    @property
    def buffer_bytes(self) -> int:
        """All that the sweep takes of the Unified Buffer."""
        queued = bytes_of(self.input_places) + bytes_of(self.output_places)
        return QUEUE_BUFFERS * queued + bytes_of(self.work_places)

    @property
    def fits(self) -> bool:
        return (
            self.buffer_bytes <= self.chip.usable_ub_bytes
            and all(size.evaluate(self.sizes) <= chips.MAX_GATHER_BYTES for size in self.needs.gathers)
            and all(count.evaluate(self.sizes) <= chips.MAX_COPY_BLOCKS for count in self.needs.lines)
        )

    @property
    def steps(self) -> list[tuple[Dim, int]]:
        """The length of each axis of the sweep, and how much of it one tile covers."""
        spanned = {self.sweep.row: self.rows, self.sweep.column: self.columns}
        return [(extent, spanned.get(axis, 1)) for axis, extent in self.sweep.extents.items()]

    def tiles(self, sizes: Mapping[str, int]) -> int:
        """How many tiles a call with these sizes takes."""
        return math.prod(-(-extent.evaluate(sizes) // step) for extent, step in self.steps)

    def _side_by_side(self, needs: Mapping) -> dict:
        places, offset = {}, 0
        for owner, sizes in needs.items():
            blocks = -(-max(size.evaluate(self.sizes) for size in sizes) // chips.BLOCK_BYTES)
            places[owner] = Place(offset, blocks * chips.BLOCK_BYTES)
            offset += places[owner].size
        return places

    def __str__(self) -> str:
        sweep, halo, slots = self.sweep, self.sweep.halo, len(set(self.slot_of.values()))
        extents = " x ".join(str(sweep.extents[axis]) for axis in (sweep.row, sweep.column) if axis)
        outer = "".join(f", for each of {sweep.extents[axis]}" for axis in sweep.outer)
        return "\n".join(
            [
                f"{', '.join(output.name for output in sweep.outputs)}: {extents}{outer}",
                f"  tile:   {self.rows} x {self.columns}, with a halo of {halo.rows} x {halo.columns}",
                f"  calls:  {len(self.lowering.inputs)} to copy in, {len(self.lowering.program.calls)} to "
                f"compute, {len(self.lowering.outputs)} to copy out",
                f"  buffer: {self.buffer_bytes} of {self.chip.usable_ub_bytes} bytes: "
                f"{QUEUE_BUFFERS} x {bytes_of(self.input_places)} in, "
                f"{QUEUE_BUFFERS} x {bytes_of(self.output_places)} out, "
                f"{bytes_of(self.work_places)} for constants and {slots} slots",
            ]
        )


def bytes_of(places: Mapping) -> int:
    return sum(place.size for place in places.values())


def plan_tiles(graph: Graph, chip: chips.Chip) -> list[TilePlan]:
    """The kernel's sweeps, which run one after another. Raises ``UnsupportedError`` for what has none."""
    graph, plans = decompose(graph, NATIVE, "ascend"), []
    for outputs in _groups(flattened_outputs(graph)):
        try:
            plans.append(_plan(graph, outputs, chip))
        except UnsupportedError:
            if len(outputs) == 1:
                raise
            plans += [_plan(graph, [output], chip) for output in outputs]
    return plans


def _groups(outputs: Iterable[Stage]) -> list[list[Stage]]:
    """Outputs of one size that read the same input are computed together, so that they share work."""
    groups: list[list[Stage]] = []
    for output in outputs:
        fitting = (
            group
            for group in groups
            if len(group) < _MOST_OUTPUTS
            and _extents(group[0]) == _extents(output)
            and _inputs_of(group[0]) & _inputs_of(output)
        )
        if (group := next(fitting, None)) is None:
            groups.append(group := [])
        group.append(output)
    return groups


def _extents(output: Stage) -> list[Dim]:
    return [output.shape[position] for position in looped_axes(output)]


def _inputs_of(stage: Stage) -> set[Input]:
    found, seen = set(), {stage}
    pending = [stage]
    while pending:
        for buffer in (expr.value for expr in walk([pending.pop().body]) if expr.op == "load"):
            if isinstance(buffer, Input):
                found.add(buffer)
            elif isinstance(buffer, Stage) and buffer not in seen:
                seen.add(buffer)
                pending.append(buffer)
    return found


def _plan(graph: Graph, outputs: Sequence[Stage], chip: chips.Chip) -> TilePlan:
    what = f"{outputs[0].name}, whose smallest tile does not fit the Unified Buffer of {chip.soc},"
    refusal = outputs[0].origin.refusal(what, "ascend", "Split the op in two")
    for row_at in (*reversed(range(len(_extents(outputs[0])) - 1)), None):
        for reach in _REACHES:
            try:
                needs = Needs(Lowering(Sweep(graph, outputs, row_at, reach), chip))
            except Untileable as error:
                what = "a reshape or a wrapping pad that scatters the last axis"
                refusal = error.origin.refusal(what, "ascend", "Use --backend cpu")
                break
            if costs := dict(_candidates(needs, chip)):
                least = min(costs.values())
                return max(
                    (plan for plan in costs if costs[plan] <= least * _SLACK), key=lambda plan: plan.pitch
                )
    raise refusal


def _candidates(needs: Needs, chip: chips.Chip) -> Iterator[tuple[TilePlan, int]]:
    """The tallest tile of each pitch, and how many of it a typical call takes."""
    sweep = needs.lowering.sweep
    height = (sweep.extents[sweep.row].constant or _TYPICAL_ROWS) if sweep.row else 1
    width = sweep.extents[sweep.column].constant or _TYPICAL_COLUMNS * (1 if sweep.row else _TYPICAL_ROWS)
    most_rows = min(height, _MOST_ROWS)
    for pitch in _PITCHES:
        if pitch <= sweep.halo.columns or (needs.compares and pitch % _COMPARED_LANES):
            continue
        sized = functools.partial(TilePlan, chip, pitch=pitch, needs=needs)
        most_rows = bisect.bisect(range(1, most_rows + 1), False, key=lambda rows: not sized(rows).fits)
        if most_rows == 0:
            return
        plan = sized(most_rows)
        yield plan, math.ceil(height / plan.rows) * math.ceil(width / plan.columns)
        if plan.columns >= width:
            return
