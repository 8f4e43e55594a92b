"""Which stages a CPU keeps, and which it adds. Nothing here changes a result."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rknn_sobel.cpu import access
from rknn_sobel.graph import Buffer, Expr, Graph, Map, Range, Reduce, Scatter, Sort, Stage, State, walk
from rknn_sobel.graph.ir import INT32, calls_in, loads
from rknn_sobel.graph.operations import APPROXIMATE
from rknn_sobel.graph.passes.borders import replace_calls
from rknn_sobel.graph.passes.inline import inlined
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

# Channels that a gather fetches at once. A 128×128 block of 8 fits a core's L2 cache; one of 16 does not.
BLOCK = 8
# What keeping a stage costs beyond its store, in instructions: its own loop, and its room in the cache.
_KEEPING_COST = 5
_INT64 = np.dtype("int64")
_PLACE_BITS = 31


def loop_axes(stage: Stage) -> list[str]:
    """The large axes that its work runs over, the innermost last."""
    if isinstance(stage, Scatter):
        return access.large_axes(stage.over, stage.roots[1:])
    own = access.large_axes(dict(zip(stage.axes, stage.shape, strict=True)), stage.roots)
    return [*stage.reduced, *own] if isinstance(stage, Reduce) else own


def is_cheap(graph: Graph, stage: Map) -> bool:
    """Whether the stage costs less to compute again than to store and load."""
    readers = graph.readers(stage)
    if not all(_reads_once(reader, stage) for reader in readers):
        return False
    roots = [root for reader in readers for root in reader.roots]
    kept = access.cost(stage.body) + _KEEPING_COST + sum(map(access.cost, roots))
    return sum(access.cost(inlined(graph, root, stage)) for root in roots) <= kept


def _reads_once(reader: Stage, stage: Stage) -> bool:
    """Whether each load of ``stage`` moves on with each of the reader's loops, and with plain indices."""
    loops = set(loop_axes(reader))
    mine = [load for load in loads(*reader.roots) if load.value is stage]
    is_plain = not any(call.a.names & loops for call in calls_in(*mine))
    is_window = any(len(dim.names & loops) > 1 for load in mine for dim in load.dims)
    return is_plain and not is_window and all(not load.args and loops <= load.axes for load in mine)


def tabulate_columns(graph: Graph) -> Graph:
    """What is the same in every row, such as a resize's places and weights, is computed once, as a table."""
    graph = graph.copy()
    for stage in graph.all_stages:
        if len(axes := loop_axes(stage)) < 2:
            continue
        operands = (arg for expr in walk(stage.roots) for arg in expr.args if arg.axes != expr.axes)
        known = {
            expr: _copied(
                graph, expr, [a for a in stage.domain if a in expr.axes], stage, expr.name or "column"
            )
            for expr in dict.fromkeys([*stage.roots, *operands])
            if _is_repeated(expr, axes, stage)
        }
        stage.change(lambda root, known=known: graph.rewrite(root, {}, known=known))  # type: ignore[misc]
    return graph


def _is_repeated(expr: Expr, axes: Sequence[str], stage: Stage) -> bool:
    """A table of several axes is larger, so it must save more: as a basis of cosines does."""
    inner = {axes[-1], *(stage.reduced if isinstance(stage, Reduce) else ())}
    if inner.isdisjoint(expr.axes) or expr.axes >= set(axes) or not expr.axes <= stage.domain.keys():
        return False
    if len(expr.axes) == 1:  # tests cut the row
        return access.cost(expr) >= _KEEPING_COST and not any(e.op == "holds" for e in walk([expr]))
    return any(e.op in APPROXIMATE and not inner.isdisjoint(e.axes) for e in walk([expr]))


