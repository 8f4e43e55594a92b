"""Which steps are computed inside another's loops, a few rows at a time, and never stored whole."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from rknn_sobel.cpu import access
from rknn_sobel.cpu.steps import Step
from rknn_sobel.graph import Expr, Input, Map, Reduce, Scan, Scatter, Sort, Stage
from rknn_sobel.graph.ir import loads
from rknn_sobel.graph.passes.borders import PADS, without_pads
from rknn_sobel.spec import Dim

MOST_SLOTS = 64
_LEAD = 1  # in batches
_CHEAP = 60  # instructions that may be spent on a single element for each row

# For each loop that a step follows: its own axis, and the places along it that one iteration, _LOOP, reads.
_Path = list[tuple[str, frozenset[Dim]]]
_LOOP = "@"


@dataclass(frozen=True)
class Fusion:
    """A step is computed for one place on its ``axes`` at a time, when that is needed. ``slots`` are kept.

    If it ``slides``, each is needed in several rounds of the nest's loop. If it ``is_batched``, a slot holds
    several short rows: one alone would leave the CPU waiting for its last stores, or for its sum.
    """

    axes: tuple[str, ...]
    slides: bool
    slots: int
    is_batched: bool = False

    @property
    def has_several(self) -> bool:
        return self.slots > 1 or self.is_batched


@dataclass(eq=False)
class Nest:
    """``root`` is stored whole. ``fused`` has each step before those that it loads."""

    root: Step
    fused: dict[Step, Fusion] = field(default_factory=dict)

    @property
    def batched(self) -> list[Step]:
        return [step for step, fusion in self.fused.items() if fusion.is_batched]

    @property
    def shared_loops(self) -> list[str]:
        """The outer loops, whose iterations threads share out. None of them is scanned along."""
        root = self.root
        depths = [len(f.axes) - (step.along in f.axes) for step, f in self.fused.items()]
        depths += [root.loops.index(root.along)] if root.along in root.loops else []
        depths += [_slab_depth(root, root.lead)] if root.updates and isinstance(root.lead, Scatter) else []
        return root.loops[: min(depths, default=None)]


def _slab_depth(step: Step, stage: Scatter) -> int:
    """How many of the updates' outer loops run along the array's outer axes, so that each has a slab."""
    terms = stage.place.args if stage.place.op == "add" else [stage.place]
    offset = next((term.value for term in terms if term.op == "index"), Dim.of(0))
    shape = [extent for extent in stage.shape if extent.constant != 1]
    for depth, axis in enumerate(step.loops):
        jump = offset.substitute({axis: Dim.of(axis) + 1}) - offset
        is_own = [step.extents[axis]] == shape[depth : depth + 1] and jump == Dim.product(shape[depth + 1 :])
        if not is_own or axis not in stage.apart:
            return depth
    return len(step.loops)


def fills_slabs(fill: Nest, updates: Nest) -> bool:
    """Whether a scatter's array is filled a slab at a time, so that the updates find it in the cache."""
    if not updates.root.updates or fill.root.lead is not updates.root.lead or fill.fused:
        return False
    outer = fill.shared_loops
    return 0 < len(updates.shared_loops) <= len(outer) and outer == list(fill.root.extents)[: len(outer)]


def place_steps(steps: list[Step]) -> list[Nest]:
    """Fuse each step as deep into its readers' loops as it can go without being computed twice."""
    nests: dict[Step, Nest] = {}
    follows: dict[Step, _Path] = {}
    for step in reversed(steps):
        homes = {nests[reader] for reader in step.readers}
        is_movable = isinstance(step.lead, Map | Reduce | Scan | Sort)
        if len(homes) == 1 and is_movable and (nest := homes.pop()).root.lead.loops == step.lead.loops:
            path = _follow(step, follows)
            slides = bool(path) and _slides(path[-1][1])
            # Inside the batch loop alone, which mostly runs once, it would leave threads nothing to share.
            is_deep = len(path) > 1 or slides or 0 < len(path) >= len(nest.root.loops) - nest.root.is_stack
            if is_deep and (slots := _slots(step, path)) <= MOST_SLOTS and not _overwrites(nest.root):
                nest.fused[step] = Fusion(tuple(axis for axis, _ in path), slides, slots)
                nests[step], follows[step] = nest, path
                if step.vector in nest.fused[step].axes:  # one value for each of the nest's rows
                    step.vector, step.lanes = None, 1
                continue
        nests[step] = Nest(step)
        follows[step] = [(axis, frozenset({Dim.of(_LOOP)})) for axis in step.loops]
    roots = [nests[step] for step in steps if nests[step].root is step]
    for nest in roots:
        if not any(step.along in fusion.axes for step, fusion in nest.fused.items()):
            nest.fused = {s: _batched(s, fusion, follows[s][-1][1]) for s, fusion in nest.fused.items()}
    return roots


