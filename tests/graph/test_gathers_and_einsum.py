import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.graph import trace, trace_for
from rknn_sobel.oracle import compare, interpreter
from rknn_sobel.spec import Dim
from tests.conformance.random_specs.traced import compile_graph


def make_op(function, *signatures, result="int32[...]"):
    return rs.op("Trial", dict(zip("abc", signatures, strict=False)), {"y": result})(function)


def check(op, *shapes):
    generator = np.random.default_rng(0)
    arrays = [generator.integers(-2, 3, s).astype(t.dtype) for t, s in zip(op.inputs, shapes, strict=True)]
    compare.assert_matches(op, arrays, compile_graph(op)(*arrays))


def test_an_arange_index_is_a_plain_axis():
    op = make_op(lambda a, b: a[np.arange(len(a))[:, None], b], "int32[N,W]", "int32[N,K]")
    (load,) = [e for e in trace(op).exprs if e.op == "load" and e.value.name == "a"]
    assert isinstance(load.index[0], Dim)
    check(op, (3, 4), (3, 5))


def test_an_arange_that_may_leave_the_array_is_clamped():
    op = make_op(lambda a, b: a[np.arange(len(b))], "int32[N]", "int32[K]")
    assert compile_graph(op)(np.int32([5, 6]), np.int32([0, 0, 0])).tolist() == [5, 6, 6]


def test_gathers_share_an_index_array():
    def twice(a, b):
        places = b * 2
        return a[:, places] + a[::-1][:, places]

    op = make_op(twice, "int32[C,W]", "int32[K]")
    assert [stage.name for stage in trace(op).stages if stage.shape == (Dim.of("K"),)] == ["places"]
    check(op, (3, 9), (5,))


def test_fmax_is_known_to_drop_nan():
    op = make_op(lambda a: np.minimum(np.fmax(a, 0), 9).astype(np.int32), "float32[N]")
    assert not interpreter.may_cast_unfit(trace(op))
    assert compile_graph(op)(np.float32([np.nan, 3.5, np.inf])).tolist() == [0, 3, 9]


def test_a_small_size_under_dots_is_fixed_when_its_value_is_needed():
    op = make_op(lambda a: sum(a[..., at] * at for at in range(a.shape[-1])), "int32[...]")
    assert trace_for(op, None, [(4, 3)]).inputs[0].shape == (Dim.of("a_0"), Dim.of(3))
    check(op, (4, 3))
    with pytest.raises(rs.UnsupportedError, match="known only at run time"):
        trace_for(op, None, [(4, 300)])


@pytest.mark.parametrize("dtype", ["int8", "bool", "float16"])
@pytest.mark.parametrize(
    "equation, left, right",
    [
        ("ij,jk", (3, 70), (70, 5)),
        ("ba, Ac", (2, 3), (4, 5)),
        ("ii,i->", (4, 4), (4,)),
        ("...ij,...j->i...", (2, 1, 3, 4), (5, 4)),
        ("i...,->...i", (3, 2), ()),
        ("ij,ij->ji", (3, 1), (3, 4)),
    ],
)
def test_einsum(equation, left, right, dtype):
    signature = f"{dtype}[...]"
    check(
        make_op(lambda a, b: np.einsum(equation, a, b), signature, signature, result=signature), left, right
    )


@pytest.mark.parametrize("equation", ["ij->ii", "ij->k", "i->i", "ijk", "...j->j", "i1", "ij,jk"])
def test_einsum_refuses_what_numpy_does(equation):
    with pytest.raises(rs.SpecError, match="ValueError"):
        trace_for(make_op(lambda a: np.einsum(equation, a), "int32[...]"), None, [(3, 3)])
