"""What passes ``check`` here, but will differ on a board."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.graph import Wire, trace_for
from rknn_sobel.oracle import inputs
from rknn_sobel.oracle.judge import Case, Judge
from rknn_sobel.rknn import plugin
from rknn_sobel.spec import format_shape

_EXACT_IN_FLOAT32 = 2**24
_FRAME = (1080, 1920)
_MOST_WORK = 1 << 27


def board_warnings(judge: Judge, cases: Sequence[Case], backends: Collection[str]) -> list[str]:
    found = list(_of_wide_integers(judge, cases)) if set(backends) & set(plugin.BACKENDS) else []
    return found + (list(_of_double(judge, cases[-1])) if "opencl" in backends else [])


def _of_wide_integers(judge: Judge, cases: Sequence[Case]) -> Iterator[str]:
    op = judge.op
    wide = [t for t in (*op.inputs, *op.outputs) if t.dtype.kind in "iu" and t.dtype.itemsize > 2]
    if any(tensor in op.outputs for tensor in wide):
        cases = [*cases, *_whole_frame(judge)]
    for tensor in wide:
        is_input = tensor in op.inputs
        for case in cases:
            sides = (op.inputs, case.arrays) if is_input else (op.outputs, case.expected)
            array = dict(zip(*sides, strict=False)).get(tensor, np.zeros(1, int))
            peak = max(int(array.min()), int(array.max()), key=abs)
            if abs(peak) > _EXACT_IN_FLOAT32:
                given = ", ".join(map(format_shape, case.shapes))
                how = f"may be as large as {peak:,}" if is_input else f"reaches {peak:,} on {given}"
                yield (
                    f"{'input' if is_input else 'output'} {tensor.name} is {tensor.dtype}, and {how}. "
                    "A plugin's tensors are float32, which rounds integers above 2**24. If the inputs are "
                    "never that large, say so with rs.op(..., ranges=). For exact values, use op.compile()."
                )
                break


def _whole_frame(judge: Judge) -> list[Case]:
    """Sums and counts grow with the input, and the usual cases are small."""
    with contextlib.suppress(InputError):
        shapes = inputs.shapes_near(judge.op, judge.attrs, *_FRAME, lambda s: judge.work(s) <= _MOST_WORK)
        return [judge.case_with_valid_indices(inputs.arrays(judge.op, shapes))]
    return []


def _of_double(judge: Judge, case: Case) -> Iterator[str]:
    from rknn_sobel import opencl

    with contextlib.suppress(InputError):  # the opencl row says why
        graph = trace_for(judge.op, judge.attrs, case.shapes, wire=Wire(), backend="opencl")
        if origin := opencl.generate(graph).float64:
            yield (
                f"{origin} computes in float64, so the OpenCL kernel uses double, which Mali GPUs lack. "
                "There the opencl plugin leaves the op to the CPU. Use astype(np.float32)."
            )
