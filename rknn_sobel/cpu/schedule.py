"""Where each step is computed. A schedule comes from the graph's shape, and prints as its loops."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from rknn_sobel.cpu import access, staging
from rknn_sobel.cpu.targets import Target
from rknn_sobel.cpu.vectorize import Step, make_steps
from rknn_sobel.graph import Graph, Input, Map, Scan, Stage
from rknn_sobel.graph.intervals import is_monotonic
from rknn_sobel.graph.ir import loads
from rknn_sobel.graph.operations import PRIMITIVES
from rknn_sobel.graph.passes.decompose import decompose
from rknn_sobel.graph.passes.elide_copies import elide_copies
from rknn_sobel.graph.passes.inline import inline
from rknn_sobel.graph.passes.merge_axes import merge_axes
from rknn_sobel.graph.passes.specialize import specialize
from rknn_sobel.graph.passes.split_repeats import split_repeats
from rknn_sobel.spec import Dim
from rknn_sobel.spec.layout import CHANNEL_NAMES

NATIVE = PRIMITIVES

# Channels that a gather fetches at once. A 128×128 block of 8 fits a core's L2 cache; one of 16 does not.
BLOCK = 8
_RGB = 3  # a last axis named C mostly has this size, which is far too short for vectors

# For each loop that a step follows: its own axis, and the places along it that one iteration, _LOOP, reads.
_Path = list[tuple[str, frozenset[Dim]]]
_LOOP = "@"


@dataclass(frozen=True)
class Fusion:
    """A step is computed inside a nest's first loops, and ``axes`` are its own that follow them.

    If it ``slides``, the last of these loops reads each row several times, and a ring buffer keeps the rows.
    """

    axes: tuple[str, ...]
    slides: bool


@dataclass(eq=False)
class Nest:
    """``root`` is stored whole. If an axis is ``blocked``, its loop takes ``BLOCK`` elements at a time."""

    root: Step
    blocked: str | None = None
    fused: dict[Step, Fusion] = field(default_factory=dict)

    @property
    def shared_loops(self) -> list[str]:
        """The outer loops, whose iterations threads share out."""
        return self.root.loops[: min((len(fusion.axes) for fusion in self.fused.values()), default=None)]

    def blocked_axis(self, step: Step) -> str | None:
        if step is self.root or self.blocked is None:
            return self.blocked
        at = self.root.loops.index(self.blocked)
        return next(iter(self.fused[step].axes[at : at + 1]), None)


@dataclass(eq=False)
class Schedule:
    """It serves the sizes at which no requirement is negative. With ``any_size``, tails are guarded."""

    graph: Graph
    target: Target
    any_size: bool
    steps: list[Step]
    nests: list[Nest]
    outputs: list[Stage]
    requirements: list[Dim]

    def __str__(self) -> str:
        condition = " and ".join(f"{dim} >= 0" for dim in self.requirements)
        lines = [f"{self.target.name}, {f'if {condition}' if condition else 'for any size'}:"]
        for nest in self.nests:
            loops = nest.root.loops
            for depth, axis in enumerate(loops, 1):
                step = f" by {BLOCK}" if axis == nest.blocked else ""
                shared = ", shared by threads" if axis in nest.shared_loops else ""
                lines.append(f"{'  ' * depth}for {nest.root.extents[axis]}{step}{shared}:")
                here = [
                    (s, fusion) for s, fusion in reversed(nest.fused.items()) if len(fusion.axes) == depth
                ]
                lines += [f"{'  ' * (depth + 1)}{_describe(s)}{', sliding' * f.slides}" for s, f in here]
            lines.append(f"{'  ' * (len(loops) + 1)}{_describe(nest.root)}")
        return "\n".join(lines)


def _describe(step: Step) -> str:
    notes = [type(step.lead).__name__.lower(), f"{step.lanes} lanes"]
    notes += ["interleaved"] * step.interleaved + ["with borders"] * bool(step.interior)
    return f"{step.name}: {', '.join(notes)}"


def schedules(graph: Graph, fast: list[Target], fallback: Target) -> list[Schedule]:
    """A call runs the first that its CPU and its sizes allow."""
    graph, plans = decompose(graph, NATIVE, "cpu"), []
    has_gathers = any(expr.op == "load" and expr.args for expr in graph.exprs)
    for target in fast:
        plain = _plan(graph, target, {})
        blocked = _plan(graph, target, {}, block=True) if has_gathers else plain
        plans += [blocked, plain] if any(nest.blocked for nest in blocked.nests) else [plain]
        rows = {graph.builder.extents[step.vector].name for step in plain.steps if step.vector}
        plans += [_plan(graph, target, {name: _RGB}) for name in CHANNEL_NAMES if name in rows]
    possible = [plan for plan in plans if all(dim.constant is None for dim in plan.requirements)]
    return [*possible, _plan(graph, fallback, {}, any_size=True)]


def _plan(
    graph: Graph, target: Target, known: Mapping[str, int], *, any_size: bool = False, block: bool = False
) -> Schedule:
    graph = split_repeats(specialize(graph, known))
    graph = merge_axes(elide_copies(inline(graph, staging.is_cheap), Scan))
    if not any_size:
        staging.stage_borders(graph)
    requirements = [sign * (Dim.of(name) - size) for name, size in known.items() for sign in (1, -1)]
    gathers = _set_gathers_apart(graph, requirements) if block else {}
    steps = make_steps(graph, target, any_size)
    nests = _place(steps)
    for nest in nests:
        _block(nest, gathers)
    for step in steps:
        if not any_size and isinstance(step.lead, Map) and step.vector:
            inside = step.interior
            length = inside.stop - inside.start if inside else step.extents[step.vector]
            requirements.append(length - step.lanes)
    needed = [dim for dim in dict.fromkeys(requirements) if dim.constant is None or dim.constant < 0]
    return Schedule(graph, target, any_size, steps, nests, graph.outputs, needed)


def _set_gathers_apart(graph: Graph, requirements: list[Dim]) -> dict[Stage, int]:
    """Find the outputs that gather the same places from each channel, as a warp does.

    With the channels innermost, such a gather is one dense load. The result gives each stage that now does
    the gathering, and which of its large axes the channels are.
    """
    found: dict[Stage, int] = {}
    for output in graph.outputs:
        gathers = [load for load in loads(output.body) if load.args]
        *outer, row = access.large_axes(output) or [""]
        moving = {axis for load in gathers for arg in load.args for axis in arg.axes}
        channels = [a for a in outer if a not in moving and all(Dim.of(a) in load.index for load in gathers)]
        if not isinstance(output, Map) or row not in moving or not channels:
            continue
        sources = list(dict.fromkeys(load.value for load in gathers))
        work = staging.stage_apart(graph, output)
        for source in sources:
            requirements.append(BLOCK * Dim.product(output.shape) - Dim.product(source.shape))  # worth a copy
            if isinstance(source, Input):
                staging.copy_input(graph, source, work)
        found[work] = outer.index(channels[-1])
    return found


def _block(nest: Nest, gathers: dict[Stage, int]) -> None:
    for step, fusion in nest.fused.items():
        at = gathers.get(step.lead)
        if at is None or at >= len(fusion.axes) or nest.blocked:
            continue
        if any(other.slides or not isinstance(s.lead, Map) for s, other in nest.fused.items()):
            continue
        nest.blocked = nest.root.loops[at]
        step.vector, step.lanes, step.interior, step.interleaved = fusion.axes[at], BLOCK, None, False
        for other in (nest.root, *nest.fused):
            # Halide turns the root's strided loads into shuffles only if it has more lanes than the stride.
            other.lanes = min(other.lanes, 2 * BLOCK if other is nest.root else BLOCK)
            other.interleaved = False


def _place(steps: list[Step]) -> list[Nest]:
    """Fuse each step as deep into its readers' loops as it can go without being computed twice."""
    nests: dict[Step, Nest] = {}
    follows: dict[Step, _Path] = {}
    for step in reversed(steps):
        homes = {nests[reader] for reader in step.readers}
        if len(homes) == 1 and (nest := homes.pop()).root.is_plain:
            path = _follow(step, follows)
            slides = bool(path) and _slides(path[-1][1])
            # Inside the batch loop alone, which mostly runs once, it would leave threads nothing to share.
            if len(path) > 1 or slides or 0 < len(path) == len(nest.root.loops):
                nest.fused[step] = Fusion(tuple(axis for axis, _ in path), slides)
                nests[step], follows[step] = nest, path
                if step.vector in nest.fused[step].axes:  # one value for each of the nest's rows
                    step.vector, step.lanes, step.interior, step.interleaved = None, 1, None, False
                continue
        nests[step] = Nest(step)
        follows[step] = [(axis, frozenset({Dim.of(_LOOP)})) for axis in step.loops]
    return [nests[step] for step in steps if nests[step].root is step]


