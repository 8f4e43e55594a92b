"""Plans beside ONNX's own node tests, at full precision. test_sweep.py takes those through the real tools."""

import numpy as np
import onnx
import pytest

from rknn_sobel.model import vendor
from tests.model.node_cases import cases_by_operator, some, with_constants
from tests.model.running import planned, run_plan, without_padding

REFUSED = vendor.names("BitCast DequantizePacked ImageDecoder Unique")
LEFT_OUT = {
    "unpack_uint32_axis": "its words pass 2**24, and deploy refuses it for that",
    "constant_pad_negative_pads": "its output is a constant",
    "log1p_near_negative_one_float64": "it needs float64",
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "ONNX Runtime agrees with us",
}
SOME_REFUSED = vendor.names("Dropout Scan Sub Unpack")
OPERATORS = sorted(
    {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain} - vendor.RANDOM
)


def check(case, backend):
    made = planned(case.model)
    if made.refusals or case.op_type in REFUSED:
        assert made.refusals and case.op_type in REFUSED | SOME_REFUSED, case.name
        return
    names = [output.name for output in case.model.graph.output]
    results = without_padding(made, names, run_plan(made, case.feeds, backend))
    for ours, theirs in zip(results, case.expected, strict=True):
        atol = 2e-3 if theirs.dtype == np.float16 else 1e-4
        assert ours.shape == theirs.shape, case.name
        np.testing.assert_allclose(ours, theirs.astype(np.float64), 2e-3, atol, err_msg=case.name)


def cases_of(operator):
    return [case for case in cases_by_operator().get(operator, []) if case.name not in LEFT_OUT]


def test_one_case_of_every_operator():
    checked = [check(cases[len(cases) // 2], "graph") for cases in map(cases_of, OPERATORS) if cases]
    assert len(checked) > 150


@pytest.mark.long
@pytest.mark.parametrize("operator", OPERATORS)
def test_every_case(operator):
    for case in (cases := cases_of(operator)):
        check(case, "numpy")
    for case in some(cases, 4) if cases else ():
        check(case, "cpu")


def test_a_generated_spec_compiles_whichever_inputs_are_constants():
    # BitwiseXor's inputs are equal and pass 2**24, so that only one of them would be rounded.
    cases = [cases[0] for cases in map(cases_of, sorted({*OPERATORS} - {"BitwiseXor"})) if cases]
    assert len([check(each, "graph") for case in cases for each in with_constants(case)]) > 100


def test_every_operator_with_no_working_kernel_is_among_them():
    lacking = vendor.NO_CPU_KERNEL | vendor.FAULTY_CPU_KERNEL | vendor.WRONG_CPU_KERNEL
    assert lacking - {"exMatMul"} <= cases_by_operator().keys() - REFUSED - SOME_REFUSED
