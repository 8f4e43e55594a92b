"""The kernels that make a scatter's updates. Each way gives NumPy's bytes, however work-items race."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from rknn_sobel.codegen.printer import Text, call, offset
from rknn_sobel.graph import Buffer, Expr, Graph, Range, Scatter
from rknn_sobel.graph.ir import BOOL, FLOAT32, INT32
from rknn_sobel.graph.operations import OPERATIONS
from rknn_sobel.opencl.evaluator import Evaluator
from rknn_sobel.opencl.fusion import Task
from rknn_sobel.opencl.kernel import Context, Kernel
from rknn_sobel.opencl.program import DeviceType, Work
from rknn_sobel.opencl.schedule import Schedule, merged_axes
from rknn_sobel.opencl.teams import GROUP
from rknn_sobel.opencl.values import Value, c_type
from rknn_sobel.spec import Dim

_ATOMIC = ("add", "min", "max", "and", "or", "xor")  # on 32-bit integers, in every OpenCL 1.2
_FEW_UPDATES = 32  # of which one work-item makes short work
_MOST_LOCAL_BINS = 2048  # a quarter of the least local memory
_COUNTED: dict[DeviceType, int] = {"gpu": 128, "cpu": 2**16}  # by a work-item of a histogram


def widen_scatters(graph: Graph) -> Graph:
    """Integers that have no atomics are updated as int32, and cast where they are read."""
    if not any(isinstance(stage, Scatter) for stage in graph.stages):
        return graph
    graph, builder = graph.copy(), graph.builder
    widened: dict[Buffer, Buffer] = {}

    def load(expr: Expr, index: list[Dim | Expr]) -> Expr:
        return builder.cast(builder.load(widened.get(expr.value, expr.value), index), expr.dtype)

    for at, stage in enumerate(graph.all_stages):
        if widened:
            stage.change(lambda root: graph.rewrite(root, {}, load))
        if not isinstance(stage, Scatter) or stage.is_unique or stage.loops or stage.dtype.kind == "f":
            continue
        if stage.op in _ATOMIC and stage.dtype != INT32 and stage.range.fits(INT32):
            builder.origin = stage.origin
            op = (OPERATIONS[stage.op].on_bool if stage.dtype == BOOL else None) or stage.op
            body, value = (builder.cast(root, INT32) for root in (stage.body, stage.value))
            values = Range.of_dtype(INT32) if op == "add" else stage.range
            wide = replace(stage, dtype=INT32, range=values, op=op, body=body, value=value)
            graph.stages[at] = widened[stage] = wide
    return graph


def scatter_kernels(context: Context, task: Task) -> Iterator[Kernel]:
    stage = task.lead
    assert isinstance(stage, Scatter)
    colliding = {axis: extent for axis, extent in task.axes.items() if axis not in stage.apart}
    count = Dim.product(colliding.values()).constant
    if stage.is_unique:
        yield _kernel(context, _merged(task), Updates.in_order)
    elif count is None or count > _FEW_UPDATES:
        yield from _in_any_order(context, task, stage) or [_serial(context, task, colliding)]
    else:
        yield _serial(context, task, colliding)


def _in_any_order(context: Context, task: Task, stage: Scatter) -> list[Kernel]:
    """None, if the order matters."""
    schedule, size, is_integer = _merged(task), stage.dtype.itemsize, stage.dtype.kind in "iu"
    if stage.op == "add" and is_integer and size >= 4:
        bins, counts = Dim.product(stage.shape).constant, task.results[1].value.range
        if bins and bins <= _MOST_LOCAL_BINS and (size == 4 or 0 <= counts.low <= counts.high <= 1):
            return [_histogram(context, schedule, bins)]
        return [_kernel(context, schedule, Updates.atomically)]
    is_extreme = stage.op in ("min", "max") and stage.dtype == FLOAT32 and not context.arithmetic.signed_zeros
    if is_extreme or (stage.op in _ATOMIC and is_integer and size == 4):
        return [_kernel(context, schedule, Updates.atomically)]
    if stage.op is None and context.device_type == "gpu":  # a CPU takes longer over an atomic than a store
        last = Buffer(f"{stage.name}_last", INT32, stage.shape, Range.of_dtype(INT32))
        places = _merged(replace(task, results=task.results[:1]))
        return [
            # Only the elements that are updated are cleared, since in a loop they may be few.
            _kernel(context, places, lambda updates: updates.enter("atomic_xchg", last), last),
            _kernel(context, places, lambda updates: updates.enter("atomic_max", last), last),
            _kernel(context, schedule, lambda updates: updates.if_last(last), stage, last),
        ]
    return []


def _merged(task: Task) -> Schedule:
    axes = merged_axes(task, task.axes, task.exprs())
    return Schedule(replace(task, axes=axes), tuple(axis for axis in task.axes if axis not in axes), "", 1)


def _serial(context: Context, task: Task, colliding: dict[str, Dim]) -> Kernel:
    """Work-items share out the axes along which updates cannot collide, and each goes through the rest."""
    apart = {axis: extent for axis, extent in task.axes.items() if axis not in colliding}
    return _kernel(
        context, Schedule(replace(task, axes=apart, serial=colliding), (), "", 1), Updates.in_order
    )


def _kernel(
    context: Context, schedule: Schedule, update: Callable[[Updates], None], *written: Buffer
) -> Kernel:
    task, written = schedule.task, written or (schedule.task.lead,)
    kernel = Kernel(context, [task], written[0].name, schedule.work)
    for buffer in written:
        kernel.declare(buffer, written=True, exchanged=True)
    kernel.declare_all([], task.exprs())
    updates = Updates(kernel, schedule)
    updates.find_place()
    with updates.loops():
        update(updates)
    return kernel


def _histogram(context: Context, schedule: Schedule, bins: int) -> Kernel:
    """Each work-group counts in local memory, and adds its counts to the whole at the end."""
    task, one = schedule.task, Dim.of(1)
    total = Dim.product(task.axes.values())
    work = {
        device: Work((((total - 1) // (_COUNTED[device] * group) + 1) * group, one, one), (group, 1, 1))
        for device, group in zip(_COUNTED, (GROUP, 1), strict=True)
    }
    kernel = Kernel(context, [task], task.lead.name, work)
    kernel.declare(task.lead, written=True, exchanged=True)
    kernel.declare_all([], task.exprs())
    Updates(kernel, schedule).count(total, bins)
    return kernel


class Updates(Evaluator):
    def __init__(self, kernel: Kernel, schedule: Schedule) -> None:
        super().__init__(kernel, schedule)
        assert isinstance(self._task.lead, Scatter)
        self._stage = self._task.lead

    @contextlib.contextmanager
    def loops(self) -> Iterator[None]:
        with contextlib.ExitStack() as loops:
            for axis in self._stage.over:
                if axis in self._task.serial:
                    loops.enter_context(self.loop(axis))
                elif axis == self._schedule.shared_axis:
                    loops.enter_context(self.share())
            yield

    @contextlib.contextmanager
    def _if_placed(self) -> Iterator[Text]:
        (place,) = self.evaluate([self._task.results[0].value])
        place = place if place.code.text.isidentifier() else self.named(place, "place")
        with (
            contextlib.nullcontext() if place.range.low >= 0 else self._code.block(f"if ({place.code} >= 0)")
        ):
            yield place.code

    def _update(self) -> Value:
        (value,) = self.evaluate([self._task.results[1].value])
        self._code.origin = self._stage.origin
        return value if value.code.text.isidentifier() else self.named(value, "update")

    def in_order(self) -> None:
        stage = self._stage
        with self._if_placed() as place:
            value = self._update()
            if stage.op:
                old = self.named(self.memory.element(stage, place), "old")
                value = self._arithmetic.apply(stage.op, stage.dtype, [old, value])
            self.memory.set_element(stage, place, value)

    def atomically(self) -> None:
        with self._if_placed() as place:
            self._atomic(place, self._update().code)

    def _atomic(self, place: Text | str, value: Text | str) -> None:
        stage = self._stage
        target, kind = f"{self._kernel.signature.buffer(stage)} + {place}", c_type(stage.dtype)
        if stage.dtype == FLOAT32:
            self._code.add(f"rs_atomic_extreme({target}, {value}, {str(stage.op == 'max').lower()}, zero);")
        elif stage.dtype.itemsize == 8:
            self._code.add(f"rs_atomic_add_{kind}({target}, {value});")
        else:
            self._code.add(f"atomic_{stage.op}({target}, ({kind}){value});")

    def _number(self) -> Text:
        """Of the update, in row-major order."""
        axes = self._task.axes
        return offset([Text(self.memory.axes[axis]) for axis in axes], map(self.extent, axes))

    def enter(self, function: str, last: Buffer) -> None:
        with self._if_placed() as place:
            self._code.add(
                f"{call(function, f'{self._kernel.signature.buffer(last)} + {place}', self._number())};"
            )

    def if_last(self, last: Buffer) -> None:
        with (
            self._if_placed() as place,
            self._code.block(f"if ({self.memory.element(last, place).code} == {self._number()})"),
        ):
            self.memory.set_element(self._stage, place, self._update())

    def count(self, total: Dim, bins: int) -> None:
        code = self._code
        counts, at, step = code.names.new("counts"), code.names.new("at"), "get_local_size(0)"
        each_bin = f"for (int {at} = get_local_id(0); {at} < {bins}; {at} += {step})"
        code.add(f"local uint {counts}[{bins}];")
        code.add(f"{each_bin} {counts}[{at}] = 0;")
        code.add("barrier(CLK_LOCAL_MEM_FENCE);")
        share = code.define("int2", "share", f"rs_share(0, {self.memory.index(total)}, 1)")
        with code.block(f"for (int {at} = {share}.lo; {at} < {share}.hi; {at}++)"):
            self.split(Text(at), list(self._task.axes)[::-1])
            with self._if_placed() as place:
                code.add(f"rs_count({counts} + {place}, {self._update().code});")
        code.add("barrier(CLK_LOCAL_MEM_FENCE);")
        with code.block(each_bin), code.block(f"if ({counts}[{at}])"):
            self._atomic(at, f"{counts}[{at}]")