def transpose_operands(graph: Graph) -> Graph:
    """What is read across its rows gets a copy that is transposed in tiles.

    That pays for a scatter's updates, and for the second matrix of ``a @ b.T``, which every row reads.
    """
    graph = graph.copy()
    for stage in graph.all_stages:
        *outer, row = loop_axes(stage) or [""]
        if isinstance(stage, Scatter):
            wanted = loads(stage.value)
        elif isinstance(stage, Reduce) and row not in stage.reduced:
            others = [axis for axis in outer if axis not in stage.reduced]
            wanted = [load for load in loads(stage.body) if others and others[-1] not in load.axes]
        else:
            continue
        known = {}
        for load in wanted:
            if access.is_scattered(load, row) and any(access.stride(load, axis) == 1 for axis in outer):
                lead = [axis for axis in stage.domain if axis in load.axes and axis != row]
                known[load] = _copied(graph, load, [*lead, row], stage, load.value.name)
        stage.change(lambda root, known=known: graph.rewrite(root, {}, known=known))  # type: ignore[misc]
    return graph


def _copied(graph: Graph, expr: Expr, axes: Sequence[str], before: Stage, stem: str) -> Expr:
    """A load of a new stage that holds ``expr`` along these axes."""
    shape = [graph.builder.extents[axis] for axis in axes]
    stage = new_map(graph, stem, shape, before, _at(graph, expr, axes))
    return graph.builder.cast(graph.builder.load(stage, list(map(Dim.of, axes))), expr.dtype)


def pack_sorts(graph: Graph) -> Graph:
    """A sort's places come from sorting keys that have them as their low bits, which vectors do well.

    Keys too wide for that become a stage, which the sort looks up.
    """
    graph, builder = graph.copy(), graph.builder
    for stage in [stage for stage in graph.stages if isinstance(stage, Sort) and stage.places]:
        keys, scale = stage.body.range, builder.const(2**_PLACE_BITS, _INT64)
        if keys.high - keys.low >= 2 ** (64 - _PLACE_BITS):
            wide = new_map(graph, "keys", stage.shape, stage, _at(graph, stage.body, stage.axes))
            stage.body = builder.load(wide, stage.position)
            continue
        middle = builder.const(
            math.ceil((keys.low + keys.high) / 2 if keys.magnitude >= 2**32 else 0), _INT64
        )
        high = builder.make("mul", builder.make("sub", builder.cast(stage.body, _INT64), middle), scale)
        body = builder.make("add", high, builder.cast(builder.index(stage.position[-1]), _INT64))
        packed = replace(stage, dtype=_INT64, range=Range.of_dtype(_INT64), body=body, places=False)
        graph.stages[graph.stages.index(stage)] = packed

        def unpacked(load: Expr, index: list[Dim | Expr], old: Sort = stage, new: Sort = packed) -> Expr:
            if load.value is not old:
                return builder.load(load.value, index)
            low = builder.make("and", builder.load(new, index), builder.const(2**_PLACE_BITS - 1, _INT64))
            return builder.cast(low, INT32)

        for reader in graph.readers(stage):
            reader.change(lambda root, load=unpacked: graph.rewrite(root, {}, load))  # type: ignore[misc]
    return graph


def block_gathers(graph: Graph, requirements: list[Dim]) -> dict[str, str]:
    """Find the maps that gather the same places from each channel, as a warp does, and that axis by name.

    They get a copy of their source with ``BLOCK`` channels innermost, where a gather is one dense load.
    """
    found: dict[str, str] = {}
    for stage in graph.all_stages:
        *outer, row = loop_axes(stage) or [""]
        gathers = [load for load in loads(stage.body) if any(row in arg.axes for arg in load.args)]
        moving = {axis for load in gathers for arg in load.args for axis in arg.axes}
        channels = [a for a in outer if a not in moving and all(Dim.of(a) in load.index for load in gathers)]
        is_planar = all(isinstance(load.index[-1], Expr) for load in gathers)
        is_flat = all(len({i for i in load.index if isinstance(i, Expr)}) == 1 for load in gathers)
        if isinstance(stage, Map) and gathers and channels and is_planar and not is_flat:
            found[stage.name] = channels[-1]
            requirements += _block(graph, stage, gathers, Dim.of(channels[-1]))
    return found


