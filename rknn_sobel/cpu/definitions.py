"""What each step computes, as a Halide ``Func``."""

from __future__ import annotations

import math
from collections.abc import Sequence

import halide as hl
import numpy as np

from rknn_sobel.cpu.expressions import Names, Translator, constant, halide_type, index
from rknn_sobel.cpu.schedule import Schedule
from rknn_sobel.cpu.steps import Step
from rknn_sobel.graph import Buffer, Expr, Range, Table
from rknn_sobel.graph.ir import FLOAT64
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call


def _stored(dtype: np.dtype) -> hl.Type:
    return hl.UInt(8) if dtype.kind == "b" else halide_type(dtype)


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
        self.inputs: dict[Buffer, hl.ImageParam] = {}
        for at, buffer in enumerate(graph.inputs):
            self.inputs[buffer] = hl.ImageParam(_stored(buffer.dtype), 1, f"input{at}")
            self.inputs[buffer].dim(0).set_min(0)
        self.tables = {table: _table(table, f"table{at}") for at, table in enumerate(graph.tables)}
        self.vars = {axis: hl.Var(axis.strip("_")) for step in schedule.steps for axis in step.extents}
        self.names: Names = {name: hl.i32(value) for name, value in (self.sizes | self.vars).items()}
        self.funcs: dict[Step, hl.Func] = {}
        self.domains: dict[Step, list[hl.RDom]] = {}
        self.partials: dict[Step, tuple[hl.Func, hl.Var, hl.RDom]] = {}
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
        types = [
            _stored(s.dtype)
            if is_output or s.dtype.kind == "b"
            else self._translator.type_of(s.dtype, s.range)
            for s in (step.stages[at] for at in kept)
        ]

        def values(bodies: Sequence[Expr], names: Names) -> hl.Expr | hl.Tuple:
            results = self._translator.translate([bodies[at] for at in kept], names)
            stored = list(map(self._translator.stored, results, types, (bodies[at].range for at in kept)))
            return stored[0] if len(stored) == 1 else hl.Tuple(tuple(stored))

        if step.is_plain:
            func[self._pure(step)] = values(step.values, self.names)
        elif step.interior:
            blanks = [hl.undef(kind) for kind in types]
            func[self._pure(step)] = blanks[0] if len(blanks) == 1 else hl.Tuple(tuple(blanks))
            for bodies, names in self._pieces(step):
                func[self._at(step, names)] = values(bodies, names)
        elif step.lead.kind == "cumsum":
            self._define_scan(step, types[0])
        else:
            self._define_reduction(step, types[0])

    def _pure(self, step: Step) -> list[hl.Var]:
        return [self.vars[axis] for axis in reversed(step.extents)]

    def _at(self, step: Step, names: Names) -> list[hl.Expr]:
        return [names[axis] for axis in reversed(step.extents)]

    def _body(self, step: Step, kind: hl.Type, **axes: hl.Expr) -> hl.Expr:
        (value,) = self._translator.translate(step.values, {**self.names, **axes})
        return self._translator.stored(value, kind, step.values[0].range)

    def _pieces(self, step: Step) -> list[tuple[Sequence[Expr], Names]]:
        """Whole vectors over the interior, the last one overlapping; then both borders, element by element."""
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

    def _define_scan(self, step: Step, kind: hl.Type) -> None:
        func, axis, dtype = self.funcs[step], str(step.scan), step.lead.dtype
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
        before = hl.cast(work, func[self._at(step, last)])
        total = self._translator.combine("add", dtype, before, self._body(step, work, **{axis: this[axis]}))
        func[self._at(step, this)] = self._translator.stored(total, kind, step.lead.range)

    def _define_reduction(self, step: Step, kind: hl.Type) -> None:
        stage, func, here = step.lead, self.funcs[step], self._pure(step)
        op = "add" if stage.kind == "sum" else stage.kind
        spans = {axis: (0, self.value(extent)) for axis, extent in reversed(stage.reduced.items())}

        def reduce(into: hl.Func, at: list[hl.Var], dtype: np.dtype, item: hl.Expr) -> None:
            into[at] = self._translator.combine(op, dtype, hl.cast(item.type(), into[at]), item)

        def over(spans: dict[str, tuple[hl.Expr, hl.Expr]]) -> tuple[hl.RDom, dict[str, hl.Expr]]:
            domain = hl.RDom(list(spans.values()))
            return domain, {axis: hl.i32(domain[at]) for at, axis in enumerate(spans)}

        if step.vector not in spans:  # in order, as NumPy does along an outer axis
            domain, axes = over(spans)
            self.domains[step] = [domain]
            func[here] = _identity(op, stage.range, kind)
            reduce(func, here, stage.dtype, self._body(step, kind, **axes))
            return
        # Each lane keeps a result of its own. Float sums are float64, which is no less accurate than pairwise.
        along, length = step.vector, spans.pop(step.vector)[1]
        dtype, work = (FLOAT64, hl.Float(64)) if op == "add" and kind.is_float() else (stage.dtype, kind)
        lane, partial = hl.Var("lane"), hl.Func(f"{func.name()}_lanes")
        partial[[lane, *here]] = _identity(op, stage.range, work)
        whole, axes = over({along: (0, length / step.lanes), **spans})
        axes[along] = axes[along] * step.lanes + lane
        reduce(partial, [lane, *here], dtype, self._body(step, work, **axes))
        _, axes = over({along: (length / step.lanes * step.lanes, length % step.lanes), **spans})
        reduce(partial, [0, *here], dtype, self._body(step, work, **axes))
        self.partials[step] = partial, lane, whole
        results = [hl.cast(work, partial[[at, *here]]) for at in range(step.lanes)]
        while len(results) > 1:
            results = [
                self._translator.combine(op, dtype, *results[at : at + 2]) for at in range(0, len(results), 2)
            ]
        func[here] = hl.cast(kind, results[0])
        self.domains[step] = []

    def _leaf(self, expr: Expr, names: Names, args: Sequence[hl.Expr]) -> hl.Expr:
        if expr.op == "param":
            value = hl.cast(self.params[expr].type(), self.params[expr])
        else:
            from_data = iter(args)
            places = [
                self._place(item if isinstance(item, Dim) else next(from_data), extent, names)
                for item, extent in zip(expr.index, expr.value.shape, strict=True)
            ]
            value = self._load(expr.value, places)
        return value != 0 if expr.dtype.kind == "b" else value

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
        return (self.tables[buffer] if isinstance(buffer, Table) else self.inputs[buffer])[offset]


def _table(table: Table, name: str) -> hl.Buffer:
    values = table.values.astype(np.uint8) if table.dtype.kind == "b" else table.values
    return hl.Buffer(np.array(values).reshape(-1), name).copy()


def _identity(op: str, values: Range, kind: hl.Type) -> hl.Expr:
    if op == "add":
        return constant(0, kind)
    if kind.is_float():
        return constant(math.inf if op == "min" else -math.inf, kind)
    return constant(values.high if op == "min" else values.low, kind)
