"""Writes the statements that compute expressions, for some lanes of a row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace

import numpy as np

from rknn_sobel.codegen.printer import Text, infix
from rknn_sobel.cpu.access import is_byte_table
from rknn_sobel.cpu.arithmetic import Arithmetic, binary, lane_numbers
from rknn_sobel.cpu.function import Function
from rknn_sobel.cpu.memory import Lanes, Memory
from rknn_sobel.cpu.steps import long_items
from rknn_sobel.cpu.storage import Storage
from rknn_sobel.cpu.targets import Target
from rknn_sobel.cpu.values import Value, literal
from rknn_sobel.graph import Expr, walk
from rknn_sobel.graph.ir import INT32
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

ONE_LANE = Lanes("", 1)
_BYTE, _MASK = np.dtype("uint8"), np.dtype("int8")


class Expressions:
    """``slot_of`` gives the slot in which a fused stage has the place that a load picks."""

    def __init__(
        self,
        function: Function,
        target: Target,
        storages: Mapping[str, Storage],
        extents: Mapping[str, Dim],
        slot_of: Callable[[Expr], Dim | int],
        in_bursts: bool,
    ) -> None:
        self._function, self._storages, self._extents, self._slot_of = function, storages, extents, slot_of
        self.arithmetic = Arithmetic(target, function.name)
        self.memory = Memory(function, target, self._vector, in_bursts)
        self._indices: dict[str, Expr] = {}  # those from data, by the name that each has in an address

    def hoist(self, roots: Sequence[Expr], inner: Set[str], lanes: Lanes) -> None:
        """Before the loops over the ``inner`` axes, compute all that does not change in them."""
        exprs = walk(roots)
        self.evaluate(
            [expr for expr in exprs if expr.axes.isdisjoint(inner)], replace(lanes, axis="", count=1)
        )
        for atom in dict.fromkeys(atom for expr in exprs for dim in expr.dims for atom in dim.atoms()):
            if isinstance(atom, Call) and Dim.of(atom).names.isdisjoint(inner):
                self._function.index(Dim.of(atom))

    def evaluate(self, roots: Sequence[Expr], lanes: Lanes) -> list[Value]:
        known = self._function.known
        if lanes.channel:
            known[lanes.channel] = "0"
        exprs = [expr for expr in walk(roots) if expr not in known]
        addresses = {expr: self.address(expr) for expr in exprs if expr.op == "load"}
        near: dict[tuple[str, Dim], list[int]] = defaultdict(list)
        for load, address in addresses.items():
            near[load.value.name, address - address.offset].append(address.offset)
        for expr in exprs:
            self._function.code.origin = expr.origin
            own = Lanes(lanes.channel, lanes.channels) if lanes.channel in expr.axes else lanes
            if {lanes.axis, lanes.channel} <= expr.axes:
                value = self._of_pixels(expr, lanes)
            elif expr.op == "load":
                address = addresses[expr]
                value = self._load(expr, address, own, near[expr.value.name, address - address.offset])
            else:
                value = self._value(expr, own)
            known[expr] = self._function.name(value, expr.name)
        return [self._spread(root, lanes) if lanes.channel else known[root] for root in roots]

    def _of_pixels(self, expr: Expr, lanes: Lanes) -> Value:
        if expr.op != "load":
            return self.arithmetic.apply(expr, lambda operand: self._spread(operand, lanes))
        storage, address = self._storages[expr.value.name], self.address(expr)
        pixels = self.memory.load_pixels(storage, address, lanes, self._varying(address, lanes))
        return self.loaded(pixels, expr.dtype)

    def _spread(self, expr: Expr, lanes: Lanes) -> Value:
        """With a lane for each channel of each pixel, unless one serves them all."""
        value = self._function.known[expr]
        if lanes.channel not in expr.axes:
            return lanes.repeated(value)
        return (
            value
            if lanes.axis in expr.axes
            else value.picked([*range(value.lanes)] * (lanes.total // value.lanes))
        )

    def address(self, load: Expr) -> Dim:
        index = [
            item if isinstance(item, Dim) else self._named(item)
            for item in long_items(load.value, load.index)
        ]
        return self._storages[load.value.name].address(index, self._slot_of(load))

    def stored(self, value: Value, dtype: np.dtype, kind: np.dtype, lanes: int) -> Value:
        """As memory of this ``kind`` holds a value."""
        value = value.to(kind, lanes)
        return binary("and", value, literal(1, kind)) if dtype.kind == "b" else value

    def loaded(self, value: Value, dtype: np.dtype) -> Value:
        """The reverse of ``stored``."""
        return binary("ne", value, literal(0, value.kind)) if dtype.kind == "b" else value

    def _named(self, index: Expr) -> Dim:
        name = next(
            (name for name, known in self._indices.items() if known is index), f"@{len(self._indices)}"
        )
        self._indices[name] = index
        return Dim.of(name)

    def _value(self, expr: Expr, lanes: Lanes) -> Value:
        match expr.op:
            case "const":
                return self.arithmetic.const(expr)
            case "param":
                return self.loaded(
                    Value(self._function.field(expr), expr.dtype, 0).to(
                        _BYTE if expr.dtype.kind == "b" else self.arithmetic.kind_of(expr.dtype, expr.range),
                        1,
                    ),
                    expr.dtype,
                )
            case "index" | "holds" if lanes.count == 1 or lanes.axis not in expr.axes:
                code = self._function.index(expr.value)
                if expr.op == "holds":
                    return Value(Text(f"-({infix(code, '>=', Text('0'))})"), _MASK, 0).to(_MASK, 1)
                return Value(code, INT32, 0).to(INT32, 1)
            case "index":
                return self._vector(expr.value, lanes)
            case "holds":
                return binary("le", literal(0, INT32).to(INT32, lanes.count), self._vector(expr.value, lanes))
        return self.arithmetic.apply(expr, self._function.known.__getitem__)

    def _varying(self, address: Dim, lanes: Lanes) -> set[str]:
        """The names that differ between lanes. Other indices from data become numbers."""
        known, varying = self._function.known, {lanes.axis} if lanes.count > 1 else set()
        for name in address.names & self._indices.keys():
            if (index := known[self._indices[name]]).lanes > 1:
                varying.add(name)
            else:
                known[name] = self._function.number(index.scalar).text
        return varying

    def _load(self, expr: Expr, address: Dim, lanes: Lanes, near: Sequence[int]) -> Value:
        known, storage = self._function.known, self._storages[expr.value.name]
        varying = self._varying(address, lanes)
        if is_byte_table(expr) and storage.kind == _BYTE and len(names := address.names & varying) == 1:
            (name,) = names
            if name in self._indices and address.stride(name) == 1:
                index = known[self._indices[name]].to(_BYTE)
                return self.memory.look_up(storage, address - Dim.of(name), index)
        return self.loaded(self.memory.load(storage, address, lanes, varying, near), expr.dtype)

    def _vector(self, dim: Dim, lanes: Lanes) -> Value:
        """An index for each lane."""
        function_, count = self._function, lanes.count

        def spread(item: Dim | Value) -> Value:
            return (Value(function_.index(item), INT32, 0) if isinstance(item, Dim) else item).to(
                INT32, count
            )

        if dim.names.isdisjoint(self._indices) and (pattern := lanes.pattern(dim)):
            gaps = Text(f"((i32x{count}){{{', '.join(map(str, pattern[1]))}}})")
            return binary("add", spread(pattern[0]), Value(gaps, INT32, count))

        def name(name: str) -> Dim | Value:
            if name == lanes.axis:
                return binary("add", spread(Dim.of(name)), lane_numbers(count))
            return function_.known[self._indices[name]] if name in self._indices else Dim.of(name)

        def apply(op: str, a: Dim | Value, b: Dim | Value) -> Dim | Value:
            if isinstance(a, Dim) and isinstance(b, Dim):
                return Dim.apply(op, a, b)
            is_constant = isinstance(b, Dim) and b.constant is not None
            return function_.name(self._index_function(op, spread(a), spread(b), is_constant))

        return spread(dim.fold(Dim.of, name, apply))

    def _index_function(self, op: str, a: Value, b: Value, is_constant: bool) -> Value:
        def extreme(op: str, x: Value, y: Value) -> Value:
            return self.arithmetic.combine(op, INT32, x, y.to(INT32, x.lanes))

        one = literal(1, INT32)
        match op:
            case "floordiv" | "mod":
                return self.arithmetic.divide(op, a, b, False, is_constant)
            case "min" | "max":
                return extreme(op, a, b)
            case "clamp":
                return extreme("max", extreme("min", a, binary("sub", b, one)), literal(0, INT32))
            case "reflect":
                period = extreme("max", binary("mul", binary("sub", b, one), literal(2, INT32)), one)
                phase = self._function.name(self.arithmetic.divide("mod", a, period, False, is_constant))
                return extreme("min", phase, binary("sub", period, phase))
        return binary(op, a, b)