def _block(graph: Graph, stage: Map, gathers: Sequence[Expr], channel: Dim) -> list[Dim]:
    """Gives what makes the copies worth their cost."""
    copies: dict[tuple[Buffer, int], Map] = {}
    builder, count = graph.builder, graph.builder.extents[str(channel)]
    blocks = (count + BLOCK - 1) // BLOCK

    def copy_of(source: Buffer, at: int) -> Map:
        def body(place: Sequence[Dim]) -> Expr:
            where = [
                *place[:at],
                Dim.apply("min", place[at] * BLOCK + place[-1], count - 1),
                *place[at + 1 : -1],
            ]
            if isinstance(source, Map) and graph.readers(source) == [stage] and not stage.loops:
                return graph.at(source, where)
            return builder.load(source, where)

        if (source, at) not in copies:
            shape = [*source.shape[:at], blocks, *source.shape[at + 1 :], Dim.of(BLOCK)]
            copies[source, at] = new_map(graph, f"{source.name}_blocks", shape, stage, body)
        return copies[source, at]

    def blocked(load: Expr, index: list[Dim | Expr]) -> Expr:
        if load not in gathers:
            return builder.load(load.value, index)
        at = load.index.index(channel)
        where = [*index[:at], channel // BLOCK, *index[at + 1 :], channel % BLOCK]
        return builder.cast(builder.load(copy_of(load.value, at), where), load.dtype)

    # The result is made in blocks too, so that it is transposed once and not each of its taps.
    body, at = graph.rewrite(stage.body, {}, blocked), stage.axes.index(str(channel))

    def in_blocks(place: Sequence[Dim]) -> Expr:
        parts = {
            Call("floordiv", channel, Dim.of(BLOCK)): place[at],
            Call("mod", channel, Dim.of(BLOCK)): place[-1],
        }
        values = dict(zip(stage.axes, place, strict=False))
        values[str(channel)] = Dim.apply("min", place[at] * BLOCK + place[-1], count - 1)
        return graph.rewrite_all([body], lambda dim: replace_calls(dim, parts.get).substitute(values))[0]

    shape = [*stage.shape[:at], blocks, *stage.shape[at + 1 :], Dim.of(BLOCK)]
    result, own = new_map(graph, f"{stage.name}_blocks", shape, stage, in_blocks), stage.position
    stage.body = builder.load(result, [*own[:at], channel // BLOCK, *own[at + 1 :], channel % BLOCK])
    unread = [source for source, _ in copies if isinstance(source, Map) and not graph.readers(source)]
    graph.stages[:] = [other for other in graph.stages if other not in unread]
    rounds = Dim.product(graph.builder.extents[counter] for counter in stage.loops)
    reads = {copy: Dim.product(stage.shape) * (1 if copy.loops else rounds) for copy in copies.values()}
    return [
        count - 3,
        *(BLOCK * reads[copy] - Dim.product(source.shape) for (source, _), copy in copies.items()),
    ]


def _at(graph: Graph, expr: Expr, axes: Sequence[str]) -> Callable[[Sequence[Dim]], Expr]:
    return lambda place: graph.rewrite(expr, dict(zip(axes, place, strict=True)))


def new_map(
    graph: Graph, stem: str, shape: Sequence[Dim], before: Stage, body: Callable[[Sequence[Dim]], Expr]
) -> Map:
    axes = tuple(map(graph.builder.axis, shape))
    value = body(
        [Dim.of(0 if extent.constant == 1 else axis) for axis, extent in zip(axes, shape, strict=True)]
    )
    name = f"{stem if stem.isidentifier() and stem.isascii() else 'stage'}{axes[0]}"
    loops = before.loops if _changes_in_loop(value, before) else ()
    stage = Map(name, value.dtype, tuple(shape), value.range, axes, value, before.origin, loops=loops)
    if loops != before.loops:
        before = next(other for other in graph.stages if other.loops[:1] == before.loops[:1])
    graph.stages.insert(graph.all_stages.index(before), stage)
    return stage


def _changes_in_loop(value: Expr, reader: Stage) -> bool:
    sources = [load.value for load in loads(value) if isinstance(load.value, Stage)]
    return not value.axes.isdisjoint(reader.loops) or any(s.loops or isinstance(s, State) for s in sources)
