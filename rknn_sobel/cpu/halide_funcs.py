"""What each step computes, as a Halide ``Func``."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import halide as hl
import numpy as np
from typing_extensions import assert_never

from rknn_sobel.cpu.expressions import Translator
from rknn_sobel.cpu.halide_values import Names, constant, halide_type, index, opaque
from rknn_sobel.cpu.schedule import Schedule
from rknn_sobel.cpu.vectorize import Step
from rknn_sobel.graph import Buffer, Expr, Map, Reduce, Scan, Stage, Table
from rknn_sobel.graph.ir import BOOL, FLOAT16, FLOAT64
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

# Vectors that a reduction combines among themselves, which is quicker than adding each to its total.
_GROUP = 4


def _stored(dtype: np.dtype) -> hl.Type:
    """A tensor's type. Halide sees only the bits of a bool or a float16."""
    return hl.UInt(8 * dtype.itemsize) if dtype in (BOOL, FLOAT16) else halide_type(dtype)


class Definitions:
    """``funcs`` has each step's ``Func``, whose dimensions are its axes, last first.

    A step that is not plain has updates, and ``domains`` gives the ``RDom`` of each.
    """

    def __init__(self, schedule: Schedule) -> None:
        graph = schedule.graph
        self.schedule = schedule
        self.sizes = {name: hl.Param(hl.Int(32), f"size{at}") for at, name in enumerate(graph.sizes)}
        self.params = {
            expr: hl.Param(hl.Float(64) if expr.dtype.kind == "f" else hl.Int(64), f"param{at}")
            for at, expr in enumerate(graph.params)
        }
        self.inputs: dict[str, hl.ImageParam] = {}
        for at, buffer in enumerate(graph.inputs):
            self.inputs[buffer.name] = hl.ImageParam(_stored(buffer.dtype), 1, f"input{at}")
            self.inputs[buffer.name].dim(0).set_min(0)
        self.tables = {table: _table(table, f"table{at}") for at, table in enumerate(graph.tables)}
        self.vars = {axis: hl.Var(axis.strip("_")) for step in schedule.steps for axis in step.extents}
        self.names: Names = {name: hl.i32(value) for name, value in (self.sizes | self.vars).items()}
        self.funcs: dict[Step, hl.Func] = {}
        self.domains: dict[Step, list[hl.RDom]] = {}
        self.partials: dict[Step, tuple[hl.Func, hl.Var]] = {}
        self._slots: dict[Buffer, tuple[Step, int]] = {}
        self._translator = Translator(schedule.target, self._leaf)
        for step in schedule.steps:
            self._define(step)

    def value(self, dim: Dim) -> hl.Expr:
        return index(dim, self.names)

    def _define(self, step: Step) -> None:
        self.funcs[step] = func = hl.Func(f"step{len(self.funcs)}")
        is_output = step.lead in self.schedule.outputs
        slots = list(range(len(step.values))) if is_output else [step.values.index(v) for v in step.values]
        kept = sorted(set(slots))
        self._slots |= {stage: (step, kept.index(at)) for stage, at in zip(step.stages, slots, strict=True)}
        types = [self._storage(step.stages[at]) for at in kept]

        def values(bodies: Sequence[Expr], names: Names) -> hl.Expr | hl.Tuple:
            results = self._translator.translate([bodies[at] for at in kept], names)
            stored = list(map(self._translator.stored, results, (bodies[at].dtype for at in kept), types))
            if not is_output:  # Halide would clamp each stored index again, to the bounds that it sees here
                stored = [opaque(value) if value.type() == hl.Int(32) else value for value in stored]
            return stored[0] if len(stored) == 1 else hl.Tuple(tuple(stored))

        match step.lead:
            case Map() if step.interior:
                blanks = [hl.undef(kind) for kind in types]
                func[self._pure(step)] = blanks[0] if len(blanks) == 1 else hl.Tuple(tuple(blanks))
                for bodies, names in self._pieces(step):
                    func[self._at(step, names)] = values(bodies, names)
            case Map():
                func[self._pure(step)] = values(step.values, self.names)
            case Scan():
                self._define_scan(step, step.lead, types[0])
            case Reduce() if step.vector in step.reduced:
                self._define_reduction_in_lanes(step, step.lead, types[0])
            case Reduce():
                self._define_reduction(step, step.lead, types[0])
            case _:
                assert_never(step.lead)

    def _storage(self, stage: Stage) -> hl.Type:
        if stage in self.schedule.outputs or stage.dtype == BOOL:
            return _stored(stage.dtype)
        kind = self._translator.type_of(stage.dtype, stage.range)
        return hl.Int(16) if kind.bits() == 8 < 8 * stage.dtype.itemsize else kind  # or each load would widen

    def _pure(self, step: Step) -> list[hl.Var]:
        return [self.vars[axis] for axis in reversed(step.extents)]

    def _at(self, step: Step, names: Names) -> list[hl.Expr]:
        return [names[axis] for axis in reversed(step.extents)]

    def _body(self, step: Step, kind: hl.Type, **axes: hl.Expr) -> hl.Expr:
        (value,) = self._translator.translate(step.values, {**self.names, **axes})
        return self._translator.stored(value, step.lead.dtype, kind)

    def _pieces(self, step: Step) -> list[tuple[Sequence[Expr], Names]]:
        """Whole vectors over the interior, the last one overlapping; then both borders, one by one."""
        assert step.interior and step.vector
        start, length = self.value(step.interior.start), self.value(step.interior.stop - step.interior.start)
        extent = self.value(step.extents[step.vector])
        inside = hl.RDom([(0, step.lanes), (0, (length + step.lanes - 1) / step.lanes)])
        outside = hl.RDom([(0, extent - length)])
        self.domains[step] = [inside, outside]
        middle = start + hl.min(inside.y * step.lanes, length - step.lanes) + inside.x
        edge = hl.clamp(hl.select(outside.x < start, outside.x, outside.x + length), 0, extent - 1)
        return [
            (step.interior.values, {**self.names, step.vector: middle}),
            (step.values, {**self.names, step.vector: edge}),
        ]

    def _define_scan(self, step: Step, stage: Scan, kind: hl.Type) -> None:
        func, axis, dtype = self.funcs[step], stage.along, stage.dtype
        if axis not in step.extents:
            func[self._pure(step)] = self._body(step, kind)
            self.domains[step] = []
            return
        rest = hl.RDom([(1, self.value(step.extents[axis]) - 1)])
        self.domains[step] = [None, rest]
        work = self._translator.type_of(dtype, step.lead.range)
        first, this, last = ({**self.names, axis: at} for at in (hl.i32(0), hl.i32(rest.x), rest.x - 1))
        func[self._pure(step)] = hl.undef(kind)
        func[self._at(step, first)] = self._body(step, kind, **{axis: first[axis]})
        before = hl.cast(work, self._translator.loaded(hl.cast(kind, func[self._at(step, last)]), dtype))
        total = self._translator.combine(
            stage.op, dtype, before, self._body(step, work, **{axis: this[axis]})
        )
        func[self._at(step, this)] = self._translator.stored(total, dtype, kind)

    def _define_reduction(self, step: Step, stage: Reduce, kind: hl.Type) -> None:
        """In order, as NumPy does along an outer axis."""
        func, here = self.funcs[step], self._pure(step)
        domain, axes = self._domain(stage.reduced)
        self.domains[step] = [domain]
        func[here] = _identity(stage, kind)
        func[here] = self._combine(
            stage, stage.dtype, hl.cast(kind, func[here]), self._body(step, kind, **axes)
        )

    def _define_reduction_in_lanes(self, step: Step, stage: Reduce, kind: hl.Type) -> None:
        """Each lane keeps a result of its own: from groups of vectors, then vectors, then the last elements.

        A float sum is kept in float64, which is no less accurate than NumPy's pairwise sum.
        """
        here, along = self._pure(step), str(step.vector)
        dtype, work = (
            (FLOAT64, hl.Float(64)) if stage.op == "add" and kind.is_float() else (stage.dtype, kind)
        )
        others = {axis: extent for axis, extent in stage.reduced.items() if axis != along}
        lane, partial = hl.Var("lane"), hl.Func(f"{self.funcs[step].name()}_lanes")
        partial[[lane, *here]] = _identity(stage, work)
        done = Dim.of(0)
        for vectors, width, place in ((_GROUP, step.lanes, lane), (1, step.lanes, lane), (1, 1, hl.i32(0))):
            rounds = (stage.reduced[along] - done) // (vectors * width)
            _, axes = self._domain({**others, along: rounds})
            first = self.value(done) + axes[along] * (vectors * width) + place
            items = [self._body(step, kind, **{**axes, along: first + at * width}) for at in range(vectors)]
            item, before = self._combine(stage, stage.dtype, *items), partial[[place, *here]]
            partial[[place, *here]] = self._combine(stage, dtype, hl.cast(work, before), hl.cast(work, item))
            done = stage.reduced[along] // (vectors * width) * (vectors * width)
        results = [hl.cast(work, partial[[at, *here]]) for at in range(step.lanes)]
        self.funcs[step][here] = hl.cast(kind, self._combine(stage, dtype, *results))
        self.partials[step] = partial, lane

    def _domain(self, extents: Mapping[str, Dim]) -> tuple[hl.RDom, dict[str, hl.Expr]]:
        """The last axis is the innermost."""
        domain = hl.RDom([(0, self.value(extent)) for extent in reversed(list(extents.values()))])
        return domain, {axis: hl.i32(domain[at]) for at, axis in enumerate(reversed(list(extents)))}

    def _combine(self, stage: Reduce, dtype: np.dtype, *items: hl.Expr) -> hl.Expr:
        if len(items) == 1:
            return items[0]
        halves = (self._combine(stage, dtype, *half) for half in (items[::2], items[1::2]))
        return self._translator.combine(stage.op, dtype, *halves)

    def _leaf(self, expr: Expr, names: Names, args: Sequence[hl.Expr]) -> hl.Expr:
        if expr.op == "param":
            return hl.cast(self._translator.type_of(expr.dtype, expr.range), self.params[expr])
        from_data = iter(args)
        places = [
            self._place(item if isinstance(item, Dim) else next(from_data), extent, names)
            for item, extent in zip(expr.index, expr.value.shape, strict=True)
        ]
        return self._load(expr.value, places)

    def _place(self, item: Dim | hl.Expr, extent: Dim, names: Names) -> hl.Expr:
        """Every load is in bounds, but Halide cannot always tell."""
        if isinstance(item, Dim):
            functions = {atom.function for atom in item.atoms() if isinstance(atom, Call)}
            if functions <= {"clamp", "floordiv"} and all(len(monomial) <= 1 for monomial, _ in item.terms):
                return index(item, names)
            item = index(item, names)
        return hl.unsafe_promise_clamped(hl.i32(item), 0, self.value(extent) - 1)

    def _load(self, buffer: Buffer, places: list[hl.Expr]) -> hl.Expr:
        if buffer in self._slots:
            step, slot = self._slots[buffer]
            func = self.funcs[step]
            element = func[[at for at, n in zip(places, buffer.shape, strict=True) if n.constant != 1][::-1]]
            return hl.cast(func.types()[slot], element[slot] if func.outputs() > 1 else element)
        offset = hl.i32(0)
        for place, extent in zip(places, buffer.shape, strict=True):
            offset = offset * self.value(extent) + place
        return (self.tables[buffer] if isinstance(buffer, Table) else self.inputs[buffer.name])[offset]


def _table(table: Table, name: str) -> hl.Buffer:
    values = table.values.view(f"u{table.dtype.itemsize}") if table.dtype in (BOOL, FLOAT16) else table.values
    return hl.Buffer(np.array(values).reshape(-1), name).copy()


def _identity(stage: Reduce, kind: hl.Type) -> hl.Expr:
    if stage.op == "add":
        return constant(0, kind)
    if kind.is_float():
        return constant(math.inf if stage.op == "min" else -math.inf, kind)
    return constant(stage.range.high if stage.op == "min" else stage.range.low, kind)
