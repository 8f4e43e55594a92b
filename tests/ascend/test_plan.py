"""Tile plans, with no compiler."""

import itertools

import pytest

import rknn_sobel as rs
from rknn_sobel.ascend.chips import BLOCK_BYTES, CHIPS
from rknn_sobel.ascend.compiler.plan import TilePlan
from tests import tier1
from tests.ascend.common import plans_of
from tests.ascend.test_layouts import op_of

SOBEL = tier1.SOBELS[0]


def test_a_plan_prints_its_tile_and_its_buffers():
    (plan,) = plans_of(SOBEL)
    assert str(plan).splitlines() == [
        "y: H-2 x W-2, for each of N",
        "  tile:   40 x 94, with a halo of 2 x 2",
        "  calls:  1 to copy in, 26 to compute, 1 to copy out",
        "  buffer: 120576 of 120832 bytes: 2 x 12096 in, 2 x 3840 out, 88704 for constants and 3 slots",
    ]
    assert plan.tiles({"N": 2, "H": 42, "W": 97}) == 4


@pytest.mark.parametrize("soc", CHIPS)
def test_a_tile_is_as_tall_as_the_buffer_allows(soc):
    (plan,) = plans_of(SOBEL, soc)
    assert plan.buffer_bytes <= CHIPS[soc].usable_ub_bytes
    assert plan.fits and not TilePlan(plan.chip, plan.rows + 1, plan.pitch, plan.needs).fits


def test_places_are_aligned_and_apart():
    for plan in plans_of(tier1.packed_moves()):
        work = [
            {owner: plan.work_places[owner] for owner in (*plan.needs.constants, *slots)}
            for slots in plan.needs.slots
        ]
        for places in (plan.input_places, plan.output_places, *work):
            assert all(place.offset % BLOCK_BYTES == 0 for place in places.values())
            assert all(a.offset + a.size <= b.offset for a, b in itertools.pairwise(places.values()))


def test_a_long_chain_takes_no_more_slots_than_a_short_one():
    def slots(length):
        (plan,) = plans_of(op_of("float32[W]", {"(" * length + "x" + " * x + 1)" * length: "float32[W]"}))
        return len(set(plan.slot_of.values()))

    assert slots(40) == slots(2) == 1


def test_an_element_wise_op_is_one_row_whatever_its_shape():
    (plan,) = plans_of(op_of("int16[N,H,W,C]", {"x * x": "int16[N,H,W,C]"}))
    assert plan.rows == 1 and plan.tiles({"N": 1, "H": 1000, "W": 1000, "C": 3}) < 400
    assert [call.function for call in plan.lowering.program.calls] == ["Mul"]


def test_a_chain_of_padded_filters_grows_linearly():
    def cost(times):
        (plan,) = plans_of(op_of("int16[H,W]", {f"filtered(x, 3, 'edge', {times})": "int16[H,W]"}))
        assert len(plan.lowering.inputs) == 1
        return len(plan.lowering.program.calls)

    assert cost(6) - cost(4) == cost(4) - cost(2)


def test_outputs_of_one_size_share_a_sweep():
    results = {"x[1:] + 1": "int16[H-1,W]", "x.T": "int16[W,H]", "x[:-1] * 2": "int16[H-1,W]"}
    plans = plans_of(op_of("int16[H,W]", results))
    assert [[output.name for output in plan.sweep.outputs] for plan in plans] == [["y0", "y2"], ["y1"]]


@pytest.mark.parametrize(
    ("signature", "expression", "result", "words"),
    [
        ("uint8[W]", "(x / 255).astype(np.float32)", "float32[W]", "float64 .* .astype.np.float32"),
        ("float64[W]", "x", "float64[W]", "float64"),
        ("int64[W]", "x.astype(np.int8)", "int8[W]", "the int64 input x"),
        ("int32[W]", "(x * np.int64(3) // 5).astype(np.int32)", "int32[W]", "int64 that may not fit"),
        ("int32[W,2]", "x.sum(-1)", "int64[W]", "int64 that may not fit"),
        (
            "uint8[H,W]",
            "x.cumsum(-1).astype(np.int64)",
            "int64[H,W]",
            "int64 that may not fit .* dtype=np.int32",
        ),
        ("uint8[H,W]", "x.mean(-1).astype(np.float32)", "float32[H]", "float64|int64"),
        ("float32[W]", "x * 0.5 + np.arange(x.size)", "float64[W]", "float64"),
        (
            "uint8[H,5000]",
            "x + np.arange(5000).astype(np.uint8)[::-1] ** 2",
            "uint8[H,5000]",
            "constant array",
        ),
    ],
)
def test_a_refusal_names_the_construct_and_its_line(signature, expression, result, words):
    op = op_of(signature, {expression: result})
    line = op.function.__code__.co_firstlineno + (
        0 if "64[" in signature else 2
    )  # the signature, or the body
    with pytest.raises(rs.UnsupportedError, match=f"^spec.py:{line}: .*{words}"):
        plans_of(op)
