"""Reductions, scans, gathers, scatters, sorts and loops. A group of expressions shares one kernel."""

import numpy as np
import pytest

from rknn_sobel.ascend.chips import CHIPS
from tests import tier1
from tests.ascend.common import noise, plans_of, wrong_outputs

HELPERS = """
def assigned(x, rows, values):
    y = np.zeros_like(x)
    y[rows] = values
    return y

def at(function, start, index, values):
    y = start.copy()
    function.at(y, index, values)
    return y

def decayed(x):
    state, y = np.zeros_like(x[0]), np.empty_like(x)
    for t in range(x.shape[0]):
        state = state * 0.5 + np.roll(state, 1) * 0.25 + x[t]
        y[t] = state
    return y

def greedy(scores):
    scores, order = scores.copy(), np.empty(40, np.int32)
    for t in range(40):
        order[t] = np.argmax(scores)
        scores[order[t]] -= 100
    return order

def finite(x):
    return np.clip(np.nan_to_num(x), -1e18, 1e18)

def newton(x):
    y = x + 1
    for _ in range(50):
        y = (y + x / y) * 0.5
    return y

def equalized(x):
    below = np.bincount(x.ravel(), minlength=256).cumsum()
    return (below.astype(np.float32) * 255 / below[-1].astype(np.float32)).astype(np.uint8)[x]
"""
INPUTS = {"f": "float32[H,W]", "i": "int32[H,W]", "u": "uint8[H,W]", "h": "float16[H,W]"}
GROUPS = {
    "reductions": {
        "f.max(1)": "float32[H]",
        "f.min(0)": "float32[W]",
        "i.sum(dtype=np.int32)": "int32[]",
        "i.min(1)": "int32[H]",
        "u.sum(0, np.uint8)": "uint8[W]",
        "np.argmax(u, 1)": "int64[H]",
        "i - i.max(1, keepdims=True)": "int32[H,W]",
        "np.stack([u, ~u, u // 3], -1).max((0, 1))": "uint8[3]",
    },
    "scans": {
        "np.clip(f, -9, 9).cumsum(0)": "float32[H,W]",
        "np.clip(h, -9, 9).cumsum(1)": "float16[H,W]",
        "np.clip(f[0], -9, 9).cumsum()": "float32[W]",
        "np.maximum.accumulate(i.ravel())": "int32[H*W]",
        "u.cumsum(0, np.int32).cumsum(1, np.int32)": "int32[H,W]",
    },
    "gathers": {
        "(np.arange(256) ** 2).astype(np.float16)[u]": "float16[H,W]",
        "f[i % f.shape[0], i // 7 % f.shape[1]]": "float32[H,W]",
        "u.ravel()[i % u.size]": "uint8[H,W]",
        "h[i[:, 0] % h.shape[0]]": "float16[H,W]",
        "u.T.reshape(u.shape)": "uint8[H,W]",
        "f[np.clip(np.floor(g := finite(f)).astype(int) + 1, 0, len(f) - 1), (g > 0) * 0]": "float32[H,W]",
        "np.roll(f, 5, 1)": "float32[H,W]",
        "np.diff(np.pad(np.take_along_axis(i, i % i.shape[1], 1), 1, 'edge'), axis=1)": "int32[H+2,W+1]",
    },
    "scatters": {
        "assigned(f, i[:, 0] % f.shape[0], f)": "float32[H,W]",
        "at(np.add, u, (i % u.shape[0], i % u.shape[1]), u)": "uint8[H,W]",
        "at(np.maximum, np.zeros(9, np.float16), i % 9, h)": "float16[9]",
        "equalized(u[::9])": "uint8[(H+8)//9,W]",
    },
    "sorts and loops": {
        "np.sort(f, 0)": "float32[H,W]",
        "np.argsort(u[0], stable=True)": "int64[W]",
        "decayed(np.clip(f, -9, 9))": "float32[H,W]",
        "greedy(u[0].astype(np.int16))": "int32[40]",
    },
}
SIZES = [{"H": 1, "W": 1}, {"H": 7, "W": 130}, {"H": 70, "W": 700}, {"H": 3, "W": 9000}]


def op_of(results, inputs=INPUTS, **options):
    outputs = {f"y{at}": output for at, output in enumerate(results.values())}
    return tier1.from_source(
        f"{HELPERS}\n@rs.op('Stages', {inputs}, {outputs}, **{options})\ndef stages({', '.join(inputs)}):\n"
        f"    return {', '.join(results)},\n"
    )


def soc_and_group():
    quick = [("kirinx90", group) for group in GROUPS] + [("ascend910b", "sorts and loops")]
    for case in ((soc, group) for soc in CHIPS for group in GROUPS):
        yield pytest.param(*case, marks=() if case in quick else pytest.mark.long)


