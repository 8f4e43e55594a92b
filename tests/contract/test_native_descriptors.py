"""What compute_native is handed."""

import numpy as np
import pytest

from tests.contract.models import CONSTANTS, RANKS

FLOAT32, FLOAT16, INT64 = 0, 1, 8
NCHW, UNDEFINED = 0, 3


def form(tensor):
    assert tensor["n_elems"] == np.prod(tensor["dims"])
    assert tensor["w_stride"] == 0
    return tensor["fmt"], tensor["type"], tensor["dims"]


def elements(tensor, dtype):
    return np.frombuffer(bytes.fromhex(tensor["bytes"]), dtype)[: tensor["n_elems"]].tolist()


@pytest.mark.parametrize("rank", RANKS)
def test_a_tensor_that_no_npu_layer_touches_is_dense_float16(drive, rank):
    trace = drive(f"rank{rank}", native=1)
    dense = (NCHW if rank == 4 else UNDEFINED, FLOAT16, list(RANKS[rank]) or [1])
    for call in (*trace("init"), *trace("compute_native")):
        (x,), (y,) = call["inputs"], call["outputs"]
        assert form(x) == form(y) == dense
        assert min(x["size"], x["mem_size"]) >= 2 * x["n_elems"]
    assert sorted(elements(x, np.float16)) == list(range(x["n_elems"]))


def test_int64_tensors_stay_int64(drive):
    first, _ = drive("integers", native=1)("compute_native")
    assert [form(first[side][0]) for side in ("inputs", "outputs")] == [(UNDEFINED, INT64, [2, 3, 4])] * 2
    assert elements(first["inputs"][0], np.int64) == list(range(24))


def test_constants_are_dense_in_their_own_type(drive):
    (call,) = drive("constants", native=1)("compute_native")
    for tensor, data in zip(call["inputs"][1:], CONSTANTS.values(), strict=True):
        assert form(tensor) == (
            UNDEFINED,
            INT64 if data.dtype == np.int64 else FLOAT32,
            list(data.shape) or [1],
        )
        assert min(tensor["size"], tensor["mem_size"]) >= data.nbytes
        assert elements(tensor, data.dtype) == data.ravel().tolist()


def test_an_op_with_compute_native_needs_no_compute(drive):
    trace = drive("rank3", native=2)
    assert trace.status("register") == trace.status("run") == [0]
    assert len(trace("compute_native")) == 1
