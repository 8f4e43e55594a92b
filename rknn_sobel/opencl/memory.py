"""Indices, loads and stores in OpenCL C. Lanes that lie close together in a buffer move as whole vectors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rknn_sobel.codegen.dialects import OPENCL
from rknn_sobel.codegen.printer import Operand, Text, call, choice, infix, offset
from rknn_sobel.graph import Buffer, Expr, intervals
from rknn_sobel.graph.ir import BOOL, FLOAT16, SMALL_AXIS
from rknn_sobel.graph.passes.borders import PADS, without_pads
from rknn_sobel.opencl.kernel import Kernel
from rknn_sobel.opencl.schedule import Schedule
from rknn_sobel.opencl.values import Value, c_type, stored_type, swizzle, width
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call


class Memory:
    """``axes`` has the variable of each axis. That of the lane axis holds the first lane's index."""

    def __init__(self, kernel: Kernel, schedule: Schedule) -> None:
        self._code, self._signature, self._schedule = kernel.code, kernel.signature, schedule
        # The compiler may hand a stored value straight to a later load, and so see how it was made.
        self._fenced = kernel.context.arithmetic.fenced if kernel.runs_loops else lambda value: value
        self._extents = kernel.context.graph.builder.extents
        self.axes: dict[str, str] = {}
        self._defined: dict[str, str] = {}

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """For a block, whose variables are gone at its end."""
        before = dict(self._defined)
        yield
        self._defined = before

    def _lanes_of(self, item: Dim | Value) -> int:
        return self._schedule.lanes_over(item.names) if isinstance(item, Dim) else item.lanes

    def index(self, dim: Dim, *, each_lane: bool = False) -> Text:
        """An int for the first lane or, if ``each_lane`` and the lanes differ, a vector."""

        def name(name: str) -> str:
            if each_lane and name == self._schedule.lane_axis:
                return self._lane_indices(name)
            return self.axes.get(name) or self._signature.size(name)

        def special(function: str, left: Operand, right: Operand) -> Text | None:
            (a, x), (b, y) = left, right
            divides = function in ("floordiv", "mod")
            if function in OPENCL.forms and not (divides and intervals.interval(a, self._extents)[0] < 0):
                return None
            lanes = max(self._lanes_of(a), self._lanes_of(b)) if each_lane else 1
            if function == "reflect":
                return call(f"rs_reflect{width(lanes)}", x, y)
            operands = [left, right]
            if function == "clamp":
                operands[1:] = [(end, self.index(end)) for end in (Dim.of(0), b - 1)]
            spread = (f"(int{lanes})({t})" if self._lanes_of(d) < lanes else t for d, t in operands)
            return call(f"rs_{function}_int{width(lanes)}" if divides else function, *spread)

        return OPENCL.index(dim.substitute(dict.fromkeys(self._schedule.merged, 0)), name, special)

    def remaining(self, axis: str) -> Text:
        """How many elements of an axis are left, from the first lane on."""
        return infix(self.index(self._schedule.extent(axis)), "-", Text(self.axes[axis]))

    def load(self, expr: Expr, data: Mapping[Expr, Value]) -> Value:
        """``data`` has the values of the index's items that are expressions."""
        buffer = expr.value
        index = [item if isinstance(item, Dim) else data[item] for item in expr.index]
        lanes = max(map(self._lanes_of, index), default=1)
        if lanes == 1:
            stored = Text(f"{self._signature.buffer(buffer)}[{self._position(buffer, index)}]")
        else:
            stored = self._vector(buffer, index)
        return Value(
            _unpacked(stored, self._signature.storage(buffer), lanes), buffer.dtype, lanes, buffer.range
        )

    def element(self, buffer: Buffer, place: Text) -> Value:
        """The element at a flat offset."""
        stored = Text(f"{self._signature.buffer(buffer)}[{place}]")
        return Value(_unpacked(stored, self._signature.storage(buffer), 1), buffer.dtype, 1, buffer.range)

    def set_element(self, buffer: Buffer, place: Text, value: Value) -> None:
        name, dtype = self._signature.buffer(buffer, written=True), self._signature.storage(buffer)
        self._code.add(f"{name}[{place}] = {_packed(self._fenced(value), dtype)};")

    def store(self, buffer: Buffer, values: Mapping[tuple[Dim, ...], Value]) -> None:
        """Store values by their index. Those of an unrolled last axis are interleaved."""
        name, lane_axis = self._signature.buffer(buffer, written=True), self._schedule.lane_axis
        dtype = self._signature.storage(buffer)
        if not lane_axis or lane_axis in self._schedule.task.serial:
            for index, value in values.items():
                self.set_element(buffer, self._position(buffer, index), value)
            return
        lanes, items = self._schedule.lanes, list(values.items())
        channels = buffer.address(items[0][0]).stride(lane_axis) or 1
        vector = stored_type(dtype, lanes)
        for first in range(0, len(items), channels):
            planes = [
                _packed(self._fenced(value).spread(lanes), dtype).text
                for _, value in items[first : first + channels]
            ]
            position, count = self._position(buffer, items[first][0]), self.remaining(lane_axis)
            if channels > 1:
                planes = [self._define(vector, f"{buffer.name}_plane", plane) for plane in planes]
                position = Text(self._define("int", f"{buffer.name}_at", position.text))
                count = infix(Text(str(channels)), "*", count)
            for start in range(0, channels * lanes, lanes):
                picks = [at % channels * lanes + at // channels for at in range(start, start + lanes)]
                block = swizzle(planes, picks, stored_type(dtype))
                self._code.add(f"rs_store_{vector}({block}, {name}, {position + start}, {count + -start});")

    def _define(self, declared_type: str, wanted: str, text: str) -> str:
        if text not in self._defined:
            self._defined[text] = self._code.define(declared_type, wanted, text)
        return self._defined[text]

    def _lane_indices(self, axis: str) -> str:
        lanes = self._schedule.lanes
        indices = call(f"rs_lanes{lanes}", self.axes[axis], self.index(self._schedule.extent(axis)))
        return self._define(f"int{lanes}", f"{self.axes[axis]}_lanes", indices.text)

    def _position(self, buffer: Buffer, index: Sequence[Dim | Value], *, each_lane: bool = False) -> Text:
        items = [
            self.index(item, each_lane=each_lane) if isinstance(item, Dim) else item.code for item in index
        ]
        return offset(items, [Text("1"), *map(self.index, buffer.shape[1:])][: len(items)])

    def _vector(self, buffer: Buffer, index: Sequence[Dim | Value]) -> Text:
        name, vector = (
            self._signature.buffer(buffer),
            stored_type(self._signature.storage(buffer), self._schedule.lanes),
        )
        if not any(isinstance(item, Value) and item.lanes > 1 for item in index):
            if close := self._close_together(buffer, index):
                return close
            # Away from the edges, the clamps and reflections of padding do nothing.
            found = {item: without_pads(item, self._is_edge) for item in index if isinstance(item, Dim)}
            plain = [found[item][0] if isinstance(item, Dim) else item for item in index]
            edges = [edge for _, dropped in found.values() for edge in dropped]
            if edges and (close := self._close_together(buffer, plain)):
                inside = self._define("bool", "inside", " && ".join(map(self._inside, dict.fromkeys(edges))))
                apart = call(f"rs_gather_edge_{vector}", name, self._position(buffer, index, each_lane=True))
                return choice(Text(inside), close, apart)
        return call(f"rs_gather_{vector}", name, self._position(buffer, index, each_lane=True))

    def _is_edge(self, call: Call) -> bool:
        return call.function in (*PADS, "mod") and bool(call.a.stride(self._schedule.lane_axis))

    def _inside(self, edge: Call) -> str:
        span = (edge.a.stride(self._schedule.lane_axis) or 0) * (self._schedule.lanes - 1)
        low, high = self.index(edge.a + min(span, 0)), self.index(edge.a + max(span, 0))
        return f"{low} >= 0 && {high} < {self.index(edge.b)}"

    def _close_together(self, buffer: Buffer, index: Sequence[Dim | Value]) -> Text | None:
        """Vector loads and a swizzle, if the lanes' distances in the buffer are small and always the same."""
        axis, lanes = self._schedule.lane_axis, self._schedule.lanes
        # Loads start at a pixel's first channel, so that its channels share them.
        pixel = list(index)
        for at, item in reversed(list(enumerate(index))):
            if not isinstance(item, Dim) or item.constant is None:
                break
            pixel[at] = Dim.of(0)
        first_lane = Dim.of(axis) * lanes
        start, place = buffer.address(pixel).substitute({axis: first_lane}), buffer.address(index)
        found = ((place.substitute({axis: first_lane + lane}) - start).constant for lane in range(lanes))
        gaps = [gap for gap in found if gap is not None]
        if len(gaps) < lanes or max(gaps) - min(gaps) >= SMALL_AXIS * lanes:
            return None
        first = min(gaps) // lanes * lanes if gaps[0] <= gaps[-1] else min(gaps)
        starts, position = range(first, max(gaps) + 1, lanes), self._position(buffer, pixel)
        if gaps == list(range(first, first + lanes)):
            return self._block(buffer, position + first)
        if len(starts) > 1:
            position = Text(self._define("int", f"{buffer.name}_at", position.text))
        element = stored_type(self._signature.storage(buffer))
        loads = (self._block(buffer, position + at).text for at in starts)
        blocks = [self._define(f"{element}{lanes}", f"{buffer.name}_block", load) for load in loads]
        return swizzle(blocks, [gap - first for gap in gaps], element)

    def _block(self, buffer: Buffer, position: Text) -> Text:
        vector, size = (
            stored_type(self._signature.storage(buffer), self._schedule.lanes),
            Dim.product(buffer.shape),
        )
        return call(f"rs_load_{vector}", self._signature.buffer(buffer), position, self.index(size))


def _unpacked(stored: Text, dtype: np.dtype, lanes: int) -> Text:
    if dtype == FLOAT16:
        return call(f"rs_unpack_half{width(lanes)}", stored, "zero")
    code = call(f"convert_{c_type(dtype, lanes)}", stored) if dtype.itemsize < 4 else stored
    return infix(code, "!=", Text("0")) if dtype == BOOL else code


def _packed(value: Value, dtype: np.dtype) -> Text:
    if dtype == FLOAT16:
        return call(f"rs_pack_half{width(value.lanes)}", value.code, "zero")
    code = infix(value.code, "&", Text("1")) if dtype == BOOL else value.code
    return call(f"convert_{stored_type(dtype, value.lanes)}", code) if dtype.itemsize < 4 else code
