import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.graph import trace
from tests import tier1
from tests.conformance.random_specs.traced import compile_graph


def spec(*lines, parameters="", result="uint8[H,W]"):
    body = "".join(f"    {line}\n" for line in lines)
    decorator = f"@rs.op('Spec', inputs={{'x': 'uint8[H,W]'}}, outputs={{'y': '{result}'}})"
    return tier1.from_source(f"{decorator}\ndef spec(x{parameters}):\n{body}")


@pytest.mark.parametrize("dtype", tier1.DTYPES)
def test_the_graph_of_each_operation_equals_numpy_and_keeps_to_its_ranges(dtype):
    op, arrays = tier1.packed(tier1.cases(dtype)), tier1.operands(dtype)
    for case, want, got in zip(tier1.cases(dtype), op(*arrays), compile_graph(op, {})(*arrays), strict=True):
        assert not op.mismatches(want, got).any(), case


@pytest.mark.parametrize(
    ("line", "construct"),
    [
        ("return np.sort_complex(x).real.astype(x.dtype)", "np.sort_complex"),
        ("return x if x.max() > 3 else x + 1", ""),
        ("return np.pad(x, 1, mode='median')[1:-1, 1:-1]", "median"),
        ("return np.array(x.tolist(), np.uint8)", "tolist"),
    ],
)
def test_what_cannot_be_traced_is_refused_by_line_and_still_runs_in_numpy(line, construct):
    op = spec("x = x + 1", line)
    with pytest.raises(rs.UnsupportedError, match=rf"^spec\.py:6: .*{construct}.* 'cpu'\. .*--backend numpy"):
        op.compile("cpu")
    assert op.compile("numpy")(np.zeros((3, 3), np.uint8)).shape == (3, 3)


def test_a_fault_in_the_spec_is_not_called_unsupported():
    with pytest.raises(rs.SpecError, match=r"spec\.py:5: NameError") as caught:
        trace(spec("return y"))
    assert not isinstance(caught.value, rs.UnsupportedError)


def test_only_attributes_that_tracing_needs_are_fixed():
    op = spec(
        "return (x + level if on else x)[:, :k]", parameters=", *, level=1, on=1, k=2", result="uint8[H,k]"
    )
    graph = trace(op)
    assert (graph.fixed_attrs, graph.runtime_attrs) == ({"on": 1, "k": 2}, {"level": None})


def test_an_attribute_that_numpy_would_refuse_is_refused():
    graph = trace(spec("return x + level", parameters=", *, level=1"))
    with pytest.raises(rs.InputError, match="300 out of bounds for uint8"):
        graph.bind([(2, 2)], {"level": 300})


def test_a_wide_integer_whose_range_fits_is_an_int32():
    graph = trace(spec("return (np.stack([x, x, x]).sum(0) // 3).astype(np.uint8)"))
    assert max(expr.dtype.itemsize for expr in graph.exprs) == 4


def test_a_shape_equality_that_cannot_be_proved_is_checked_at_the_call():
    op = spec("return x[:, ::2] + x[:, 1::2]", result="uint8[H,W//2]")
    graph = trace(op)
    assert graph.bind([(2, 6)], {}).output_shapes == [(2, 3)]
    with pytest.raises(rs.InputError, match=r"spec\.py:5: needs"):
        graph.bind([(2, 7)], {})
