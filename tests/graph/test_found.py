"""The ways in which people write NumPy, and the faults that trying them found. NumPy is the judge."""

import re

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.graph import Wire, trace
from rknn_sobel.oracle import compare, inputs, interpreter
from rknn_sobel.spec import Dim
from tests.conformance.random_specs.traced import compile_graph
from tests.tier1 import from_source, make_op

ARRAYS = {
    "rgb": "uint8[H,W,3]",
    "gray": "uint8[H,W]",
    "short": "int16[H,W]",
    "real": "float32[H,W]",
    "deep": "float32[H,W,21]",
}
HELPERS = """
import functools, math
from numpy.lib.stride_tricks import sliding_window_view
LUT = np.arange(256, dtype=np.uint8)[::-1]
TABLES = {"invert": LUT}
look_up = functools.partial(lambda table, x: table[x], LUT)
@functools.lru_cache
def steps(count):
    return (np.arange(256) // count).astype(np.uint8)
"""

# Each is a function's body, with " ;; " between its lines.
EXACT = r"""
np.dstack([gray, gray + 1]) + np.hstack([gray[:, 2:], gray[:, :2]])[..., None]
np.vstack([gray[0], np.fliplr(gray), np.flipud(gray)])
np.column_stack([gray[:, 0], np.append(gray, gray, axis=1)])
np.rot90(np.rollaxis(rgb, 2), k, axes=(1, 2))
np.atleast_3d(gray[0]) + np.atleast_2d(gray[0, 0])
np.roll(gray, 5) + np.broadcast_arrays(gray, gray[0])[1]
np.ptp(rgb, axis=-1) + np.count_nonzero(rgb > 99, axis=-1) + np.unstack(rgb, axis=2)[1]
np.select([real < 0, real > 1], [0, 1.5], real)
np.choose(gray % 3, [gray, short, 7]) * np.isin(gray, [0, 1, 255])
(sliding_window_view(short, (3, 2)) * np.int16([[1, 2], [3, 4], [5, 6]])).max((-1, -2))
np.maximum.reduce([gray[:-2], gray[1:-1], gray[2:]]) ^ np.bitwise_xor.reduce(rgb[2:], -1)
np.tensordot(rgb, np.int16([[1, 2, 3], [4, 5, 6]]), (2, 1)) + np.inner(rgb, [1, 2, 3])[..., None]
np.outer(real[0], real[1]).mT
np.linalg.norm(deep, axis=-1) + np.linalg.norm(deep, 1, 2)
np.hypot(real, short) + np.degrees(real) + np.heaviside(real, 0.5) + np.fix(real)
np.round(real, 2) + np.round(real, -1) + np.round(short.clip(-999, 999), -1)
np.diff(short, axis=1, prepend=0, append=short[:, -1:])
np.add.accumulate(short, 1)
deep.sum(-1)
deep.astype(np.float16).mean(-1)
rgb[..., [2, 0, -2]] + rgb[..., [True, False, False]]
y = rgb.copy() ;; y[..., [0, 2]] = y[..., [2, 0]] ;; y
y = rgb.copy() ;; y[gray > 99] = (255, 0, 0) ;; y
real[real < 0] *= gain ;; real
y = np.zeros_like(real) ;; y[gray > 99] = np.clip(real[gray > 99], 0, 1) + short[gray > 99] ;; y
np.divide(real, short, out=np.zeros_like(real, order="C"), where=short != 0)
np.copyto(real, 7, where=gray > 99) ;; real
y = np.float32(real) ;; y += 1 ;; real
rows, columns = np.indices(gray.shape) ;; gray + rows * 2 + columns
rows, columns = np.mgrid[: gray.shape[0], 1 : gray.shape[1] + 1] ;; gray + rows * columns
rows, columns = np.ogrid[: gray.shape[0], : gray.shape[1]] ;; gray[rows // 2, columns // 3]
gray[np.ix_(np.arange(gray.shape[0]) // 2, [0, 1])]
np.fromfunction(lambda row, column: row - column, gray.shape) + np.eye(*gray.shape) + np.tri(*gray.shape, 1)
np.arange(0.5, real.shape[1]) + np.linspace(0, 1, real.shape[1], endpoint=False) + real
TABLES["invert"][gray] + look_up(gray // 2) + steps(k)[gray]
gray[int(len(gray) / 2) : len(gray) & ~1, (gray.shape[1] >> 2) + (gray.shape[1] & 1) :]
gray[: math.ceil(len(gray) / 2), : divmod(min(gray.shape), 2)[0]]
real / math.sqrt(real.shape[1])
real if real.dtype.type is np.float32 and type(k) is int and type(real) is np.ndarray else -real
"""
APPROXIMATE = r"""
np.log1p(abs(real) * 1e-6) * 1e6 + np.log1p(abs(real))
np.expm1(real * 1e-6) * 1e6 + np.expm1(real)
np.log2(abs(real) + 2) + np.log10(abs(real) + 2) + np.exp2(real) + np.logaddexp(real, 0)
np.sinh(real) + 2 * np.cosh(real)
np.arcsin(real.clip(-1, 1)) + 2 * np.arccos(real.clip(-1, 1))
"""


