"""What callbacks are handed, and what happens to values on the way in and out."""

import numpy as np
import pytest

from tests.contract.conftest import floats
from tests.contract.models import CONSTANTS, RANKS

FLOAT32, UINT8 = 0, 3
NCHW, NHWC, UNDEFINED = 0, 1, 3
INEXACT = np.linspace(0.1, 4097.3, 24, dtype=np.float32)


def through_float16(values):
    return values.astype(np.float16).astype(np.float32)


@pytest.mark.parametrize("rank", RANKS)
def test_tensors_are_dense_float32_with_the_models_own_dims(drive, rank):
    trace = drive(f"rank{rank}")
    dims = list(RANKS[rank]) or [1]
    count = int(np.prod(dims))
    expected = {
        "dims": dims,
        "fmt": NCHW if rank == 4 else UNDEFINED,
        "type": FLOAT32,
        "qnt_type": 0,
        "n_elems": count,
        "size": 4 * count,
        "mem_size": 4 * count,
        "w_stride": 0,
        "offset": 0,
    }
    (init,), (compute,) = trace("init"), trace("compute")
    for tensor in (*init["inputs"], *init["outputs"], *compute["inputs"], *compute["outputs"]):
        assert {key: tensor[key] for key in expected} == expected


def test_several_inputs_and_outputs_come_in_the_nodes_order(drive):
    trace = drive("several")
    (compute,) = trace("compute")
    inputs, outputs = (
        [(t["index"], t["dims"], t["type"]) for t in compute[s]] for s in ("inputs", "outputs")
    )
    assert inputs == [(0, [2, 3, 4], FLOAT32), (1, [5], FLOAT32), (2, [2, 2], FLOAT32)]
    assert outputs == [(0, [2, 3], FLOAT32), (1, [1, 1, 2, 4], FLOAT32)]
    assert [floats(tensor).tolist() for tensor in compute["inputs"]] == [list(range(n)) for n in (24, 5, 4)]
    assert [result.tolist() for result in trace.results] == [list(range(1, 7)), list(range(1, 9))]


def test_constants_come_as_float32_inputs_and_are_not_rounded(drive, runtime):
    (compute,) = drive("constants")("compute")
    for tensor, data in zip(compute["inputs"][1:], CONSTANTS.values(), strict=True):
        assert (tensor["dims"], tensor["type"]) == (list(data.shape) or [1], FLOAT32)
        # 1.6.0 hands over memory that it never filled, for every float constant.
        arrives = not (runtime.version == "1.6.0" and data.dtype.kind == "f")
        assert (floats(tensor).tolist() == data.ravel().tolist()) == arrives


def test_values_are_rounded_to_float16_before_between_and_after_nodes(drive):
    trace = drive("two_nodes", inputs=[INEXACT])
    first, second = (floats(compute["inputs"][0]) for compute in trace("compute"))
    assert first.tolist() == through_float16(INEXACT).tolist()
    assert second.tolist() == through_float16(first + 1).tolist() != (first + 1).tolist()
    assert trace.results[0].tolist() == through_float16(second + 1).tolist() != (second + 1).tolist()


def test_int64_tensors_stay_exact(drive):
    values = np.arange(70001, 70025, dtype=np.float32)
    assert drive("integers", inputs=[values]).results[0].tolist() == (values + 2).tolist()


def test_a_4d_input_is_reported_and_taken_as_nhwc(drive):
    trace = drive("rank4")
    assert [(t["fmt"], t["dims"]) for t in trace("input")] == [(NHWC, [1, 3, 4, 2])]
    assert [(t["fmt"], t["dims"]) for t in trace("output")] == [(NCHW, [1, 2, 3, 4])]
    planar = np.arange(24).reshape(1, 3, 4, 2).transpose(0, 3, 1, 2)
    assert floats(trace("compute")[0]["inputs"][0]).tolist() == planar.ravel().tolist()


def test_an_input_that_cannot_be_converted_is_dropped_with_success(drive, runtime):
    trace = drive("rank4", f"register:cstProbe set:{FLOAT32}:{NCHW} run")
    if runtime.version == "1.6.0":
        assert trace.crashed
        return
    assert trace.status("set") == trace.status("run") == [0]
    assert sorted(floats(trace("compute")[0]["inputs"][0])) != list(range(24))


def test_a_3d_input_takes_uint8_data(drive):
    pixels = np.arange(232, 256, dtype=np.uint8)
    trace = drive("rank3", f"register:cstProbe set:{UINT8}:{UNDEFINED} run", [pixels])
    assert floats(trace("compute")[0]["inputs"][0]).tolist() == pixels.tolist()


def test_an_input_that_is_too_short_is_refused(drive):
    assert drive("rank3", "register:cstProbe set", [np.zeros(2, np.float32)]).status("set") == [-5]


def test_the_descriptor_of_a_cpu_tensor_is_not_its_own(drive):
    assert drive("rank3")("compute")[0]["fd_maps_output"] == 0