@pytest.mark.parametrize(("soc", "group"), list(soc_and_group()))
def test_each_expression_equals_numpy(soc, group):
    results = GROUPS[group]
    compiled = op_of(results).compile("ascend", soc=soc)
    for sizes in SIZES[: 3 if "sorts" in group else 4]:
        wrong = wrong_outputs(compiled, noise(compiled.op, **sizes))
        assert [list(results)[int(name.removeprefix("y"))] for name in wrong] == [], sizes


def test_the_cores_share_a_kernel_of_several_sweeps_where_they_can_wait_for_each_other():
    op = op_of({"u - u.min(0)": "uint8[H,W]"}, {"u": "uint8[H,W]"})
    compiled, arrays = op.compile("ascend", soc="ascend910b"), noise(op, H=300, W=5000)
    assert wrong_outputs(compiled, arrays) == []
    assert compiled.kernel_for(arrays[0].shape).stats.blocks == CHIPS["ascend910b"].cores


def test_a_softmax_keeps_its_rows_in_the_buffer_and_takes_rows_of_any_length():
    softmax = "(e := np.exp(x - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True)"
    op = op_of({softmax: "float32[B,T,S]"}, {"x": "float32[B,T,S]"}, atol=1e-7, rtol=1e-4)
    compiled, rng = op.compile("ascend"), np.random.default_rng(0)
    longest = compiled.kernel_for((1, 1, 1)).plans[0].pitch
    for shape in [(1, 300, 1), (1, 3, longest), (1, 3, longest + 1), (12, 197, 197)]:
        x = rng.standard_normal(shape, np.float32)
        assert wrong_outputs(compiled, [x]) == []
    stats = compiled.kernel_for(x.shape).stats
    assert stats.vector_calls <= 20_000 and stats.calls["WholeReduceSum"] > 0
    assert (stats.bytes_read, stats.bytes_written, stats.scalar_accesses) == (x.nbytes, x.nbytes, 0)


def test_a_table_that_fits_is_read_once_and_a_smooth_warp_copies_only_its_boxes():
    inputs = {"x": "float32[H,W]", "rows": "int32[R,C]", "columns": "int32[R,C]"}
    compiled = op_of({"x[rows, columns]": "float32[R,C]"}, inputs).compile("ascend")
    rows, columns = np.indices((400, 600), np.int32)
    for x, most in [(np.ones((30, 40), np.float32), 1), (np.ones((500, 700), np.float32), 3)]:
        x = x.cumsum(0).cumsum(1)
        arrays = [x, (rows + columns // 100) * len(x) // 500, columns * x.shape[1] // 700]
        assert wrong_outputs(compiled, arrays) == []
        stats = compiled.kernel_for(*(array.shape for array in arrays)).stats
        assert stats.bytes_read - 2 * rows.nbytes <= most * x.nbytes


def test_a_reshaped_input_is_read_in_boxes_and_each_part_of_a_join_is_computed_alone():
    grouped = "x.reshape(x.shape[0], 4, -1).max(-1)"
    joined = "np.concatenate([x[:, :3] + 1, np.arctan(x[:, 3:5]), x[:, 5:] * 2], 1)"
    op = op_of({grouped: "float32[N,4]", joined: "float32[N,32,H,W]"}, {"x": "float32[N,32,H,W]"}, rtol=1e-5)
    compiled, (x,) = op.compile("ascend"), noise(op, N=2, H=30, W=70)
    assert wrong_outputs(compiled, [x]) == []
    kernel = compiled.kernel_for(x.shape)
    assert (len(kernel.plans), kernel.stats.bytes_read, kernel.stats.scalar_accesses) == (4, 2 * x.nbytes, 0)


def test_a_fixed_loop_of_element_wise_steps_is_one_sweep():
    (plan,) = plans_of(op_of({"newton(x)": "float32[W]"}, {"x": "float32[W]"}))
    assert plan.sweep.outputs[0].loops == ()


FUNCTIONS = ["np.sin(a)", "np.cos(a)", "np.tan(a)", "np.arctan(a)", "np.arctan2(a, b)", "np.hypot(a, b)"]
FUNCTIONS += ["np.arcsin(a)", "a ** b", "a ** 2.5", "np.exp2(a)"]


def test_the_functions_are_right_at_any_size():
    inputs = dict.fromkeys("ab", "float32[W]")
    op = tier1.make_op(inputs, dict.fromkeys(FUNCTIONS, "float32[W]"), rtol=2e-5, atol=1e-37)
    rng = np.random.default_rng(0)
    wide = rng.standard_normal((2, 20_000)) * 10.0 ** rng.uniform(-6, [[36], [2]], (2, 20_000))
    zeros_of_sine = np.tile(np.arange(2000) * np.pi / 2, (2, 1))
    edges = [operand.ravel() for operand in tier1.operands("float32", denormals=False)]
    a, b = np.concatenate([wide, zeros_of_sine, edges], 1).astype(np.float32)
    assert [FUNCTIONS[int(name[1:])] for name in wrong_outputs(op.compile("ascend"), [a, b])] == []
