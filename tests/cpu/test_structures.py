"""Each kind of loop nest, at sizes on both sides of every schedule's limits."""

import numpy as np
import pytest

from rknn_sobel.cpu.schedule import schedules
from rknn_sobel.cpu.targets import TARGETS
from rknn_sobel.graph import trace
from tests import tier1
from tests.cpu import fenced
from tests.tier2 import SHAPES, SPECS, make, noise

MACHINES = [
    "host",
    *(pytest.param(name, marks=pytest.mark.long) for name in ("host-avx2", "cortex-a76", "cortex-a7")),
]


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("name", SPECS)
def test_structure(name, machine):
    assert fenced.wrong_outputs(make(name), [[noise(shape)] for shape in SHAPES], machine) == []


@pytest.mark.parametrize("machine", MACHINES)
def test_moves(machine):
    calls = [[noise((*shape, 3), np.uint8)] for shape in [*SHAPES, (1, 3, 3)]]
    assert fenced.wrong_outputs(tier1.packed_moves(), calls, machine) == []


def test_a_named_channel_axis_has_a_schedule_for_rgb():
    result = (
        "np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))[:, 2:, 2:] - x + x.max(3, keepdims=True) * x.shape[3]"
    )
    op = tier1.make_op({"x": "int32[N,H,W,C]"}, {result: "int32[N,H,W,C]"})
    baseline, avx2, _ = TARGETS["x86_64"]
    assert any("C-3 >= 0 and -C+3 >= 0" in str(plan) for plan in schedules(trace(op), [avx2], baseline))
    assert fenced.wrong_outputs(op, [[noise((2, 9, 50, channels))] for channels in (2, 3, 4, 40)]) == []


def test_an_input_that_makes_no_difference(capfd):
    results = {"x[1:, 1:] - x[1:, 1:] + b[1:, 1:]": "int32[H-1,W-1]"}
    op = tier1.make_op({"x": "int32[H,W]", "b": "int32[H,W]"}, results)
    assert fenced.wrong_outputs(op, [[noise((5, 70)), noise((5, 70)) + 1]]) == []
    assert capfd.readouterr() == ("", "")


def test_short_pieces_of_a_fixed_row_are_no_borders():
    result = "np.concatenate([x[..., :2] + 1, x[..., 2:4] * 3, x[..., 4:]], -1)"
    op = tier1.make_op({"x": "int32[H,85]"}, {result: "int32[H,85]"})
    assert fenced.wrong_outputs(op, [[noise((7, 85))]]) == []


@pytest.mark.parametrize("op", tier1.SOBELS, ids=lambda op: op.name)
def test_a_stencil_keeps_rows_and_no_frame(op):
    baseline, *better = TARGETS["x86_64"]
    for schedule in schedules(trace(op), better, baseline):
        (nest,) = schedule.nests
        assert nest.fused and all(len(f.axes) == 2 and f.slides for f in nest.fused.values())


def test_a_schedule_prints_as_its_loops():
    baseline, avx2, _ = TARGETS["x86_64"]
    fast, _ = schedules(trace(make("sum of rows")), [avx2], baseline)
    assert str(fast).splitlines()[0] == "avx2, for any size:"
    assert "for H*N, shared by threads:" in str(fast)
