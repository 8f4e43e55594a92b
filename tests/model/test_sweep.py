"""ONNX's node tests through ``deploy`` and Rockchip's runtime. docs/operators.md must tell what they show."""

import re

import pytest

from rknn_sobel.model import vendor
from tests.model import sweep
from tests.model.node_cases import cases_by_operator
from tests.model.test_node_cases import OPERATORS
from tests.rknn.converter.test_real_runtime import measured_runtime, runtime  # noqa: F401


def documented():
    """The operators in each row of the page's table."""
    table = sweep.PAGE.read_text().partition(sweep.MARK)[2]
    return {row: set(names.split(", ")) for row, names in re.findall(r"^\| (.*) \| (.*) \|$", table, re.M)}


@pytest.mark.long
@pytest.mark.parametrize("operator", [*OPERATORS, "Bernoulli"])
def test_no_case_crashes_or_is_wrong_and_each_goes_the_documented_way(measured_runtime, toolkit, operator):  # noqa: F811
    rows = documented()
    swept = cases_by_operator().keys() & {operator}
    for result in sweep.sweep(swept, sweep.CASES_FOR_EACH, toolkit, measured_runtime):
        if result["outcome"] == "refused":
            assert operator in rows["Refused"] | rows["Some cases are refused"], result
        else:
            assert result["outcome"] in sweep.WAYS, result
            assert operator in rows[sweep.WAYS[result["outcome"]]], result


def test_the_page_has_nine_operators_in_ten_running():
    rows = documented()
    running = set().union(*(rows[words] for words in sweep.WAYS.values()))
    assert len(running) >= 0.9 * len(running | rows["Refused"]) > 150


def test_the_support_table_keeps_no_operator_that_the_sweep_did_not_see_stay():
    rows = documented()
    staying = rows[sweep.WAYS["npu"]] | rows[sweep.WAYS["cpu"]]
    lacking = (vendor.NO_CPU_KERNEL - vendor.ON_NPU) | vendor.FAULTY_CPU_KERNEL | vendor.WRONG_CPU_KERNEL
    assert not staying & lacking
    assert staying <= vendor.ON_NPU | vendor.CPU_KERNEL | {"CastLike"}
