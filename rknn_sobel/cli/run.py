"""``rknn-sobel run``: files in, through the op's plugin in a runtime, files out."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rknn_sobel import api
from rknn_sobel.cli import engines, options, progress
from rknn_sobel.cli.media import files, jobs, pictures, sinks, sources
from rknn_sobel.errors import InputError, RunError, UnsupportedError
from rknn_sobel.oracle import compare
from rknn_sobel.rknn import board
from rknn_sobel.rknn.runtime.locate import RUNTIME_VARIABLE, find_runtime
from rknn_sobel.spec import Attrs, Op
from rknn_sobel.verify import runners

_BUILDING = "Building. This happens once for each op; later runs start at once."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        type=Path,
        metavar="INPUT",
        help="images, .npy, .bin, videos or folders; one for each of the op's inputs (default: a test scene)",
    )
    add(
        "-o",
        "--output",
        action="append",
        required=True,
        metavar="OUT",
        help="an image, .npy, .bin, .npz, a video or a folder; may repeat, once for each output",
    )
    add(
        "--op",
        action="append",
        default=[],
        metavar="REF",
        help=f"{options.OP_HELP} (default: {api.DEFAULT_OP}); with --model it may repeat",
    )
    options.add_attr(parser)
    add("--backend", choices=api.BACKENDS, help="the plugin to use, or the Ascend C emulator (default: cpu)")
    add(
        "--shape",
        action="append",
        default=[],
        type=options.shape,
        help="the shape of a .bin input, or of the test scene; repeats for several",
    )
    add(
        "--range",
        type=_levels,
        default=pictures.BYTE_LEVELS,
        metavar="LOW,HIGH",
        help="the values of black and white when a picture feeds a float input (default: 0,255)",
    )
    add(
        "--format",
        type=_suffix,
        metavar="SUFFIX",
        help="the kind of file to write into a folder, such as npy",
    )
    options_of = parser.add_argument_group("where it runs").add_argument
    options_of("--device", help="opencl: a device's number, or part of its name")
    options_of("--soc", help="ascend: the chip to emulate (default: kirinx90)")
    options_of("--model", type=Path, metavar="M.rknn", help="run this whole model in Rockchip's runtime")
    options_of(
        "--runtime",
        type=Path,
        metavar="LIB",
        help=f"Rockchip's librknnrt.so (default with --model: ${RUNTIME_VARIABLE})",
    )


def _levels(text: str) -> pictures.Levels:
    with contextlib.suppress(ValueError):
        black, white = map(float, text.split(","))
        if math.isfinite(black) and math.isfinite(white):
            return black, white
    raise argparse.ArgumentTypeError(f"{text!r} is not a range; write two numbers, as in 0,1")


def _suffix(text: str) -> str:
    suffix = f".{text.lower().removeprefix('.')}"
    if suffix not in files.WRITABLE:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(files.WRITABLE)}")
    return suffix


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    ops = _ops(args)
    also_read = [path for path in (args.model, args.runtime, *(op.source_file for op, _ in ops)) if path]
    with progress.if_slow(_BUILDING):
        engine = _engine(args, ops)
    with engine:
        plan = jobs.plan(args.inputs, args.output, engine.inputs, engine.outputs, args.format, also_read)
        read = {files.suffix(path) for job in plan.jobs for path in job.sources}
        if args.shape and read and ".bin" not in read:
            progress.say("warning: --shape is for .bin files and the test scene. Nothing is resized.")
        worker = _Worker(engine, args)
        status = worker.do_all(plan) if plan.is_batch else worker.do_one(plan.jobs[0])
    for warning in engine.warnings.values():
        progress.say(f"warning: {warning}")
    return status


def _check_flags(args: argparse.Namespace) -> None:
    is_real = args.model or args.runtime
    if args.backend == "ascend" and is_real:
        raise InputError("--model and --runtime are Rockchip's. Leave them out with --backend ascend.")
    if args.soc and args.backend != "ascend":
        raise InputError("--soc names an Ascend chip. Add --backend ascend.")
    if args.device and (args.backend != "opencl" or is_real):
        raise InputError(
            "--device picks the stand-in runtime's OpenCL device. Use it with --backend opencl alone."
        )
    if len(args.op) > 1 and not args.model:
        raise InputError("--op is given more than once. Give one, or add the --model that uses them all.")


def _ops(args: argparse.Namespace) -> list[tuple[Op, Attrs]]:
    """The ops that are named, and the built-in ones that the model needs besides."""
    given = options.split_attrs(args.attr)
    if not args.model:
        op = api.load_op(args.op[0] if args.op else api.DEFAULT_OP)
        return [(op, op.coerce_attrs(given))]
    needed = board.inspect_model(args.model).op_types
    ops = {op.op_type: op for op in api.builtin_ops().values() if op.op_type in needed}
    ops |= {op.op_type: op for op in map(api.load_op, args.op)}
    if unknown := sorted(given.keys() - {name for op in ops.values() for name in op.attrs}):
        raise InputError(f"no op of {args.model} has an attribute {unknown[0]!r}. Check the name, and --op.")
    return [(op, op.coerce_attrs({k: v for k, v in given.items() if k in op.attrs})) for op in ops.values()]


def _engine(args: argparse.Namespace, ops: Sequence[tuple[Op, Attrs]]) -> engines.Engine:
    backend = args.backend or "cpu"
    if args.model:
        return engines.ModelEngine(args.model, args.runtime or find_runtime(), ops, backend)
    op, attrs = ops[0]
    if args.runtime:
        return engines.OneNodeEngine(op, attrs, args.runtime, backend)
    return engines.OpEngine(runners.runner_for(op, attrs, backend, args.device, args.soc))


class _Worker:
    def __init__(self, engine: engines.Engine, args: argparse.Namespace) -> None:
        self.engine, self.args = engine, args
        self._is_warm = False

    def do_one(self, job: jobs.Job) -> int:
        summary = self._do(job)
        _print(self.engine.description)
        _print(summary)
        return 0

    def do_all(self, plan: jobs.Plan) -> int:
        """A bad file costs only its own result."""
        statuses = []
        with progress.bar(len(plan.jobs), "file") as step:
            for job in plan.jobs:
                try:
                    self._do(job)
                except UnsupportedError:
                    raise
                except (InputError, RunError) as error:
                    progress.say(error)
                    statuses.append(error.exit_code)
                step()
        if done := len(plan.jobs) - len(statuses):
            _print(self.engine.description)
        skipped = f" Skipped, as no image, array or video: {plan.skipped}." if plan.skipped else ""
        _print(f"Wrote {done} of {len(plan.jobs)} into {self.args.output[0]}.{skipped}")
        return max(statuses, default=0)

    def _do(self, job: jobs.Job) -> str:
        with contextlib.ExitStack() as stack:
            source = sources.Source(job.sources, self.engine.inputs, self.args.shape, self.args.range)
            stream = self._results(job, stack.enter_context(source))
            first = next(stream)  # nothing is written before this has worked
            outputs = [stack.enter_context(sink) for sink in self._sinks(job, source.rate)]
            bar = progress.bar(source.count, "frame", job.sources[0].name) if job.has_video else None
            step = stack.enter_context(bar) if bar else lambda: None
            count = 0
            for results in itertools.chain([first], stream):
                for position, sink in enumerate(outputs):
                    sink.write(results if len(outputs) == 1 else [results[position]])
                count += 1
                step()
            for sink in outputs:
                sink.finish()
        what = ", ".join(
            f"{t.name} {compare.describe(r)}" for t, r in zip(self.engine.outputs, first, strict=True)
        )
        notes = "".join(f"; {note}" for sink in outputs for note in sink.notes)
        frames = f"{count} frames of " if job.has_video else ""
        return f"Wrote {', '.join(map(str, job.targets))} from {job.label}: {frames}{what}{notes}."

    def _results(self, job: jobs.Job, source: sources.Source) -> Iterator[list[np.ndarray]]:
        for arrays in source if job.sources else [self._made_up()]:
            try:
                with contextlib.nullcontext() if self._is_warm else progress.if_slow(_BUILDING):
                    results = self.engine(arrays)
            except UnsupportedError:
                raise
            except (InputError, RunError) as error:
                raise (RunError if isinstance(error, RunError) else InputError)(
                    f"{job.label}: {error}"
                ) from None
            self._is_warm = True
            yield results

    def _made_up(self) -> list[np.ndarray]:
        shapes = self.args.shape or self.engine.example_shapes()
        if len(shapes) > len(self.engine.inputs):
            raise InputError(f"--shape is given {len(shapes)} times. Give it once for each input.")
        pairs = zip(self.engine.inputs, shapes, strict=False)
        return [sources.made_up(tensor, shape, self.args.range) for tensor, shape in pairs]

    def _sinks(self, job: jobs.Job, rate: float | None) -> list[sinks.Sink]:
        tensors = self.engine.outputs
        if job.frame_suffix:
            return [sinks.FramesSink(job.targets[0], tensors, job.sources[0].stem, job.frame_suffix)]
        shares = [tensors] if len(job.targets) == 1 else [[tensor] for tensor in tensors]
        return [sinks.for_file(path, share, rate) for path, share in zip(job.targets, shares, strict=True)]


def _print(line: str) -> None:
    """A file's name may hold bytes that the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding))
