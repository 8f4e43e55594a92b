"""From array nodes to stages: which intermediates to keep, and each one's scalar expression."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rknn_sobel.graph import intervals, ranges
from rknn_sobel.graph.builder import Builder, is_wide
from rknn_sobel.graph.ir import INT32, Buffer, Expr, Input, Origin, Table, is_small, walk
from rknn_sobel.graph.operations import CONVERSIONS, OPERATIONS
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.stages import Carry, Map, Reduce, Scan, Scatter, Sort, Stage, State, position_in
from rknn_sobel.graph.tensors import STAGED, Dims, Node
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

_FREE = ("input", "table", "const", "param", "index", "holds")
_DECODING = ("view", "cast", "reinterpret", "xor", "and", "shr", "neg")  # from a sort's keys to its values


@dataclass(frozen=True)
class _Site:
    """A place where a node is read: at ``index``, inside the loops over ``axes`` of one stage."""

    axes: tuple[str, ...]
    index: Dims
    loops: tuple[str, ...] = ()


def lower(
    inputs: Sequence[Node],
    outputs: dict[str, Node],
    builder: Builder,
    tick: Callable[[Origin], None] = lambda origin: None,
) -> tuple[list[Input], list[Stage], list[Stage]]:
    """The inputs, the intermediate stages and the output stages. ``tick`` is told of each piece of work."""
    return _Lowering(inputs, outputs, builder, tick).run()


class _Lowering:
    def __init__(
        self,
        inputs: Sequence[Node],
        outputs: dict[str, Node],
        builder: Builder,
        tick: Callable[[Origin], None],
    ) -> None:
        self.builder, self.outputs, self.tick = builder, outputs, tick
        self.nodes = _reachable(outputs.values())
        builder.extents |= {counter.name: counter.count for node in self.nodes for counter in node.loops}
        self.inputs = [Input(n.value, n.dtype, n.shape, Range.of_dtype(n.dtype)) for n in inputs]
        self.buffers: dict[Node, Buffer] = dict(zip(inputs, self.inputs, strict=True))
        self.names = {buffer.name for buffer in self.inputs} | outputs.keys()
        self.sites: dict[Node, dict[_Site, None]] = defaultdict(dict)
        self.kept: dict[Node, _Site] = {}
        self.updates: dict[Node, _Site] = {}  # of the scatters
        self.gathered: set[Node] = set()
        self.values: dict[tuple[Node, Dims], Expr] = {}
        self.free: set[Node] = set()  # as cheap to compute again as to load
        self.from_data: set[Node] = set()
        ranked: set[Node] = set()  # keeping one of these would load every rank of a sort
        for node in self.nodes:
            if node.op in _FREE or (node.op in ("view", "cast") and node.args[0] in self.free):
                self.free.add(node)
            is_decoded = node.op in _DECODING and all(a in ranked or a in self.free for a in node.args)
            if node.op == "sort" or (is_decoded and not ranked.isdisjoint(node.args)):
                ranked.add(node)
                self.free.add(node)
            if node.op in ("input", "state") or any(arg in self.from_data for arg in node.args):
                self.from_data.add(node)

    def run(self) -> tuple[list[Input], list[Stage], list[Stage]]:
        roots = {name: self._new_site(node.shape) for name, node in self.outputs.items()}
        for name, node in self.outputs.items():
            self.sites[node][roots[name]] = None
        for node in reversed(self.nodes):
            self._place(node)
        for node in self.nodes:
            self._emit(node)
        outputs: list[Stage] = []
        for name, node in self.outputs.items():
            body = self.values[node, roots[name].index]
            outputs.append(Map(name, node.dtype, node.shape, body.range, roots[name].axes, body, node.origin))
        return self.inputs, _needed(self.buffers.values(), outputs), outputs

    def _new_site(self, shape: Dims, node: Node | None = None) -> _Site:
        axes = tuple(self.builder.axis(extent) for extent in shape)
        return _Site(
            axes, position_in(axes, shape), tuple(counter.name for counter in node.loops) if node else ()
        )

    def _place(self, node: Node) -> None:
        """Decide whether to keep a node, now that all its readers are known, and tell its operands."""
        sites: Iterable[_Site] = self.sites[node]
        if not sites and node not in self.gathered and node.op not in STAGED:
            return  # a piece of a stack that nothing reads
        if node.op in STAGED:
            source = node.args[node.op == "carry"]
            self.kept[node] = self._new_site(source.shape, node)
            self.sites[source][self.kept[node]] = None
            if node.op == "scatter":
                self.updates[node] = self._new_site(node.args[1].shape, node)
                for arg in node.args[1:]:
                    self.sites[arg][self.updates[node]] = None
            return
        if node.op not in ("input", "table") and (node in self.gathered or self._is_reused(node)):
            self.kept[node] = self._new_site(node.shape, node)
            sites = [self.kept[node]]
        if node.op == "gather":
            self.gathered.add(node.args[0])
        for site in sites:
            for arg, index in self._operands(node, site.index):
                unrolled = site.index[node.value].names if node.op == "stack" else ()
                axes = tuple(a for a in site.axes if a not in unrolled or any(a in i.names for i in index))
                self.sites[arg][_Site(axes, index, site.loops)] = None

    def _operands(self, node: Node, index: Dims) -> list[tuple[Node, Dims]]:
        self.tick(node.origin)
        if node.op == "view":
            return [(node.args[0], tuple(self._placed(dim, index) for dim in node.value))]
        if node.op == "stack":
            at, rest = index[node.value].constant, index[: node.value] + index[node.value + 1 :]
            return [(arg, rest) for arg in (node.args if at is None else [node.args[at]])]
        return [(arg, index) for arg in node.args[node.op == "gather" :]]

    def _placed(self, dim: Dim, index: Dims) -> Dim:
        placed = dim.substitute({f"@{axis}": item for axis, item in enumerate(index)})
        return intervals.simplify(placed, self.builder.extents)

    def _is_reused(self, node: Node) -> bool:
        """Whether a stage would compute the same element several times, or several an expensive one."""
        if node in self.free or node not in self.from_data:
            return False
        # A padded array is kept in place of its source, so that its readers need no edge cases.
        if node.op == "view" and not _has_call(node.value, ("clamp", "reflect")):
            return False
        # A short axis is unrolled, and its elements shared, unless a long one picks from it, as in a join.
        large = [
            axis
            for axis, extent in enumerate(node.shape)
            if not is_small(extent) or any(self._is_joined(site.index[axis]) for site in self.sites[node])
        ]
        by_stage: dict[tuple[str, ...], set[Dims]] = defaultdict(set)
        for site in self.sites[node]:
            used = {name for dim in site.index for name in dim.names}
            broadcast = any(
                a not in used and not is_small(self.builder.extents[a])
                for a in (*site.axes, *site.loops[len(node.loops) :])
            )
            index = tuple(site.index[axis] for axis in large)
            if (
                broadcast
                or any(map(self._is_window, index))
                or (_has_call(index, ("floordiv",)) and not _has_call(site.index, ("mod",)))
            ):
                return True
            by_stage[site.axes].add(index)
        if len(by_stage) > 1 and node.op in OPERATIONS and not OPERATIONS[node.op].exact:
            return True
        pairs = (pair for indices in by_stage.values() for pair in itertools.combinations(indices, 2))
        return any(not any(map(self._never_equal, a, b)) for a, b in pairs)

    def _is_joined(self, dim: Dim) -> bool:
        extents = self.builder.extents
        return _has_call([dim], ("clamp",)) and any(
            not is_small(extents[a]) for a in dim.names & extents.keys()
        )

    def _is_window(self, dim: Dim) -> bool:
        """Whether two axes move an index over the same elements, as in ``2*y + i`` with ``i`` up to 2."""
        extents = self.builder.extents
        moves = sorted((abs(step), a) for a in dim.names & extents.keys() if (step := dim.stride(a)))
        return len(moves) > 1 and intervals.interval(extents[moves[0][1]] * moves[0][0])[1] > moves[1][0]

    def _never_equal(self, a: Dim, b: Dim) -> bool:
        """Whether two indices miss each other over all iterations, as ``2*i`` and ``2*i+1`` do."""
        gap = (a - b).constant
        strides = [a.stride(axis) for axis in a.names & self.builder.extents.keys()]
        return bool(gap) and len(strides) <= 1 and all(s and gap and gap % s for s in strides)

    def _emit(self, node: Node) -> None:
        self.builder.origin = node.origin
        if node.op == "table":
            values = node.value
            if is_wide(node.dtype) and Range.of_values(values).fits(INT32):
                values = values.astype(INT32)
            name = self._name(node, "table")
            self.buffers[node] = Table(name, values.dtype, node.shape, Range.of_values(values), values)
        elif node in self.kept:
            self.buffers[node] = stage = self._stage(node, self.kept[node])
            stage.loops = self.kept[node].loops
        for site in self.sites[node]:
            if node in self.buffers:
                value = self.builder.cast(self.builder.load(self.buffers[node], site.index), node.dtype)
            else:
                value = self._compute(node, site.index)
            if value.op == "load" and node.op == "view" and _merges_or_splits(node.value):
                value.origin = node.origin  # a backend that refuses this index must name the reshape's line
            if value.op != "const":
                value.name = value.name or node.name
            self.values[node, site.index] = value

    def _stage(self, node: Node, site: _Site) -> Stage:
        name, axes, anything = self._name(node, "stage"), site.axes, Range.of_dtype(node.dtype)
        if node.op not in STAGED or node.op == "stored":
            body = self.builder.narrowed(self._compute(node, site.index))
            return Map(name, body.dtype, node.shape, body.range, axes, body, node.origin)
        body = self.values[node.args[node.op == "carry"], site.index]
        head = name, node.dtype, node.shape
        match node.op:
            case "reduce":
                op, dropped = node.value
                reduced = {axes[axis]: node.args[0].shape[axis] for axis in dropped}
                axes = tuple(axis for axis in axes if axis not in reduced)
                values = _combined(op, body, Dim.product(reduced.values()))
                return Reduce(*head, values, axes, body, node.origin, op, reduced)
            case "scan":
                op, axis = node.value
                values = _combined(op, body, node.shape[axis])
                return Scan(*head, values, axes, body, node.origin, op, axes[axis])
            case "scatter":
                (op, is_unique, *told), updates = node.value, self.updates[node]
                place, value = (self.values[arg, updates.index] for arg in node.args[1:])
                over = dict(zip(updates.axes, node.args[1].shape, strict=True))
                values = body.range.union(value.range) if op in (None, "min", "max") else anything
                apart = tuple(updates.axes[axis] for axis in told)
                return Scatter(
                    *head, values, axes, body, node.origin, op, over, place, value, is_unique, apart
                )
            case "sort":
                length = node.shape[-1]
                values = Range(0, intervals.interval(length)[1] - 1) if node.value else body.range
                return Sort(*head, values, axes, body, node.origin, node.value, Dim.of(0), length)
            case "state":
                return State(*head, anything, axes, body, node.origin)
        return Carry(*head, anything, axes, body, node.origin, self.buffers[node.args[0]].name)

    def _compute(self, node: Node, index: Dims) -> Expr:
        builder = self.builder
        args = [self.values[operand] for operand in self._operands(node, index)]
        match node.op:
            case "view" | "stored":
                return args[0]
            case "stack":
                chosen = args[0]
                for at, arg in enumerate(args[1:], 1):
                    chosen = builder.make("where", builder.holds(index[node.value] - at), arg, chosen)
                return chosen
            case "const":
                return builder.const(node.value, node.dtype)
            case "param":
                return builder.param(node.value, node.dtype)
            case "index" | "holds":
                return getattr(builder, node.op)(self._placed(node.value, index))
            case op if op in CONVERSIONS:
                return builder.cast(args[0], node.dtype, node.op)
            case "gather":
                where = [args[i - 1] if isinstance(i, int) else self._placed(i, index) for i in node.value]
                return builder.cast(builder.load(self.buffers[node.args[0]], where), node.dtype)
        return builder.make(node.op, *args)

    def _name(self, node: Node, fallback: str) -> str:
        stem = node.name if node.name and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", node.name) else fallback
        candidates = itertools.chain([stem], (f"{stem}{number}" for number in itertools.count(2)))
        name = next(name for name in candidates if name not in self.names)
        self.names.add(name)
        return name


def _combined(op: str, body: Expr, count: Dim) -> Range:
    if op == "add" and body.dtype.kind != "f":
        return ranges.total(body.range, intervals.interval(count)[1]).stored_as(body.dtype)
    return body.range if op in ("min", "max") else Range.of_dtype(body.dtype)


def _has_call(index: Iterable[Dim], functions: Sequence[str]) -> bool:
    """Whether one of the functions is applied to an axis or a position, rather than to sizes alone."""
    calls = (atom for dim in index for atom in dim.atoms() if isinstance(atom, Call))
    return any(call.function in functions and any(n[0] in "@_" for n in call.a.names) for call in calls)


def _merges_or_splits(index: Dims) -> bool:
    return _has_call(index, ("mod",)) or any(sum(n[0] == "@" for n in dim.names) > 1 for dim in index)


def _reachable(outputs: Iterable[Node]) -> list[Node]:
    """Each after its operands. The nodes of a loop stand together."""
    roots = list(outputs)
    while True:
        nodes = walk(roots)
        if not (carries := [x.value for x in nodes if x.op == "state" and x.value not in roots]):
            break
        roots += carries
    # A loop stands where its last node was made, and so after what was hoisted out of it.
    ends = {counter: x.serial for x in sorted(nodes, key=lambda x: x.serial) for counter in x.loops}
    return sorted(nodes, key=lambda x: (*(ends[counter] for counter in x.loops), x.serial)) if ends else nodes


def _needed(buffers: Iterable[Buffer], outputs: Sequence[Stage]) -> list[Stage]:
    """The stages that are still loaded after simplification, in their order. A state needs its carry."""
    stages = {buffer.name: buffer for buffer in buffers if isinstance(buffer, Stage)}
    partners = {stages[s.state]: s for s in stages.values() if isinstance(s, Carry)}
    pairs: dict[Stage, Stage] = {**partners, **{carry: state for state, carry in partners.items()}}
    live, waiting = set(), list(outputs)
    while waiting:
        if (stage := waiting.pop()) not in live:
            live.add(stage)
            waiting += [expr.value for expr in walk(stage.roots) if isinstance(expr.value, Stage)]
            waiting.append(pairs.get(stage, stage))
    return [stage for stage in stages.values() if stage in live]