def op_of(body, **options):
    *lines, result = body.split(" ;; ")
    taken = {name: signature for name, signature in ARRAYS.items() if re.search(rf"\b{name}\b", body)}
    text = "".join(f"    {line}\n" for line in (*lines, f"return {result}"))

    def load(dtype):
        decorator = f"@rs.op('Idiom', {taken}, {{'y': '{dtype}[...]'}}, **{options})"
        return from_source(f"{HELPERS}{decorator}\ndef idiom({', '.join(taken)}, *, k=3, gain=0.3):\n{text}")

    draft = load("bool")
    with np.errstate(all="ignore"):
        return load(draft.function(*arrays_for(draft, 12, 16)).dtype)


def arrays_for(op, height, width, kind="noise"):
    shapes = [tuple(dim.evaluate({"H": height, "W": width}) for dim in t.dims) for t in op.inputs]
    return inputs.arrays(op, shapes, kind)


@pytest.mark.parametrize("body", EXACT.strip().splitlines())
def test_an_idiom_gives_numpys_bytes(body):
    op = op_of(body)
    traced = compile_graph(op)
    for arrays in (arrays_for(op, 12, 16), arrays_for(op, 7, 9, "extremes")):
        compare.assert_matches(op, arrays, traced(*arrays))


@pytest.mark.parametrize("body", APPROXIMATE.strip().splitlines())
def test_a_function_made_of_exp_and_log_keeps_its_digits(body):
    op = op_of(body, rtol=2e-6)
    arrays = arrays_for(op, 12, 16)
    compare.assert_matches(op, arrays, compile_graph(op)(*arrays))


@pytest.mark.parametrize(
    "body",
    [
        "gray[: max(1, int(len(gray) * gain))]",
        "n = round(len(gray) * 0.7) ;; top = int(round((len(gray) - n) / 2 - 0.1)) ;; gray[top : top + n]",
        "margin = int(len(gray) * 0.3) ;; gray[margin:-margin]",
        "gray[int(len(gray) * 0.3)] + gray[int(np.sqrt(len(gray)))]",
        "gray[: int(np.round(len(gray) * 0.7))]",
        "np.pad(gray, ((0, int(np.ceil(len(gray) / 8) * 8) - len(gray)), (0, 0)))",
        "gray[np.linspace(0, len(gray) - 1, int(len(gray) * 1.5)).astype(int)]",
        "np.roll(gray, round(len(gray) * -0.1), 0)",
    ],
)
def test_a_size_may_come_from_float_arithmetic(body):
    op = op_of(body)
    assert trace(op).computed_sizes
    traced = compile_graph(op)
    for height in (4, 5, 8, 15, 37):
        compare.assert_matches(op, arrays := arrays_for(op, height, 6), traced(*arrays))


def test_an_end_that_is_never_positive_counts_from_the_end():
    graph = trace(op_of("gray[: -(len(gray) // 4)]"))
    assert graph.bind([(9, 2)], {}).output_shapes == [(7, 2)] and not graph.serves([(3, 2)])


