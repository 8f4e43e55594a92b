"""A schedule as one C file: the frame, a function for each step, and the entry that runs the nests."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from rknn_sobel.codegen.dialects import CPU
from rknn_sobel.codegen.names import Names
from rknn_sobel.codegen.printer import Binds, Text, call
from rknn_sobel.cpu import access
from rknn_sobel.cpu.function import Field, Function
from rknn_sobel.cpu.fusion import Nest, fills_slabs
from rknn_sobel.cpu.schedule import Schedule
from rknn_sobel.cpu.steps import Step
from rknn_sobel.cpu.storage import lay_out
from rknn_sobel.cpu.values import element_type
from rknn_sobel.cpu.writer import Writer, task_count
from rknn_sobel.graph import Input, Sort, Table
from rknn_sobel.graph.ir import loads
from rknn_sobel.graph.stages import Loop, in_loops
from rknn_sobel.spec import Dim
from rknn_sobel.support.templates import render

_MEMORY_COST = 8  # of storing an element, in the units of access.cost
_BATCH_BYTES, _MOST_BATCHED = 4096, 16
_OWN_NAMES = (
    *("frame", "first", "last", "held", "slot"),
    *("tensors", "sizes", "params", "threads", "memory", "own"),
)


def source_of(schedule: Schedule, entry: str, tables: str) -> str:
    """The tables are in another file, under their own names after the prefix ``tables``."""
    return _Source(schedule).text(entry, tables)


class _Source:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._graph, self._storages = schedule, schedule.graph, lay_out(schedule)
        graph, names = self._graph, Names(CPU, *_OWN_NAMES)
        self._nests = [nest for nest in schedule.nests if not self._is_in_place(nest.root)]
        counters = dict.fromkeys(counter for stage in graph.stages for counter in stage.loops)
        self._fields: dict[object, Field] = {size: Field("long", names.new(size)) for size in graph.sizes}
        self._fields |= {counter: Field("long", names.new("round")) for counter in counters}
        for param in graph.params:
            wanted = param.name or "_".join(sorted(param.value.attrs))
            self._fields[param] = Field("f64" if param.dtype.kind == "f" else "i64", names.new(wanted))
        for storage in self._storages.values():
            if (storage.home,) not in self._fields:
                self._fields[storage.home,] = Field(
                    f"{element_type(storage.kind)} *", names.new(storage.home)
                )
        self._slots = {step: fusion.slots for nest in self._nests for step, fusion in nest.fused.items()}
        self._fields |= {step: Field("long", names.new(f"{step.lead.name}_keys")) for step in self._slots}
        self._fields |= {
            n: Field("long", names.new(f"{n.root.lead.name}_batch")) for n in self._nests if n.batched
        }
        self._names = {
            step: names.new(f"{'update' if step.updates else 'make'}_{step.lead.name}")
            for step in schedule.steps
        }
        self._fills = {
            updates: fill for fill, updates in itertools.pairwise(self._nests) if fills_slabs(fill, updates)
        }
        self._tasks = {nest: names.new(f"run_{nest.root.lead.name}") for nest in self._nests}

    def _is_in_place(self, step: Step) -> bool:
        source = None if step.updates else step.lead.copied
        return source is not None and self._storages[source.name].home == self._storages[step.lead.name].home

    def text(self, entry: str, tables: str) -> str:
        functions = []
        for nest in self._nests:
            for step in (*reversed(nest.fused), nest.root):
                functions.append(
                    Writer(self._schedule, nest, step, self._storages, self._fields, self._names).text()
                )
            functions.append(self._task(nest))
        code = "\n\n".join([*functions, self._entry(entry, tables)])
        types = sorted({(kind, int(lanes)) for kind, lanes in re.findall(r"\b([iuf]\d+)x(\d+)\b", code)})
        # The functions of floats are included for each width at which one is called.
        widest = max(step.lanes for step in self._schedule.steps)
        widths = {lanes for kind, lanes in types if kind in ("f32", "f64") and lanes.bit_count() == 1}
        return render(
            __package__,
            "kernel.c.j2",
            schedule=self._schedule,
            types=types,
            float_lanes=sorted(lanes for lanes in widths if lanes <= widest),
            sorts=any(isinstance(stage, Sort) for stage in self._graph.stages),
            tables=[f"{tables}{table.name}" for table in self._graph.tables],
            fields=[(field, self._slots.get(key)) for key, field in self._fields.items()],  # type: ignore[call-overload]
            code=code,
        )

    def _function(self) -> Function:
        return Function(
            self._fields,
            self._graph.builder.extents,
            *_OWN_NAMES,
            *self._names.values(),
            *self._tasks.values(),
        )

    def _fused_arrays(self, nest: Nest) -> Iterator[tuple[str, Dim]]:
        for step, fusion in nest.fused.items():
            rows = self._batch(nest) if fusion.is_batched else 1
            yield from (
                (self._fields[s.name,].name, self._storages[s.name].bytes * rows) for s in step.stages
            )

    def _batch(self, nest: Nest) -> Dim:
        """The most rows in a slot."""
        storages = [self._storages[stage.name] for step in nest.batched for stage in step.stages]
        row = sum((storage.tile * storage.kind.itemsize for storage in storages), Dim.of(0))
        return Dim.apply("min", Dim.of(_BATCH_BYTES) // row + 1, _MOST_BATCHED)

    def _task(self, nest: Nest) -> str:
        """A thread has a frame of its own, and its own memory for the fused steps."""
        function, frame = self._function(), "&own" if nest.fused else "frame"
        if nest.fused:
            function.code.add("rs_frame own = *frame;")
            for name, size in self._fused_arrays(nest):
                function.code.add(f"own.{name} = rs_part(&memory, {function.index(size)});")
            if nest.batched:
                function.code.add(
                    f"own.{self._fields[nest].name} = rs_log2({function.index(self._batch(nest))});"
                )
            for step in nest.fused:
                function.code.add(f"RS_FORGET(own.{self._fields[step].name});")
        if fill := self._fills.get(nest):
            with function.block("for (; first < last; first++)"):
                function.code.add(f"{self._filled(function, fill, nest)};")
                function.code.add(f"{self._names[nest.root]}({frame}, first, first + 1);")
        else:
            function.code.add(f"{self._names[nest.root]}({frame}, first, last);")
        return function.text(
            f"static void {self._tasks[nest]}(rs_frame *frame, char *memory, long first, long last)"
        )

    def _filled(self, function: Function, fill: Nest, updates: Nest) -> Text:
        """The call that fills the slab ``first``."""
        step, depth, first = fill.root, len(updates.shared_loops), Text("first")
        if step.lead.body.op == "const" and not any(step.lead.body.value.tobytes()):
            storage = self._storages[step.lead.name]
            size = function.index(Dim.product(list(step.extents.values())[depth:]))
            slab = function.field((storage.home,)) + first * size
            return call("__builtin_memset", slab, 0, size * storage.kind.itemsize)
        rows = function.index(Dim.product(step.extents[axis] for axis in fill.shared_loops[depth:]))
        return call(self._names[step], "frame", first * rows, (first + 1) * rows)

    def _entry(self, entry: str, tables: str) -> str:
        function, graph, fields = self._function(), self._graph, self._fields
        values: list[tuple[object, str]] = [(size, f"sizes[{at}]") for at, size in enumerate(graph.sizes)]
        values += [
            (p, f"params[{at}].{'real' if p.dtype.kind == 'f' else 'integer'}")
            for at, p in enumerate(graph.params)
        ]
        values += [((x.name,), f"tensors[{at}]") for at, x in enumerate((*graph.inputs, *graph.outputs))]
        values += [((table.name,), f"(void *){tables}{table.name}") for table in graph.tables]
        add, regions = function.code.add, self._regions()
        for x in dict.fromkeys(load.value for load in loads(*graph.exprs) if load.args):
            if isinstance(x, Input | Table) and x.dtype.itemsize == 1:
                array, size = f"frame->{fields[x.name,].name}", function.index(self._storages[x.name].bytes)
                add(f"{array} = {call('rs_whole_word', array, size, '(u8[4]){0}')};")
        sizes = [
            ", ".join(function.index(self._storages[home].bytes).text for home in region)
            for region in regions
        ]
        own = [
            " + ".join(f"rs_padded({function.index(size)})" for _, size in self._fused_arrays(nest)) or "0"
            for nest in self._nests
        ]
        add(f"const u64 bytes[] = {{{''.join(f'RS_LARGEST({size}), ' for size in sizes)}0}};")
        add(f"rs_memory memory = {{.each = RS_LARGEST({', '.join(own)})}};")
        work = {nest: self._work(function, nest) for nest in self._nests}
        most = ", ".join(work[nest] for nest in self._nests if not nest.root.lead.loops)
        add(f"if (rs_reserve(&memory, bytes, rs_threads(threads, RS_LARGEST({most})))) return -1;")
        for number, region in enumerate(regions):
            part = function.code.define(
                "void *const", "part", f"rs_part(&memory.next, bytes[{number}])", const=False
            )
            for home in region:
                add(f"frame->{fields[home,].name} = {part};")
        started = [nest for nest in self._nests if nest not in self._fills.values()]
        self._run(function, in_loops(started, lambda nest: nest.root.lead.loops), work)
        add("rs_release(&memory);")
        add("return 0;")
        start = ", ".join(f".{fields[key].name} = {value}" for key, value in values)
        head = f"int {entry}(void *const *tensors, const i32 *sizes, const rs_param *params, int threads)"
        return function.text(head).replace(
            " {\n", f" {{\n    rs_frame own = {{{start}}}, *frame = &own;\n", 1
        )

    def _work(self, function: Function, nest: Nest) -> str:
        """Operations on elements."""
        steps = [nest.root, *nest.fused]
        counts = (
            function.index(Dim.product([*step.extents.values(), *step.reduced.values()])) for step in steps
        )
        return " + ".join(
            f"{access.cost(*s.values) + _MEMORY_COST}.0 * {n.within(Binds.PRODUCT)}"
            for s, n in zip(steps, counts, strict=True)
        )

    def _run(self, function: Function, items: Sequence[Nest | Loop[Nest]], work: dict[Nest, str]) -> None:
        for item in items:
            if isinstance(item, Loop):
                with function.loop(item.counter):
                    function.code.add(
                        f"frame->{self._fields[item.counter].name} = {function.known[item.counter]};"
                    )
                    self._run(function, item.body, work)
                continue
            task, count = self._tasks[item], function.index(task_count(item))
            if item.root.lead.loops:  # a round is too short to start threads for
                run = call(task, "frame", "memory.next", 0, count)
            else:
                threads = call("rs_threads", "threads", work[item])
                run = call("rs_share_out", f"(rs_task){task}", "frame", "&memory", count, threads)
            function.code.add(f"{run};")

    def _regions(self) -> list[list[str]]:
        """The arrays that are stored whole, in groups of which no two are in use at the same time."""
        fused = {stage.name for step in self._slots for stage in step.stages}
        uses: dict[str, list[int]] = {}
        for at, nest in enumerate(self._nests):
            names = [x.value.name for step in (nest.root, *nest.fused) for x in loads(*step.values)]
            for storage in (
                self._storages[n] for n in (*names, *(s.name for s in nest.root.stages)) if n not in fused
            ):
                if storage.is_scratch:
                    uses.setdefault(storage.home, []).append(at)
        loops = [nest.root.lead.loops for nest in self._nests]
        regions: list[tuple[int, list[str]]] = []
        for home, times in uses.items():
            # What a loop reads from before it must last for all its rounds.
            entered = {counter for at in times for counter in loops[at]} - set(loops[times[0]])
            last = max([times[-1], *(at for at, around in enumerate(loops) if entered.intersection(around))])
            free = next((region for region in regions if region[0] < times[0]), None)
            regions = [
                *(region for region in regions if region is not free),
                (last, [*(free[1] if free else []), home]),
            ]
        return [homes for _, homes in regions]
