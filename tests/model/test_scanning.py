import itertools

import pytest

from rknn_sobel import api
from rknn_sobel.model import Verdict, scan, vendor
from tests.model.models import SPECS, floats, model, scale
from tests.model.operators import OPERATORS


@pytest.mark.parametrize("name", OPERATORS)
def test_the_table_knows_each_operator_and_a_built_in_covers_those_that_need_one(name):
    proto, verdict = OPERATORS[name]
    (finding,) = scan(proto, api.builtin_ops().values())
    assert (finding.verdict, finding.source) == (verdict, "table")
    assert finding.needs_custom_op == (verdict in (Verdict.CRASHES, Verdict.FAILS))
    assert not finding.needs_spec


def test_custom_nodes_are_covered_blocked_or_in_need_of_a_spec():
    proto = model("(float[4] x) => (float[4] y) { a = Scale(x) b = Scale<speed=2>(a) y = my.Relu(b) }")
    covered, blocked, unknown = findings = scan(proto, SPECS)
    assert {finding.verdict for finding in findings} == {Verdict.CUSTOM}
    assert (covered.op, covered.needs_spec) == (scale, False)
    assert blocked.needs_spec and "no attribute 'speed'" in blocked.obstacle
    assert unknown.needs_spec and not unknown.obstacle


def test_a_node_of_constants_never_reaches_the_runtime():
    proto = model("(float[4] x) => (float[4] y) { a = Atan(w) y = Add(x, a) }", w=floats(4))
    assert [finding.verdict for finding in scan(proto)] == [Verdict.FOLDED, Verdict.NPU]


@pytest.mark.parametrize(("opset", "verdict"), [(17, Verdict.UNKNOWN), (20, Verdict.REFUSED)])
def test_an_operator_outside_the_table_is_not_guessed_at(opset, verdict):
    (finding,) = scan(model("(float[1,8,1] x) => (float[1,8,2] y) { y = DFT(x) }", opset))
    assert finding.verdict is verdict


def test_no_cpu_layer_has_two_verdicts():
    kinds = (vendor.CPU_KERNEL, vendor.NO_CPU_KERNEL, vendor.FAULTY_CPU_KERNEL, vendor.LEFT_TO_CUSTOM_OP)
    assert not any(a & b for a, b in itertools.combinations(kinds, 2))
