"""Loads and stores of vectors. Elements that lie near each other move as whole vectors, and are shuffled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.codegen.printer import Text, call
from rknn_sobel.cpu.arithmetic import binary
from rknn_sobel.cpu.function import Function
from rknn_sobel.cpu.storage import Storage
from rknn_sobel.cpu.targets import Target
from rknn_sobel.cpu.values import Value, at, element_type, function, joined, literal
from rknn_sobel.graph.ir import INT32
from rknn_sobel.spec import Dim

_MOST_STRIDE = 8  # beyond it, whole vectors would hold mostly what is not wanted
_LINE, _AHEAD = 64, 4096  # bytes
_BYTE = np.dtype("uint8")
_REGISTER = 16  # bytes in NEON's, and the most that one lane of a gather fetches


@dataclass(frozen=True)
class Lanes:
    """``count`` places on ``axis``. The first is ``period`` times the value of the name ``block``.

    With a ``channel`` axis, what depends on that has its ``channels`` side by side for each place.
    """

    axis: str
    count: int
    period: int = 1
    block: str = ""
    channel: str = ""
    channels: int = 1

    @property
    def total(self) -> int:
        return self.count * self.channels

    def repeated(self, value: Value) -> Value:
        """Each place's lane, once for each channel."""
        return value.picked(at // self.channels for at in range(self.total)) if value.lanes > 1 else value

    def pattern(self, dim: Dim) -> tuple[Dim, tuple[int, ...]] | None:
        """The first lane's value, and each lane's distance from it, if those never change."""
        if (stride := dim.stride(self.axis)) is not None:
            return dim, tuple(stride * lane for lane in range(self.count))
        if self.period == 1:
            return None
        first, *others = (
            dim.substitute({self.axis: Dim.of(self.block) * self.period + lane})
            for lane in range(self.period + 1)
        )
        gaps = [0, *(gap for other in others if (gap := (other - first).constant) is not None)]
        if len(gaps) <= self.period:
            return None
        return first, tuple(
            gaps[lane % self.period] + lane // self.period * gaps[-1] for lane in range(self.count)
        )


class Memory:
    """``vector`` computes an index for each lane.

    A fused step reads ``in_bursts``, between which x86 would fetch nothing unless it is asked to.
    """

    def __init__(
        self, function: Function, target: Target, vector: Callable[[Dim, Lanes], Value], in_bursts: bool
    ) -> None:
        self._function, self._target, self._vector = function, target, vector
        self._prefetches = in_bursts and target.is_x86

    def pointer(self, storage: Storage, address: Dim) -> Text:
        return self._function.field((storage.home,)) + self._function.index(address)

    def load(
        self, storage: Storage, address: Dim, lanes: Lanes, varying: set[str], near: Sequence[int]
    ) -> Value:
        """``varying`` are the names that differ between lanes. ``near`` are the constant terms of all the
        addresses that are loaded and differ in nothing else."""
        if address.names.isdisjoint(varying):
            return at(self.pointer(storage, address), storage.kind, 1)
        pattern = lanes.pattern(address) if address.names & varying == {lanes.axis} else None
        if pattern and max(pattern[1]) - min(pattern[1]) <= _MOST_STRIDE * (lanes.count - 1):
            if self._prefetches and not storage.is_scratch:
                self._prefetch(storage, address, max(pattern[1]) + 1)
            return self._near(storage, *pattern, [offset - address.offset for offset in near])
        return self._gather(storage, address, lanes, varying, near)

    def _prefetch(self, storage: Storage, address: Dim, count: int) -> None:
        size, key = count * storage.kind.itemsize, ("prefetched", storage.home, address - address.offset)
        if size >= _LINE and key not in self._function.known:
            self._function.known[key] = True
            for line in range(0, size, _LINE):
                self._function.code.add(
                    f"{call('RS_PREFETCH', self.pointer(storage, address), _AHEAD + line)};"
                )

    def load_pixels(self, storage: Storage, address: Dim, lanes: Lanes, varying: set[str]) -> Value:
        """All the channels of each lane's pixel. ``address`` is of the first channel."""
        if address.names & varying == {lanes.axis} and address.stride(lanes.axis) == lanes.channels:
            return at(self.pointer(storage, address), storage.kind, lanes.total)
        moving = Dim(tuple(term for term in address.terms if Dim((term,)).names & varying))
        pointer = self.pointer(storage, address - moving)
        places = self._places(moving, lanes, varying) if moving.terms else [Text("0")] * lanes.count
        return joined([at(pointer + place, storage.kind, lanes.channels) for place in places])

    def _near(self, storage: Storage, first: Dim, gaps: Sequence[int], near: Sequence[int]) -> Value:
        stride, count, name = gaps[1], len(gaps), self._function.name
        if stride > 1 and list(gaps) == list(range(0, stride * count, stride)):
            channel, part = -min(near) % stride, _REGISTER // storage.kind.itemsize
            is_whole = {-channel, stride - 1 - channel} <= set(near)  # all the channels share one load
            if self._has_lanes_by_channel(stride, count, storage.kind) and (is_whole or count > part):
                # Or else the last vector ends with its pixel, and the others begin with theirs.
                channels = (
                    [channel] * (count // part) if is_whole else [0] * (count // part - 1) + [stride - 1]
                )
                places = [first + stride * part * at - channel for at, channel in enumerate(channels)]
                return joined(
                    [self._split(storage, *pair, stride) for pair in zip(places, channels, strict=True)]
                )
            if is_whole:
                pixels = name(at(self.pointer(storage, first - channel), storage.kind, stride * count))
                return self._channel(pixels, channel, stride)
        low, span = min(gaps), max(gaps) - min(gaps) + 1
        size = 1 << span.bit_length() - 1
        head, tail = (
            name(at(self.pointer(storage, first + low + start), storage.kind, size))
            for start in (0, span - size)
        )
        return head.picked([gap - low + (2 * size - span) * (gap - low >= size) for gap in gaps], tail)

    def _has_lanes_by_channel(self, channels: int, lanes: int, kind: np.dtype) -> bool:
        """Whether NEON's ld2 to ld4 and st2 to st4 serve."""
        return self._target.is_aarch64 and 2 <= channels <= 4 and lanes * kind.itemsize >= _REGISTER

    def _split(self, storage: Storage, address: Dim, channel: int, channels: int) -> Value:
        vector, code = Value(Text(""), storage.kind, _REGISTER // storage.kind.itemsize), self._function.code
        if (key := ("split", storage.home, address, channels)) not in self._function.known:
            self._function.known[key] = planes = code.names.new("planes")
            code.add(f"{call('RS_SPLIT', channels, vector.c_type, planes, self.pointer(storage, address))};")
        return vector.written(f"{self._function.known[key]}[{channel}]")

    def _channel(self, pixels: Value, channel: int, channels: int) -> Value:
        """Halving takes fewer shuffles."""
        if self._target.is_x86 and pixels.kind == _BYTE and channels in (2, 4):
            return _byte_of(pixels.bits_as(np.dtype(f"u{channels}")), channel)
        if channels % 2 or channels == 2:
            return pixels.picked(range(channel, pixels.lanes, channels))
        half = self._function.name(pixels.picked(range(channel % 2, pixels.lanes, 2)))
        return self._channel(half, channel // 2, channels // 2)

    def _gather(
        self, storage: Storage, address: Dim, lanes: Lanes, varying: set[str], near: Sequence[int]
    ) -> Value:
        """Each lane fetches a run of elements, which several loads share."""
        kind, offsets = storage.kind, sorted(set(near))
        moving = Dim(tuple(term for term in address.terms if Dim((term,)).names & varying))
        fixed = address - address.offset - moving
        if kind == _BYTE and offsets[-1] - offsets[0] == 2:
            words = self._pixels(storage, fixed + offsets[0], moving, lanes, varying)
            return _byte_of(words, address.offset - offsets[0])
        start, length = _run_with(address.offset, offsets, _REGISTER // kind.itemsize, storage.is_scratch)
        is_square = self._target.is_x86 and (kind.itemsize, length) == (4, 4) and lanes.count >= 4
        if (key := (storage.home, fixed + start, moving, length)) not in self._function.known:
            places = self._places(moving, lanes, varying)
            order = [place for first in range(4) for place in places[first::4]] if is_square else places
            self._function.known[key] = self._function.name(
                self._runs(storage, fixed + start, order, length), "gathered"
            )
        if is_square:
            return self._column(self._function.known[key], address.offset - start)
        return self._channel(self._function.known[key], address.offset - start, length)

    def _column(self, runs: Value, column: int) -> Value:
        """Of 4×4 squares, whose rows are in the quarters of ``runs``. x86 shuffles best within 16 bytes."""
        count, name = runs.lanes // 4, self._function.name
        a, b, c, d = (runs.picked(range(at * count, (at + 1) * count)) for at in range(4))
        squares = range(0, count, 4)
        zipped = [
            first + column // 2 * 2 + at + side for first in squares for at in (0, 1) for side in (0, count)
        ]
        paired = [
            first + column % 2 * 2 + at + side for first in squares for side in (0, count) for at in (0, 1)
        ]
        return name(a.picked(zipped, b)).picked(paired, name(c.picked(zipped, d)))

    def _runs(self, storage: Storage, base: Dim, offsets: Sequence[Text], length: int) -> Value:
        kind = storage.kind
        pointer = self._function.code.define(
            f"{element_type(kind)} *", "from", self.pointer(storage, base).text
        )
        places = [Text(pointer) + offset for offset in offsets]
        if (size := length * kind.itemsize) > 8:
            return joined([at(place, kind, length) for place in places])
        words = Value(Text(""), np.dtype(f"u{size}") if length > 1 else kind, len(places))
        items = ", ".join(at(place, words.kind, 1).scalar.text for place in places)
        return words.written(f"(({words.c_type}){{{items}}})").bits_as(kind)

    def _pixels(self, storage: Storage, base: Dim, moving: Dim, lanes: Lanes, varying: set[str]) -> Value:
        """Three bytes for each lane, fetched as four. The array's last come with the byte before them."""
        function_ = self._function
        if (key := (storage.home, base, moving)) not in function_.known:
            wanted = function_.name(self._vector(moving, lanes))
            room = Dim.apply("max", storage.bytes, 4) - base - 4  # see rs_whole_word
            last = Value(function_.index(room), INT32, 0).to(INT32, lanes.count)
            safe = wanted if storage.is_scratch else function("__builtin_elementwise_min", wanted, last)
            spilled = function_.spill(safe := function_.name(safe), "places")
            offsets = [Text(f"{spilled}[{lane}]") for lane in range(lanes.count)]
            words = self._runs(storage, base, offsets, 4).bits_as(np.dtype("uint32"))
            shift = binary("shl", binary("sub", wanted, safe), literal(3, INT32))
            function_.known[key] = function_.name(binary("shr", words, shift), "gathered")
        return function_.known[key]

    def _places(self, moving: Dim, lanes: Lanes, varying: set[str]) -> list[Text]:
        """Each lane's offset, as a scalar."""
        function, axis = self._function, Dim.of(lanes.axis)
        step = moving.substitute({lanes.axis: axis + 1}) - moving
        if moving.names & varying == {lanes.axis} and lanes.axis not in step.names:
            first, stride = (function.number(function.index(dim)) for dim in (moving, step))
            return [first + stride * lane for lane in range(lanes.count)]
        if (key := ("places", moving)) not in function.known:
            function.known[key] = function.spill(self._vector(moving, lanes), "places")
        return [Text(f"{function.known[key]}[{lane}]") for lane in range(lanes.count)]

    def store(self, storage: Storage, values: Mapping[Dim, Value], lanes: Lanes) -> None:
        """Values by their address. Those that fill the gaps between each other's lanes are interleaved."""
        if lanes.channel:
            for address, value in values.items():
                self._assign(storage, address, value)
            return
        groups: dict[Dim, dict[int, Value]] = defaultdict(dict)
        for address, value in values.items():
            groups[address - address.offset][address.offset] = value
        for base, planes in groups.items():
            stride = base.stride(lanes.axis) if lanes.count > 1 else 1
            for offset in sorted(planes):
                if offset not in planes:
                    continue
                if stride and stride > 0 and all(offset + at in planes for at in range(stride)):
                    self._assign_pixels(
                        storage, base + offset, [planes.pop(offset + at) for at in range(stride)]
                    )
                    continue
                value = self._function.name(planes.pop(offset))
                for lane in range(lanes.count):
                    place = base.substitute({lanes.axis: Dim.of(lanes.axis) + lane}) + offset
                    self._assign(storage, place, value.picked([lane]))

    def _assign(self, storage: Storage, address: Dim, value: Value) -> None:
        self._function.code.add(f"{at(self.pointer(storage, address), storage.kind, value.lanes)} = {value};")

    def _assign_pixels(self, storage: Storage, address: Dim, planes: Sequence[Value]) -> None:
        count = next((count for count in (3, 4, 2) if len(planes) % count == 0), 1)
        if not self._has_lanes_by_channel(count, planes[0].lanes * len(planes) // count, storage.kind):
            self._assign(storage, address, self._interleaved(planes))
            return
        planes = [self._function.name(self._interleaved(planes[first::count])) for first in range(count)]
        part = _REGISTER // storage.kind.itemsize
        for lane in range(0, planes[0].lanes, part):
            registers = (plane.picked(range(lane, lane + part)) for plane in planes)
            pointer = self.pointer(storage, address + lane * count)
            self._function.code.add(f"{call(f'RS_JOIN_{count}', pointer, *registers)};")

    def _interleaved(self, planes: Sequence[Value]) -> Value:
        count, name = len(planes), self._function.name
        if count % 2 == 0 and count > 2:
            planes, count = [self._interleaved(planes[::2]), self._interleaved(planes[1::2])], 2
        whole = name(joined([name(plane) for plane in planes]))
        return whole.picked(at % count * planes[0].lanes + at // count for at in range(whole.lanes))

    def look_up(self, storage: Storage, address: Dim, index: Value) -> Value:
        """In a table of 256 bytes."""
        return index.written(call("RS_LOOK_UP", self.pointer(storage, address), index))


def _byte_of(words: Value, number: int) -> Value:
    """It stays as wide as the words, as most of what reads it wants."""
    return binary("and", binary("shr", words, literal(8 * number, words.kind)), literal(255, words.kind))


def _run_with(offset: int, offsets: Sequence[int], longest: int, may_overrun: bool) -> tuple[int, int]:
    """The start and the length, a power of two, of the run that holds ``offset``."""
    span = max(other for other in offsets if other < offsets[0] + longest) - offsets[0] + 1
    length = 1 << ((span - 1).bit_length() if may_overrun else span.bit_length() - 1)
    if offset < offsets[0] + length:
        return offsets[0], length
    return _run_with(
        offset, [other for other in offsets if other >= offsets[0] + length], longest, may_overrun
    )
