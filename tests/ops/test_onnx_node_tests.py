"""The built-ins on ONNX's own node tests, from the installed package.

Each node is matched with its spec as ``convert`` does it. Cases of other dtypes run too, through float32,
which is how the runtime would hand them to a plugin.
"""

import collections
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import rknn_sobel as rs
from rknn_sobel import api
from rknn_sobel.model import model_nodes
from tests.ops.common import run

OPS = sorted(name for name in api.builtin_ops() if onnx.defs.has(name))
LEFT_OUT = {
    r"gridsample_volumetric": "GridSample takes images, not volumes",
    r"tri[ul]_zero": "the runtime has no empty tensors",
    r"bfloat16": "the expected values are rounded to bfloat16",
}
# Each variant is a compilation, so the quick run has a few float32 cases for each op.
QUICK = r"(tan|ceil|sign)$|instancenorm_eps|mod_.*float32|gridsample_(zeros|reflection|nearest_align.*_1_)"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]
    by_op = collections.defaultdict(list)
    for case in found:
        by_op[case.model.graph.node[0].op_type].append(case)
    return by_op


def is_left_out(case):
    return any(re.search(pattern, case.name) for pattern in LEFT_OUT)


def run_case(case, backend):
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    op, ((arrays, expected),) = rs.load_op(model.graph.node[0].op_type), case.data_sets
    given = {value.name: np.asarray(array) for value, array in zip(model.graph.input, arrays, strict=True)}
    for name in list(given)[len(op.inputs) :]:  # a real model has constants here
        model.graph.input.pop()
        model.graph.initializer.append(onnx.numpy_helper.from_array(given[name], name))
    (node,) = model_nodes(model, op)
    inputs = [array.astype(tensor.dtype) for array, tensor in zip(given.values(), op.inputs, strict=False)]
    assert len(inputs) == len(node.inputs)
    for actual, wanted in zip(run(op, backend, inputs, node.attrs), expected, strict=True):
        assert actual.shape == np.shape(wanted), case.name
        np.testing.assert_allclose(actual, wanted, case.rtol, case.atol, err_msg=case.name)


def run_all(cases, backend):
    kept = [case for case in cases if not is_left_out(case)]
    assert kept
    for case in kept:
        run_case(case, backend)


@pytest.mark.parametrize("name", OPS)
def test_the_spec_passes(cases, name):
    run_all(cases[name], "numpy")


@pytest.mark.parametrize(
    "backend", ["graph", *(pytest.param(name, marks=pytest.mark.long) for name in ("cpu", "opencl"))]
)
@pytest.mark.parametrize("name", sorted(OPS))
def test_the_traced_spec_passes(cases, name, backend):
    run_all(cases[name], backend)


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_compiled_code_passes_a_few_cases(cases, backend):
    run_all([case for name in OPS for case in cases[name] if re.search(QUICK, case.name)], backend)


def test_shapes_that_are_left_out_are_refused(cases):
    left_out = [case for name in OPS for case in cases[name] if is_left_out(case)]
    for case in (case for case in left_out if "bfloat16" not in case.name):
        with pytest.raises(rs.InputError, match="must be float32"):
            run_case(case, "numpy")
