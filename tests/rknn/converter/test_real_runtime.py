"""What ``scan`` says and ``convert`` writes, in the runtime that RKNN_SOBEL_RUNTIME names."""

import numpy as np
import pytest

from rknn_sobel.model import Verdict, open_model, preparation, scan, vendor
from rknn_sobel.rknn import board, converter
from rknn_sobel.rknn.converter.job import new_job
from rknn_sobel.rknn.plugin import build_plugin
from rknn_sobel.rknn.runtime import locate
from tests.model.models import floats, model, pictures
from tests.model.operators import OPERATORS


@pytest.fixture(scope="module")
def runtime():
    path = locate.named_runtime()
    if path is None or board.inspect_runtime(path).is_standin:
        pytest.skip("needs Rockchip's librknnrt.so: set RKNN_SOBEL_RUNTIME")
    return board.inspect_runtime(path)


def run(conversion, runtime):
    ops = {node.op for node in conversion.nodes}
    plugins = [
        build_plugin(op, "cpu", runtime.arch, nodes=[n for n in conversion.nodes if n.op is op]) for op in ops
    ]
    arrays = [end.convert(array) for end, array in zip(conversion.inputs, conversion.sample, strict=True)]
    result = board.run_model(conversion.path, runtime.path, plugins, arrays)
    assert not result.warnings  # as there would be of a layer on the mock NPU
    return result.outputs[0]


@pytest.fixture
def measured_runtime(runtime):
    if f"runtime {runtime.version}" not in vendor.VERSIONS:
        pytest.skip(f"the table is of Rockchip's {vendor.VERSIONS}")
    return runtime.path


@pytest.mark.parametrize("name", OPERATORS)
def test_the_real_runtime_bears_the_table_out(measured_runtime, toolkit, name):
    proto, verdict = OPERATORS[name]
    (finding,) = converter.survey(open_model(proto), toolkit, runtime=measured_runtime)
    asked = "converter" if verdict in (Verdict.NPU, Verdict.DATA_DEPENDENT) else "runtime"
    assert (finding.verdict, finding.source) == (verdict, asked)


FUNCTIONS = vendor.names(
    "Abs Acos Acosh Asin Asinh Atanh Celu Cos Cosh Elu Exp HardSigmoid HardSwish Hardmax LeakyRelu Log "
    "LogSoftmax LpNormalization MeanVarianceNormalization Mish Neg Reciprocal Relu Selu Shrink Sigmoid Sin "
    "Sinh Softmax Softplus Softsign Sqrt Tanh ThresholdedRelu"
)


@pytest.mark.long
@pytest.mark.parametrize("op_type", sorted(FUNCTIONS))
def test_the_table_tells_which_functions_of_one_tensor_run(measured_runtime, toolkit, op_type):
    opened = open_model(model(f"(float[1,4,8,8] x) => (float[1,4,8,8] y) {{ y = {op_type}(x) }}"))
    (asked,) = converter.survey(opened, toolkit, runtime=measured_runtime)
    assert asked.source != "table"
    assert asked.verdict.is_trouble == scan(opened)[0].verdict.is_trouble


def test_grid_sample_crashes_without_our_plugin_and_is_right_with_it(runtime, toolkit, convert):
    # Three or four channels would gain an NPU layer in front, which the mock does not compute.
    proto = model("(float[1,2,9,16] x, float[1,5,7,2] g) => (float[1,2,5,7] y) { y = GridSample(x, g) }", 20)
    with new_job(preparation.prepare(open_model(proto), ()), "rk3588") as plain:
        plain.run(toolkit)
        with pytest.raises(board.BoardError, match=r"crashed .* no GridSample of its own"):
            board.run_model(plain.rknn_file, runtime.path, [], None)
    conversion = convert(proto)
    np.testing.assert_allclose(run(conversion, runtime), conversion.comparisons[0].expected, atol=1e-3)


@pytest.mark.parametrize(
    ("graph", "sample"),
    [
        ("(uint8[1,9,11,3] x) => (uint8[1,9,11,3] y) { y = Invert(x) }", pictures(1, 9, 11, 3)),
        ("(float[9,11] x) => (float[9,11] y) { y = Energy(x) }", pictures(9, 11)),
        ("(int64[9,11] x) => (int64[9,11] y) { y = CumSum(x, one) }", pictures(9, 11) * 101),
        ("(bool[9,11] x) => (bool[9,11] y) { y = Trilu(x, one) }", floats(9, 11) > 0),
        ("(float[9,11] x) => (float[9,11] y) { unread, y = Halves(x) }", pictures(9, 11) - 200),
        ("(float x) => (float y) { y = Ceil(x) }", np.float32(2.5)),
    ],
    ids=["uint8 channels-last", "wide output", "folded axis", "bool", "unread output", "scalar"],
)
def test_a_fixed_model_gives_the_exact_values(runtime, convert, graph, sample):
    conversion = convert(model(graph, one=np.int64(1)), sample=[sample])
    assert np.array_equal(run(conversion, runtime).ravel(), conversion.comparisons[0].expected.ravel())