@pytest.mark.parametrize("planar", [frozenset(), frozenset("x")])
def test_a_plugin_converts_only_the_elements_that_it_gathers(planar):
    rows = "x[:, np.arange(2) * (x.shape[1] - 1), ::2]"
    results = [rows, f"{rows}[:, :, np.arange(3) * x.shape[2] // 6]"]
    op = make_op({"x": "uint8[N,H,W,3]"}, dict.fromkeys(results, "uint8[...]"))
    graph = trace(op, wire=Wire(planar))
    assert all(stage.shape[1].constant == 2 for stage in graph.stages)
    (x,) = inputs.arrays(op, [(2, 5, 8, 3)])
    sent = np.float32(x.transpose(0, 3, 1, 2) if planar else x)
    assert all(map(np.array_equal, interpreter.evaluate(graph, [sent], {}).outputs, op(x)))


def test_a_short_list_of_channels_needs_no_gather():
    graph = trace(op_of("rgb[..., [2, 1, 0]]"))
    assert graph.tables == [] and graph.stages == []


def test_a_load_through_a_reshape_has_the_reshapes_line():
    graph = trace(op_of("y = gray.reshape(len(gray), -1, 2) ;; y[..., 0] + y[..., 1]"))
    assert {"reshape" in expr.origin.text for expr in graph.exprs if expr.op == "load"} == {True}


def test_shifted_rounded_and_rooted_attributes_are_read_at_run_time():
    op = op_of(
        "((short + (1 << k - 1) >> k) + (99 >> k) + round(gain * 5) + math.floor(-gain)) * math.sqrt(gain)"
    )
    assert trace(op).fixed_attrs == {}
    arrays, attrs = arrays_for(op, 5, 6), {"k": 5, "gain": 2.5}
    compare.assert_matches(op, arrays, compile_graph(op, attrs)(*arrays), attrs)


@pytest.mark.parametrize(
    "guard",
    [
        "if len(gray) % 2 or gray.shape[1] < 4: raise ValueError(f'odd: {gray.shape}, {k}')",
        "assert len(gray) != 7 and gray.shape[1] >= 4, 'odd'",
    ],
)
def test_a_guard_on_the_sizes_becomes_a_check(guard):
    op = op_of(f"{guard} ;; ~gray")
    assert len(trace(op).checks) == 2
    traced = compile_graph(op)
    compare.assert_matches(op, arrays := arrays_for(op, 8, 4), traced(*arrays))
    for height, width in ((7, 4), (8, 3)):
        with pytest.raises(rs.SpecError, match="odd"):
            traced(*arrays_for(op, height, width))


@pytest.mark.parametrize(
    ("body", "construct"),
    [
        ("gray[1:] if len(gray) % 2 else gray", "a condition"),
        ("gray // max(gray.max(), 1)", "write np.maximum"),
        ("gray * min(9 / len(gray), 1)", "write 1.0 for 1"),
        ("gray * float(gray.max())", "astype keeps"),
        ("gray[: int((np.array(gray.shape) * 0.5)[0])]", "each size by itself"),
        ("gray[gray > 9]", "mask"),
        ("gray[gray > 9] = gray[gray > 9][::-1] ;; gray", "mask"),
        ("gray[gray > 9] -= np.sort(gray[gray > 9])[0] ;; gray", "mask"),
        ("gray[gray > 9] = gray[::-1][gray[::-1] > 9] ;; gray", "mask"),
    ],
)
def test_what_only_resembles_an_idiom_is_refused(body, construct):
    with pytest.raises(rs.UnsupportedError, match=rf"spec\.py:\d+: .*{construct}"):
        trace(op_of(body))


def test_splitting_each_axis_by_a_reshape_keeps_plain_indices():
    graph = trace(op_of("gray.reshape(len(gray) // 2, 2, gray.shape[1] // 4, 4).max((1, 3))"))
    indices = [expr.index for expr in graph.exprs if expr.op == "load"]
    assert {tuple(map(Dim.stride, index, graph.outputs[0].axes)) for index in indices} == {(2, 4)}
    assert graph.failed_check({"H": 4, "W": 8}) is None and graph.failed_check({"H": 5, "W": 8})
