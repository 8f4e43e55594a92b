"""Idioms that have a schedule or instructions of their own: each gets them, and computes what NumPy does."""

import numpy as np
import pytest

from rknn_sobel.cpu.schedule import schedules
from rknn_sobel.cpu.source import source_of
from rknn_sobel.cpu.targets import TARGETS
from rknn_sobel.graph import trace, walk
from tests import tier1
from tests.cpu import fenced
from tests.cpu.test_structures import MACHINES

AVX512 = TARGETS["x86_64"][-1]
PLANES = [(1, 1), (2, 5), (9, 37), (40, 300)]
RGB = [(*plane, 3) for plane in PLANES]
LONG = [(3, 8), (2, 700), (1, 5001)]

# The input, the output, the statements, the shapes to try, and what the fastest schedule's C must have.
IDIOMS = {
    "rounding and clipping to bytes": (
        "float32[H,W]",
        "uint8[H,W]",
        "y = np.clip(np.rint(x * 9), 0, 255).astype(np.uint8)",
        PLANES,
        "packuswb",
    ),
    "clipping and truncating to int16": (
        "float32[H,W]",
        "int16[H,W]",
        "y = np.clip(x * 999, -32768, 32767).astype(np.int16)",
        PLANES,
        "packssdw",
    ),
    "clipping to less than the type": (
        "float32[H,W]",
        "int8[H,W]",
        "y = np.rint(np.clip(x, -100.5, 127)).astype(np.int8)",
        PLANES,
        "packsswb",
    ),
    "a mosaic": (
        "uint8[H,W]",
        "uint8[H,W,3]",
        "y = np.stack([x] * 3, -1); y[::2, ::2, 0] = x[::2, ::2] // 3; y[:, ::4, 2] = 7",
        PLANES,
        "/ 4",
    ),
    "half as many chroma samples": (
        "uint8[H,W]",
        "int16[H,2*W]",
        "y = (x.repeat(2, 1) * np.int16(3)) ^ np.tile(x, 2)",
        PLANES,
        "/ 2",
    ),
    "gathered pixels of three bytes": (
        "uint8[H,W,3]",
        "uint8[H,W,3]",
        "y = x[-(x[..., 0] % 2).astype(int), x[..., 1].astype(int) % x.shape[1]]",
        RGB,
        "rs_whole_word",
    ),
    "gathered pixels of floats": (
        "float32[H,W,3]",
        "float32[H,W,3]",
        "y = (x * x)[:, np.arange(x.shape[1]) ** 2 % x.shape[1]]",
        RGB,
        "gathered",
    ),
    "short rows in batches": (
        "int32[H,W]",
        "int32[H,W]",
        "d = x - x.max(1, keepdims=True); y = d + d.min(1, keepdims=True)",
        PLANES,
        "rs_log2",
    ),
    "a scatter by slabs of zeros": (
        "int32[H,W]",
        "int32[H,50]",
        "y = np.zeros((x.shape[0], 50), np.int32); y[:, x[0] % 50] = x",
        PLANES,
        "memset",
    ),
    "a scatter by slabs, from columns": (
        "int32[H,W]",
        "int32[W,9,70]",
        "y = np.full((x.shape[1], 9, 70), 5, np.int32); y[:, x[:, 0] % 9, x[:, -1] % 70] = x.T",
        PLANES,
        "(first + 1) * 9",
    ),
    "a product with a transpose": (
        "int32[H,W]",
        "int32[H,H]",
        "y = x @ (x >> 1).T",
        PLANES,
        "map, 16 lanes, tiled",
    ),
    "a curve of a byte": (
        "uint8[H,W]",
        "uint8[H,W]",
        "y = (np.sqrt(x / np.float32(255)) * 200 + x // 7).astype(np.uint8)",
        PLANES,
        "RS_LOOK_UP",
    ),
    "a curve of a signed byte": (
        "int8[H,W]",
        "int8[H,W]",
        "y = (np.sqrt(x + np.float32(128)) * -7 + x // 9).astype(np.int8)",
        PLANES,
        "RS_LOOK_UP",
    ),
    "channels that stay side by side": (
        "int32[H,W,8]",
        "int32[H,W,8]",
        "y = x[:, x[0, :, 0] % x.shape[1]] * x[..., :1] + x[:, :1] - x.sum(1, np.int32, keepdims=True)",
        [(*plane, 8) for plane in PLANES],
        "i32x32",
    ),
    "channels that are padded": (
        "int16[H,W,5]",
        "int16[H,W,8]",
        "y = np.pad(x, ((0, 0), (0, 0), (1, 2)), 'reflect') * 3",
        [(*plane, 5) for plane in PLANES],
        "RS_PICK",
    ),
    "an exact product in a sum": (
        "uint8[H,W]",
        "float32[H,W]",
        "y = x[::-1] / np.float32(7) - x * np.float32(3)",
        PLANES,
        "rs_fma",
    ),
    "every other element": (
        "int16[H,W]",
        "int16[H,(W+1)//2,2]",
        "y = np.stack([x[:, ::2], -x[::-1, ::2]], -1)",
        PLANES,
        "RS_PICK",
    ),
    "the first maximum": ("int8[H,W]", "int64[H]", "y = x.argmax(1)", LONG, "break"),
    "a few of the least": (
        "int32[H,W]",
        "int64[H,5]",
        "y = np.argsort(x, kind='stable')[:, :5]",
        LONG,
        "rs_sort",
    ),
    "a few of the greatest": ("int8[H,W]", "int8[H,7]", "y = np.sort(x)[:, -7:]", LONG, "rs_sort"),
    "groups that a reshape makes": (
        "int32[H,W]",
        "int32[2*H,W]",
        "g = np.vstack([x, -x]).reshape(2, -1); y = (g - g.max(1, keepdims=True)).reshape(-1, x.shape[1])",
        PLANES,
        "starts",
    ),
}


