"""A stable merge sort of each row by a team. Runs keep only as many keys as are wanted, counted from the
nearer end, so the best k of n cost n log k."""

from __future__ import annotations

from rknn_sobel.graph import Buffer, Range, Sort
from rknn_sobel.graph.ir import INT32
from rknn_sobel.opencl.fusion import Task
from rknn_sobel.opencl.kernel import Context, Kernel
from rknn_sobel.opencl.memory import Memory
from rknn_sobel.opencl.schedule import Schedule
from rknn_sobel.opencl.teams import each_row, work_for_teams
from rknn_sobel.opencl.values import c_type
from rknn_sobel.spec import Dim


def sort_kernel(context: Context, task: Task) -> Kernel:
    """The task's one result loads the keys, which the sort may overwrite."""
    stage, given = task.lead, task.results[0].value.value
    assert isinstance(stage, Sort)
    rows, length = Dim.product(stage.shape[:-1]), stage.shape[-1]
    kernel = Kernel(context, [task], stage.name, work_for_teams(rows, length, 2))
    code, key = kernel.code, c_type(given.dtype)
    index = Memory(kernel, Schedule(task, (), "", 1)).index
    runs = Buffer(f"{stage.name}_runs", given.dtype, stage.shape, given.range)
    arrays = {"keys": (key, given), "new_keys": (key, runs)}
    for name in ("places", "new_places") if stage.places else ():
        arrays[name] = "int", Buffer(f"{stage.name}_{name}", INT32, stage.shape, Range.of_dtype(INT32))
    result = kernel.declare(stage, written=True)
    buffers = {
        name: kernel.declare(buffer, written=True, exchanged=True) for name, (_, buffer) in arrays.items()
    }
    count = code.define("int", "count", index(length).text)
    start, stop = (
        code.define("int", n, index(d).text) for n, d in (("start", stage.start), ("stop", stage.stop))
    )
    code.add("// The greatest keys, backwards, are the least of their complements.")
    mirrored = code.define("bool", "mirrored", f"{count} - {start} < {stop}")
    keep = code.define("int", "keep", f"max({mirrored} ? {count} - {start} : {stop}, 1)")
    with each_row(code, index(rows), index(length), 2) as team:
        first, i = code.define("int", "first", f"{team.row} * {count}"), code.names.new("i")
        own = {name: code.names.new(f"row_{name}") for name in arrays}
        for name, (element, _) in arrays.items():
            code.add(f"global {element} *{own[name]} = {buffers[name]} + {first};")
        keys, places = own["keys"], own.get("places", "0")
        new_keys, new_places = own["new_keys"], own.get("new_places", "0")
        turned, source = f"{mirrored} ? {count} - 1 - {i} : {i}", code.names.new("from")

        def swap() -> None:
            for old, new in (("keys", "new_keys"), ("places", "new_places"))[: 1 + stage.places]:
                held = code.names.new("old")
                code.add(f"global {arrays[old][0]} *const {held} = {own[old]};")
                code.add(f"{own[old]} = {own[new]}, {own[new]} = {held};")
            code.add("barrier(CLK_GLOBAL_MEM_FENCE);")

        def share(begin: str, end: str) -> str:
            return f"for (int {i} = {begin}{team.member}; {team.active} && {i} < {end}; {i} += {team.size})"

        with code.block(share("", count)):
            code.add(f"const int {source} = {turned};")
            code.add(f"{new_keys}[{i}] = {mirrored} ? ~{keys}[{source}] : {keys}[{source}];")
            if stage.places:
                code.add(f"{new_places}[{i}] = {source};")
        swap()
        width = code.names.new("width")
        with code.block(f"for (uint {width} = 1; {width} < {count}; {width} *= 2)"):
            arguments = [keys, places, new_keys, new_places, count, width, keep, team.member, team.size]
            code.add(f"if ({team.active}) rs_merge_runs_{key}({', '.join(arguments)});")
            swap()
        with code.block(share(f"{start} + ", stop)):
            code.add(f"const int {source} = {turned};")
            value = f"{mirrored} ? ~{keys}[{source}] : {keys}[{source}]"
            code.add(f"{result}[{first} + {i}] = {f'{places}[{source}]' if stage.places else value};")
    return kernel