def _batched(step: Step, fusion: Fusion, places: frozenset[Dim]) -> Fusion:
    """If every row is read. One of several readers may then be ahead of the others."""
    strides = [without_pads(place, lambda call: call.function in PADS)[0].stride(_LOOP) for place in places]
    if not all(stride and abs(stride) <= len(places) for stride in strides):
        return fusion
    spare = _LEAD * (len(step.readers) > 1 and len(places) > 1)
    return replace(fusion, slots=min(fusion.slots + spare, MOST_SLOTS), is_batched=True)


def _overwrites(root: Step) -> bool:
    """What a loop's round writes in place must be computed before, from the old contents."""
    return bool(root.lead.loops) and not isinstance(root.lead, Map | Reduce | Scan | Sort)


def _follow(step: Step, follows: dict[Step, _Path]) -> _Path:
    path: _Path = []
    for depth in range(min(len(follows[reader]) for reader in step.readers)):
        axes, places, gathered = set(), set(), dict[Expr, int]()
        for reader in step.readers:
            loop, reader_places = follows[reader][depth]
            others = (reader.extents.keys() | reader.reduced.keys()) - {loop, *reader.small} | {
                reader.channel
            }
            for load in reader.loads_of(step):
                moved = {a: item for a, item in step.index_of(load).items() if loop in _names(item)}
                if len(moved) != 1:
                    return path
                ((axis, item),) = moved.items()
                if _names(item) & others or (isinstance(item, Expr) and _is_from_data(item)):
                    return path
                if isinstance(item, Expr):  # as a resize's rows: most likely near each other, and in order
                    item = Dim.of(_LOOP) // 2 + gathered.setdefault(item, len(gathered))
                axes.add(axis)
                rows = {item.substitute(fixed) for fixed in reader.unrolled()}
                places |= {row.substitute({loop: place}) for row in rows for place in reader_places}
        axis = axes.pop()
        if axes or not _can_follow(step, axis, places) or axis in dict(path) or _span(places) > MOST_SLOTS:
            return path
        path.append((axis, frozenset(places)))
        if _slides(path[-1][1]) or axis == step.along:
            break
    return path


def _can_follow(step: Step, axis: str, places: set[Dim]) -> bool:
    if axis == step.vector:
        return isinstance(step.lead, Map) and access.cost(*step.values) <= _CHEAP
    if axis == step.along:  # each row comes from the one before it
        first, later = (_sample(next(iter(places)), at) for at in (100, 300))
        return len(places) == 1 and later > first and len(step.readers) == 1
    return axis in step.loops


def _names(item: Dim | Expr) -> frozenset[str]:
    return item.names if isinstance(item, Dim) else item.axes


def _is_from_data(expr: Expr) -> bool:
    return any(isinstance(load.value, Input | Stage) for load in loads(expr))


def _sample(place: Dim, loop: int) -> int:
    return place.evaluate({**dict.fromkeys(place.names, 10_000), _LOOP: loop})


def _span(places: set[Dim] | frozenset[Dim]) -> int:
    """Rows ``y`` and ``H-1-y`` are far apart, and each would be computed twice."""
    samples = ([_sample(place, loop) for place in places] for loop in (100, 101, 300))
    return max(max(values) - min(values) + 1 for values in samples)


def _slides(places: frozenset[Dim]) -> bool:
    return len(places) > 1 or any(place.stride(_LOOP) is None for place in places)


def _slots(step: Step, path: _Path) -> int:
    """Enough for all that one reader holds at once, and for all that later rounds will need again."""

    def held(reader: Step) -> int:
        keys = {tuple(step.index_of(load)[axis] for axis, _ in path) for load in reader.loads_of(step)}
        return sum(
            len(
                {
                    tuple(fixed[a] for a in fixed if any(a in _names(x) for x in key))
                    for fixed in reader.unrolled()
                }
            )
            for key in keys
        )

    is_scanned = step.along == path[-1][0]
    return max(_span(path[-1][1]), *map(held, step.readers)) + is_scanned
