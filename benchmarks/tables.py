"""Measures the tables of docs/performance.md, with the code of ``rknn-sobel bench``.

python benchmarks/tables.py                    print every table
python benchmarks/tables.py cpu --op Sobel8    one table, and only this op's rows
python benchmarks/tables.py --update           write them into the page
"""

from __future__ import annotations

import argparse
import contextlib
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import rknn_sobel as rs
from rknn_sobel.spec import Shape, format_shape
from rknn_sobel.support import files
from rknn_sobel.verify.bench import Bench, Entry, Report, race
from rknn_sobel.verify.bench.report import milliseconds, processor, times

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "performance.md"
PACKAGES = ("numpy", "ziglang", "opencv-python-headless", "onnxruntime")

FRAME, UHD, FEATURES = (1, 763, 1024, 3), (1, 2160, 3840, 3), (1, 32, 128, 128)
TEN_FRAMES = (1, 2413, 3238, 3)


@dataclass
class Job:
    ref: str
    shapes: list[Shape]
    attrs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.op = rs.load_op(ROOT / self.ref if self.ref.endswith(".py") else self.ref)
        self.label = self.op.name + "".join(f", `{name}={value}`" for name, value in self.attrs.items())


SOBELS = [Job("SobelCustom", [FRAME]), Job("Sobel8", [FRAME])]
JOBS = [
    *SOBELS,
    Job("GridSample", [FEATURES, (1, 128, 128, 2)]),
    Job("InstanceNormalization", [FEATURES, (32,), (32,)]),
    Job("CumSum", [FEATURES], {"axis": 3}),
    Job("CumSum", [FEATURES], {"axis": 1}),
    Job("examples/ops/gaussian_blur.py", [FRAME]),
    Job("examples/ops/nv12_to_rgb.py", [(1, 1080, 1920), (1, 540, 960, 2)]),
    Job("examples/ops/normalize.py", [FRAME]),
]

Row = dict[str, str]


def beside_peer(job: Job, seconds: float, kind: str, backend: str) -> tuple[Entry, Row]:
    with Bench(job.op, job.attrs, job.shapes, required=[backend]) as bench:
        ours = getattr(bench, kind)(backend)
        wanted = ("cpu", backend if kind == "kernel" else kind)
        entries = [ours, *(bench.peer(peer) for peer in bench.find_peers() if peer.against in wanted)]
        measure(entries, seconds)
    rival = Report(job.op, bench.attrs, job.shapes, 1, entries).rival(ours)
    assert rival is not None
    return ours, {
        "Op": job.label,
        "Input": format_shape(job.shapes[0]),
        "Ours": milliseconds(ours.seconds),
        "Peer": rival.title,
        "Peer's time": milliseconds(rival.seconds),
        "Speed": times(rival.seconds / ours.seconds),
    }


def kernels_in_one_race(job: Job, seconds: float, *setups: tuple[Shape, int]) -> list[float]:
    """The cpu kernel's time for each shape and number of threads."""
    with contextlib.ExitStack() as stack:
        benches = [stack.enter_context(Bench(job.op, job.attrs, [shape], threads=n)) for shape, n in setups]
        entries = [bench.kernel("cpu") for bench in benches]
        measure(entries, seconds)
    return [entry.seconds for entry in entries]


def measure(entries: list[Entry], seconds: float) -> None:
    for entry in entries:
        if entry.call is None:
            raise rs.RunError(f"{entry.title}: {entry.remark}")
    race(entries, seconds)


def cpu_row(job: Job, seconds: float) -> Row:
    return beside_peer(job, seconds, "kernel", "cpu")[1]


def plugin_row(job: Job, seconds: float) -> Row:
    ours, row = beside_peer(job, seconds, "plugin", "cpu")
    return row | {"Ours, with the runtime": milliseconds(ours.whole_seconds)}


def opencl_row(job: Job, seconds: float) -> Row:
    ours, row = beside_peer(job, seconds, "kernel", "opencl")
    return row | {"Device": ours.ran_on.removeprefix("the OpenCL device ")}


def threads_row(job: Job, seconds: float) -> Row:
    one, two = kernels_in_one_race(job, seconds, (UHD, 1), (UHD, 2))
    row = {"Op": job.label, "Input": format_shape(UHD), "One thread": milliseconds(one)}
    return row | {"Two threads": milliseconds(two), "Speed": times(one / two)}


def scale_row(job: Job, seconds: float) -> Row:
    totals = kernels_in_one_race(job, seconds, (FRAME, 1), (TEN_FRAMES, 1))
    each = {s: total / (s[1] * s[2]) for s, total in zip((FRAME, TEN_FRAMES), totals, strict=True)}
    row = {f"A pixel of {format_shape(shape)}": f"{1e9 * time:.3f} ns" for shape, time in each.items()}
    return {"Op": job.label, **row, "Ratio": times(each[TEN_FRAMES] / each[FRAME])}


TABLES: dict[str, tuple[Callable[[Job, float], Row], list[Job]]] = {
    "cpu": (cpu_row, JOBS),
    "plugins": (plugin_row, JOBS),
    "opencl": (opencl_row, SOBELS[:1]),
    "threads": (threads_row, SOBELS),
    "scale": (scale_row, SOBELS),
}


def markdown(rows: list[Row]) -> str:
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def sections(names: list[str], op: str | None, seconds: float) -> Iterator[tuple[str, str]]:
    versions = ", ".join(f"{package} {metadata.version(package)}" for package in PACKAGES)
    yield "machine", f"Measured on {processor()}, with {versions}."
    for name in names:
        row_of, jobs = TABLES[name]
        if rows := [row_of(job, seconds) for job in jobs if op in (None, job.op.name)]:
            yield name, markdown(rows)


def put_in_page(name: str, text: str) -> None:
    start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
    page = re.sub(f"{start}.*?{end}", lambda _: f"{start}{text}\n{end}", PAGE.read_text(), flags=re.DOTALL)
    files.write_bytes(PAGE, page.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)} (default: all)")
    parser.add_argument("--seconds", type=float, default=3, help="for each row (default: %(default)s)")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--op", choices=dict.fromkeys(job.op.name for job in JOBS), metavar="NAME")
    choice.add_argument("--update", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.tables) - TABLES.keys():
        parser.error(f"there is no table {min(unknown)!r}")
    try:
        for name, text in sections(args.tables or list(TABLES), args.op, args.seconds):
            print(f"{text}\n", flush=True)
            if args.update:
                put_in_page(name, text)
    except rs.Error as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