def _follow(step: Step, follows: dict[Step, _Path]) -> _Path:
    path: _Path = []
    for depth in range(min(len(follows[reader]) for reader in step.readers)):
        axes, places = set(), set()
        for reader in step.readers:
            loop, reader_places = follows[reader][depth]
            others = (reader.extents.keys() | reader.reduced.keys()) - {loop, *reader.small}
            for load in reader.loads_of(step):
                index = step.index_of(load)
                moved = {a: item for a, item in index.items() if isinstance(item, Dim) and loop in item.names}
                if len(moved) != 1:
                    return path
                ((axis, dim),) = moved.items()
                if dim.names & others or not is_monotonic(dim, loop):
                    return path
                axes.add(axis)
                places |= {dim.substitute({loop: place}) for place in reader_places}
        axis = axes.pop()
        is_free = axis in step.loops or (axis == step.vector and isinstance(step.lead, Map))
        if axes or not is_free or not _move_together(places):
            return path
        path.append((axis, frozenset(places)))
        if _slides(path[-1][1]):
            break
    return path


def _move_together(places: set[Dim]) -> bool:
    """Rows ``y`` and ``H-1-y`` span the frame, and each iteration would compute all that lies between."""
    names = sorted({name for place in places for name in place.names})
    for loop in (100, 300):
        values = [place.evaluate({**dict.fromkeys(names, 1000), _LOOP: loop}) for place in places]
        if max(values) - min(values) > 64:
            return False
    return True


def _slides(places: frozenset[Dim]) -> bool:
    return len(places) > 1 or any(place.stride(_LOOP) is None for place in places)
