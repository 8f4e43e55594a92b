import numpy as np
import pytest

from rknn_sobel import BuildError
from rknn_sobel.model import Verdict, open_model, scan
from rknn_sobel.rknn import converter
from tests.model.models import SPECS, floats, model
from tests.model.operators import OPERATORS


def verdicts(proto, toolkit):
    findings = converter.survey(open_model(proto, SPECS), toolkit)
    return [(finding.verdict, finding.source) for finding in findings]


@pytest.mark.parametrize("name", OPERATORS)
def test_the_real_converter_bears_the_table_out(toolkit, name):
    proto, verdict = OPERATORS[name]
    assert verdicts(proto, toolkit) == [(verdict, "converter")]


def test_the_converter_overrules_the_table(toolkit):
    too_long = model("(float[1,20000] x) => (float[1,20000] y) { y = CumSum(x, axis) }", axis=np.int64(1))
    assert scan(too_long)[0].verdict is Verdict.NPU
    assert verdicts(too_long, toolkit) == [(Verdict.CRASHES, "converter")]


def test_nodes_behind_a_custom_one_are_judged_too(toolkit):
    proto = model(
        "(float[1,3,8,8] x) => (float[1,4,6,6] y) { a = Scale(x) b = Conv(a, w) c = Relu(b) y = Tan(c) }",
        w=floats(4, 3, 3, 3),
    )
    found = [verdict for verdict, _ in verdicts(proto, toolkit)]
    assert found == [Verdict.CUSTOM, Verdict.NPU, Verdict.NPU, Verdict.CRASHES]


def test_every_refused_node_is_found_although_the_converter_stops_at_the_first(toolkit):
    proto = model(
        """(float[1,4,8,8] x, float[1,4] boxes) => (int64[4,?] y, float[1,4,1,1] z, float[1,4,8,8] u) {
            a = Atan(x) y = NonZero(a) z = RoiAlign<mode="max">(x, boxes, first) u = my.Odd(x)
        }""",
        first=np.int64([0]),
    )
    found = converter.survey(open_model(proto), toolkit)
    wanted = [Verdict.CRASHES, Verdict.DATA_DEPENDENT, Verdict.REFUSED, Verdict.CUSTOM]
    assert [finding.verdict for finding in found] == wanted
    assert "unsupported mode in RoiAlign" in found[2].detail


def test_a_chip_with_no_float16_is_asked_in_int8(toolkit):
    proto = model(
        "(float[1,3,8,8] x) => (float[1,4,6,6] y) { a = Conv(x, w) y = Tan(a) }", w=floats(4, 3, 3, 3)
    )
    found = converter.survey(open_model(proto), toolkit, "rv1106")
    assert [(finding.verdict, finding.source) for finding in found] == [
        (Verdict.NPU, "converter"),
        (Verdict.CRASHES, "converter"),
    ]


def test_a_kernel_that_gives_wrong_values_is_not_passed_because_it_runs(toolkit):
    proto = model("(float[2,9,4] x) => (float[] y, int64[] i) { y, i = TopK<axis=1>(x, k) }", k=np.int64([3]))
    assert verdicts(proto, toolkit) == [(Verdict.WRONG, "table")]


def test_convert_replaces_or_refuses_such_a_node(convert):
    proto = model("(float[2,9,4] x) => (float[] y, int64[] i) { y, i = TopK<axis=1>(x, k) }", k=np.int64([3]))
    assert [node.op.name for node in convert(proto).nodes] == ["TopK"]
    inputs = "float[4,2,3,3] x, float[2,2,3,3] u"
    proto = model(
        f'({inputs}) => (float[4,2,3,3] y) {{ y = ScatterND<reduction="add">(x, i, u) }}', i=[[1], [1]]
    )
    with pytest.raises(BuildError, match=r"ScatterND converts, then gives wrong values.* deploy"):
        convert(proto)
