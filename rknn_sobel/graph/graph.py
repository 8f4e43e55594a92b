"""A traced op: its stages, and what a call must supply."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from typing_extensions import assert_never

from rknn_sobel.errors import InputError
from rknn_sobel.graph import scalars
from rknn_sobel.graph.builder import Builder
from rknn_sobel.graph.intervals import LARGEST_SIZE
from rknn_sobel.graph.ir import Buffer, Check, Expr, Input, Table, walk
from rknn_sobel.graph.operations import CONVERSIONS
from rknn_sobel.graph.stages import Carry, Map, Reduce, Scan, Scatter, Sort, Stage, State
from rknn_sobel.spec import Attrs, AttrValue, Dim, Op, Shape, format_shape
from rknn_sobel.spec.signature import bind_sizes, evaluate_shape


@dataclass(frozen=True)
class Binding:
    """One call's numbers. ``sizes`` is in the order of ``Graph.sizes``, ``params`` of ``Graph.params``."""

    sizes: dict[str, int]
    params: tuple[np.generic, ...]
    attrs: Attrs
    output_shapes: list[Shape]


@dataclass(eq=False)
class Graph:
    """``stages`` are the intermediates, each after those that it loads.

    The graph is right for these ``fixed_attrs`` alone. The other attributes, ``runtime_attrs``, may take any
    value; a tuple must keep the length given there (None: not a tuple).

    ``computed_sizes`` come from float arithmetic on the sizes before them, as in ``round(H * 0.8)``. The host
    computes them, and a kernel is handed them like any other size.
    """

    op: Op
    inputs: list[Input]
    stages: list[Stage]
    outputs: list[Stage]
    checks: list[Check]
    computed_sizes: dict[str, scalars.Scalar]
    fixed_attrs: dict[str, AttrValue]
    runtime_attrs: dict[str, int | None]
    builder: Builder
    params: list[Expr] = field(default_factory=list)  # a pass keeps them all, so one binding serves
    _rewritten: dict[object, Expr] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.params = self.params or [expr for expr in self.exprs if expr.op == "param"]

    @property
    def all_stages(self) -> list[Stage]:
        return [*self.stages, *self.outputs]

    @property
    def exprs(self) -> list[Expr]:
        """Every expression of every stage, each after its operands."""
        return walk(root for stage in self.all_stages for root in stage.roots)

    @cached_property
    def sizes(self) -> list[str]:
        """The names in the shapes: those that stand alone as a dimension of some input, then the computed."""
        given = dict.fromkeys(dim.name for buffer in self.inputs for dim in buffer.shape if dim.name)
        return [*given, *self.computed_sizes]

    @property
    def tables(self) -> list[Table]:
        return list(dict.fromkeys(expr.value for expr in self.exprs if isinstance(expr.value, Table)))

    def with_computed(self, given: Mapping[str, int]) -> dict[str, int]:
        """One that cannot be computed, or is too large, is 0, which fails its check."""
        sizes = dict(given)
        for name, formula in self.computed_sizes.items():
            try:
                value = formula.evaluate(sizes, {})
            except (ArithmeticError, ValueError):
                value = 0
            sizes[name] = value if value <= LARGEST_SIZE else 0
        return sizes

    def failed_check(self, sizes: Mapping[str, int]) -> Check | None:
        sizes = self.with_computed(sizes)
        for check in self.checks:
            (value,) = evaluate_shape([check.dim], sizes)
            if value != 0 if check.equal else value < 0:
                return check
        return None

    def serves(self, shapes: Sequence[Shape]) -> bool:
        """Whether the graph is right for these input shapes."""
        if len(shapes) != len(self.inputs):
            return False
        sizes, misfit = bind_sizes([buffer.shape for buffer in self.inputs], shapes, {})
        return misfit is None and self.failed_check(sizes) is None

    def bind(self, shapes: Sequence[Shape], attrs: Attrs) -> Binding:
        """Check a call's input shapes, which are as ``inputs`` has them, and compute its numbers."""
        sizes, misfit = bind_sizes([buffer.shape for buffer in self.inputs], shapes, {})
        given = ", ".join(map(format_shape, shapes))
        if misfit is not None:
            raise InputError(f"{self.op.name}: {given} does not fit the input {self.inputs[misfit]}.")
        if check := self.failed_check(sizes):
            raise InputError(f"{check.origin}: needs {check}, which is not so for {given}.")
        sizes = self.with_computed(sizes)
        for buffer in (*self.inputs, *self.all_stages):
            if math.prod(evaluate_shape(buffer.shape, sizes)) > LARGEST_SIZE:
                raise InputError(
                    f"{self.op.name}: {buffer.name} has 2**31 elements or more. Split the input."
                )
        params = []
        for param in self.params:
            try:
                params.append(scalars.convert(param.value.evaluate(sizes, attrs), param.dtype))
            except (ArithmeticError, ValueError) as error:
                raise InputError(f"{param.origin}: {param.value}: {error}. Change the attribute.") from None
        outputs = [evaluate_shape(stage.shape, sizes) for stage in self.outputs]
        return Binding({name: sizes[name] for name in self.sizes}, tuple(params), attrs, outputs)

    def readers(self, buffer: Buffer) -> list[Stage]:
        return [stage for stage in self.all_stages if any(e.value is buffer for e in walk(stage.roots))]

    def copy(self, change: Callable[[Stage], Stage] = replace) -> Graph:
        """A graph with stages of its own, which a pass may alter. ``change`` makes each from the original."""
        copies: dict[Buffer, Stage] = {}
        for stage in self.all_stages:
            copies[stage] = new = change(stage)
            new.change(lambda root: self.redirect(root, copies))
        return replace(
            self, stages=[copies[s] for s in self.stages], outputs=[copies[s] for s in self.outputs]
        )

    def redirect(self, root: Expr, new: Mapping[Buffer, Buffer]) -> Expr:
        """``root``, reading other buffers."""

        def load(expr: Expr, index: list[Dim | Expr]) -> Expr:
            is_same = expr.value not in new and tuple(index) == expr.index
            return expr if is_same else self.builder.load(new.get(expr.value, expr.value), index)

        return self.rewrite(root, {}, load)

    def at(self, stage: Stage, index: Sequence[Dim | int]) -> Expr:
        """A stage's body at ``index``, simplified.

        This is how a backend unrolls an axis, or computes several pixels at once: what the results have in
        common is one object. ``index`` may use any stage's axes, and new ones from ``builder.axis(extent)``;
        it must stay within the stage's shape.
        """
        values = {axis: Dim.of(item) for axis, item in zip(stage.axes, index, strict=True)}
        key = (stage.body, *values.items())
        if key not in self._rewritten:
            self._rewritten[key] = self.rewrite(stage.body, values)
        return self._rewritten[key]

    def rewrite(
        self,
        root: Expr,
        values: Mapping[str, Dim | int],
        load: Callable[[Expr, list[Dim | Expr]], Expr] | None = None,
        known: Mapping[Expr, Expr] | None = None,
    ) -> Expr:
        """``root`` with axes replaced by ``values``, each load by what ``load`` makes of its new index, and
        the expressions in ``known`` by their values."""
        return self.rewrite_all([root], lambda dim: dim.substitute(values), load, known)[0]

    def rewrite_all(
        self,
        roots: Sequence[Expr],
        change: Callable[[Dim], Dim],
        load: Callable[[Expr, list[Dim | Expr]], Expr] | None = None,
        known: Mapping[Expr, Expr] | None = None,
    ) -> list[Expr]:
        """As ``rewrite``, with any ``change`` to each index."""
        builder = self.builder
        new: dict[Expr, Expr] = {}
        for expr in walk(roots):
            builder.origin = expr.origin
            if known and expr in known:
                made = known[expr]
            elif expr.op in ("const", "param"):
                made = expr
            elif expr.op in ("index", "holds"):
                made = getattr(builder, expr.op)(change(expr.value))
            elif expr.op == "load":
                where = [change(i) if isinstance(i, Dim) else new[i] for i in expr.index]
                is_same = tuple(where) == expr.index
                made = load(expr, where) if load else expr if is_same else builder.load(expr.value, where)
            else:
                made = self.rebuilt(expr, new)
            made.name = made.name or expr.name
            new[expr] = made
        return [new[root] for root in roots]

    def rebuilt(self, expr: Expr, new: Mapping[Expr, Expr]) -> Expr:
        """The same operation or load, on the ``new`` operands."""
        if all(new[arg] is arg for arg in expr.args):
            return expr
        if expr.op == "load":
            return self.builder.load(expr.value, [i if isinstance(i, Dim) else new[i] for i in expr.index])
        if expr.op in CONVERSIONS:
            return self.builder.cast(new[expr.args[0]], expr.dtype, expr.op)
        return self.builder.make(expr.op, *(new[arg] for arg in expr.args))

    def __str__(self) -> str:
        """All that the graph computes, and so a cache key."""
        lines = [f"op {self.op.name} atol={self.op.atol} rtol={self.op.rtol} fixed={self.fixed_attrs}"]
        lines += [f"input {buffer}" for buffer in self.inputs]
        lines += [f"table {t} {hashlib.sha256(t.values.tobytes()).hexdigest()}" for t in self.tables]
        lines += [f"size {name} = {formula}" for name, formula in self.computed_sizes.items()]
        lines += [f"check {check}" for check in self.checks]
        labels = {expr: f"%{number}" for number, expr in enumerate(self.exprs)}
        for stage in self.all_stages:
            role = "output" if stage in self.outputs else "stage"
            lines.append(f"{role} {stage} at ({', '.join(stage.axes)}) = {_how(stage, labels)}")
            lines += [f"  for {counter} below {self.builder.extents[counter]}" for counter in stage.loops]
            lines += [f"  {labels[e]} = {e.dtype} {_describe(e, labels)}" for e in walk(stage.roots)]
        return "\n".join(lines)


def _how(stage: Stage, labels: Mapping[Expr, str]) -> str:
    body = labels[stage.body]
    match stage:
        case Map():
            return body
        case Reduce():
            return f"{stage.op} over {stage.reduced} of {body}"
        case Scan():
            return f"{stage.op} along {stage.along} of {body}"
        case Scatter():
            update = f"{stage.op or 'set'} {labels[stage.value]} at {labels[stage.place]}"
            apart = "each once" if stage.is_unique else f"apart along {stage.apart}"
            return f"{body}, then {update} over {stage.over}, {apart}"
        case Sort():
            return f"{'places' if stage.places else 'values'} {stage.start}:{stage.stop} of sorted {body}"
        case State():
            return f"state from {body}"
        case Carry():
            return f"{body} into {stage.state}"
    assert_never(stage)


def _describe(expr: Expr, labels: Mapping[Expr, str]) -> str:
    if expr.op == "load":
        where = ", ".join(str(item) if isinstance(item, Dim) else labels[item] for item in expr.index)
        return f"{expr.value.name}[{where}]"
    if expr.op == "const":
        return repr(expr.value.item())
    return f"{expr.op} {', '.join(labels[arg] for arg in expr.args) if expr.args else expr.value}"