def make(name):
    x, y, statements, *_ = IDIOMS[name]
    decorator = f"@rs.op('Spec', inputs={{'x': '{x}'}}, outputs={{'y': '{y}'}})"
    return tier1.from_source(f"{decorator}\ndef spec(x):\n    {statements}\n    return y\n")


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("name", IDIOMS)
def test_idiom(name, machine):
    op, (*_, shapes, sign) = make(name), IDIOMS[name]
    assert sign in source_of(schedules(trace(op), [AVX512], AVX512)[0], "entry", "table")
    rng, dtype = np.random.default_rng(0), op.inputs[0].dtype
    scale = 0.5 if dtype.kind == "f" else 1  # halves are ties
    calls = [[(rng.integers(-300, 300, shape) * scale).astype(dtype)] for shape in shapes]
    assert fenced.wrong_outputs(op, calls, machine) == []


def test_what_a_loop_never_changes_is_copied_before_it():
    source = """
@rs.op("Samples", inputs={"x": "float32[C,H,W]", "at": "int32[R,2,20]"}, outputs={"y": "float32[C,20]"})
def samples(x, at):
    y = np.zeros((x.shape[0], 20), np.float32)
    for rows, columns in at:
        y = np.maximum(y, x[:, rows, columns])
    return y
"""
    op, rng = tier1.from_source(source), np.random.default_rng(0)
    (copy,) = (s for s in schedules(trace(op), [AVX512], AVX512)[0].graph.stages if "x_blocks" in s.name)
    assert copy.loops == ()
    call = [rng.random((11, 6, 7), np.float32), rng.integers(0, 6, (9, 2, 20), np.int32)]
    assert fenced.wrong_outputs(op, [call]) == []


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(("options", "divisions"), [({}, True), ({"rtol": 1e-5}, False)])
def test_a_tolerance_turns_a_row_s_division_into_products(options, divisions, machine):
    op = tier1.make_op({"x": "float32[H,W]"}, {"x / x[:, :1]": "float32[H,W]"}, **options)
    (step,) = schedules(trace(op), [AVX512], AVX512)[0].steps
    assert any(e.op == "div" and step.vector in e.axes for e in walk(step.values)) == divisions
    scales = np.float32([1, 1e-42, 3e38, 0, np.inf])[:, None]
    assert fenced.wrong_outputs(op, [[np.linspace(1, 0.1, 70, dtype=np.float32) * scales]], machine) == []
