"""ONNX's own node tests, from the installed package, in the form that a real model has."""

import collections
import copy
import functools
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from rknn_sobel.model.vendor import names

PLAIN = names("bool float16 float32 float64 int16 int32 int64 int8 uint16 uint32 uint64 uint8")
# A node test feeds every input. A model holds these, by ONNX's name in lower case, as constants.
CONSTANT_INPUTS = names(
    "axes axis bias block_shape cond constant_value count depth dft_length ends frame_length frame_step "
    "image_shape input_mean input_var iou_threshold max max_output_boxes_per_class min output_shape p pads r "
    "ratio repeats roi scale scales score_threshold shape size sizes slope split starts steps training_mode "
    "values w window"
)
# These make a tensor from constants and shapes, so the case adds an input to it.
SOURCES = names(
    "BlackmanWindow Constant ConstantOfShape EyeLike HammingWindow HannWindow If Loop MelWeightMatrix "
    "OptionalHasElement Range Shape Size"
)


@dataclass(frozen=True)
class Case:
    name: str
    op_type: str
    model: onnx.ModelProto
    feeds: dict
    expected: list


@functools.cache
def cases_by_operator():
    """Those of ONNX's own domain whose inputs and outputs are plain tensors, and not empty."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = [test for test in collect_testcases(None) if len(test.model.graph.node) == 1]
    by_operator = collections.defaultdict(list)
    for test in found:
        if not test.model.graph.node[0].domain and "_expanded" not in test.name and (case := _case(test)):
            by_operator[case.op_type].append(case)
    return dict(sorted(by_operator.items()))


def _case(test):
    model = copy.deepcopy(test.model)
    graph, (node,) = model.graph, model.graph.node
    arrays, expected = ([_array(each) for each in side] for side in test.data_sets[0])
    is_tensor = all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output])
    if not is_tensor or any(array.dtype.name not in PLAIN for array in [*arrays, *expected]):
        return None
    feeds = {value.name: array for value, array in zip(graph.input, arrays, strict=True)}
    for name in _constant_inputs(node, model.opset_import[0].version) & feeds.keys():
        graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
    if not all(array.size for array in [*feeds.values(), *expected]):
        return None
    if node.op_type in SOURCES:
        model.opset_import[0].version = max(model.opset_import[0].version, 9)
        feeds["zero"], expected = (
            np.zeros(1, np.float32),
            [np.atleast_1d(y).astype(np.float32) for y in expected],
        )
        graph.input.append(helper.make_tensor_value_info("zero", onnx.TensorProto.FLOAT, [1]))
        for output, y in zip(graph.output, expected, strict=True):
            graph.node.append(helper.make_node("Cast", [output.name], [f"{output.name}_float"], to=1))
            graph.node.append(
                helper.make_node("Add", [f"{output.name}_float", "zero"], [f"{output.name}_sum"])
            )
            output.CopyFrom(helper.make_tensor_value_info(f"{output.name}_sum", 1, y.shape))
    for value in [value for value in graph.input if value.name not in feeds]:
        graph.input.remove(value)
    return Case(test.name.removeprefix("test_"), node.op_type, model, feeds, expected)


def _array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else np.array(None)


def _constant_inputs(node, opset):
    if node.op_type in SOURCES:
        return set() if node.op_type in ("EyeLike", "Shape", "Size") else set(node.input)
    roles = [formal.name for formal in onnx.defs.get_schema(node.op_type, opset).inputs]
    return {
        name
        for position, (role, name) in enumerate(zip(roles, node.input, strict=False))
        if position
        and (
            role.lower() in CONSTANT_INPUTS
            or role.endswith(("_scale", "_zero_point"))
            or (role == "B" and position > 1)
            or (role.lower() == "k" and node.op_type in ("TopK", "Trilu"))
        )
    }


def some(cases, count):
    """Spread over the operator's cases."""
    return [cases[at] for at in sorted({round(at) for at in np.linspace(0, len(cases) - 1, count)})]


def with_constants(case):
    """The case again with each of its inputs a constant, and with each the only one that is not."""
    given = list(case.feeds)
    choices = [(name,) for name in given] + [tuple(n for n in given if n != name) for name in given]
    for chosen in dict.fromkeys(choices) if given[1:] and case.op_type not in SOURCES else ():
        graph = (model := copy.deepcopy(case.model)).graph
        for value in [value for value in graph.input if value.name in chosen]:
            graph.initializer.append(numpy_helper.from_array(case.feeds[value.name], value.name))
            graph.input.remove(value)
        feeds = {name: array for name, array in case.feeds.items() if name not in chosen}
        yield Case(
            f"{case.name}, with constant {', '.join(chosen)}", case.op_type, model, feeds, case.expected
        )
