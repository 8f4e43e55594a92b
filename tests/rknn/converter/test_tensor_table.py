"""Converter 2.5.0 damages these models: the first does not load, and the second gives wrong values."""

import itertools
import struct

import numpy as np
import pytest

from rknn_sobel.model import open_model, preparation
from rknn_sobel.rknn import board
from rknn_sobel.rknn.converter import tensor_table
from rknn_sobel.rknn.converter.job import new_job
from tests.model.models import model
from tests.rknn.converter.test_real_runtime import runtime  # noqa: F401

DAMAGED = {
    "Mul": (model("(int32[2,3,4] a, int32[2,3,4] b) => (int32[2,3,4] y) { y = Mul(a, b) }"), np.multiply),
    "Concat": (
        model("(int64[2,3,8] x, int64[2,3,8] z) => (int64[2,6,8] y) { y = Concat<axis=1>(x, z) }"),
        lambda x, z: np.concatenate([x, z], 1),
    ),
}


def convert(proto, toolkit, path):
    with new_job(preparation.prepare(open_model(proto), ()), "rk3588") as job:
        job.run(toolkit)
        path.write_bytes(job.rknn_file.read_bytes())
    return path


@pytest.mark.parametrize("name", DAMAGED)
def test_a_job_repairs_the_one_damaged_tensor(toolkit, tmp_path, monkeypatch, name):
    repaired = convert(DAMAGED[name][0], toolkit, tmp_path / "repaired.rknn")
    monkeypatch.setattr(tensor_table, "FAULTY_VERSION", "none")
    plain = convert(DAMAGED[name][0], toolkit, tmp_path / "plain.rknn")
    assert (tensor_table.repair(repaired), tensor_table.repair(plain)) == (0, 1)
    assert board.inspect_model(repaired).platform == "rk3588"


@pytest.mark.parametrize("name", DAMAGED)
def test_the_repaired_model_is_right_in_the_runtime(runtime, toolkit, tmp_path, name):  # noqa: F811
    proto, function = DAMAGED[name]
    a = np.arange(24 if name == "Mul" else 48).reshape(2, 3, -1)
    result = board.run_model(convert(proto, toolkit, tmp_path / "m.rknn"), runtime.path, [], [a, a + 100])
    assert np.array_equal(result.outputs[0], function(a, a + 100))


def test_a_tensor_gets_its_own_vtable_back_from_each_of_another_form(toolkit, tmp_path):
    proto = model(
        "(float[1,4,8,8] x, int64[5] i) => (float[] y, int64[] j) { y = Exp(x) j = Add(i, i) }",
    )
    sound = bytearray(convert(proto, toolkit, path := tmp_path / "m.rknn").read_bytes())
    forms = {table: tensor_table._vtable(sound, table) for table in tensor_table._tensors(sound)}
    tried = 0
    for (earlier, wrong), (table, right) in itertools.combinations(forms.items(), 2):
        if wrong != right and tensor_table._later_fields(wrong) == tensor_table._later_fields(right):
            data = sound.copy()
            struct.pack_into("<i", data, table, table - earlier + struct.unpack_from("<i", data, earlier)[0])
            path.write_bytes(data)
            assert tensor_table.repair(path) == 1
            assert tensor_table._vtable(bytearray(path.read_bytes()), table) == right
            tried += 1
    assert tried > 2


@pytest.mark.parametrize("data", [b"", b"CYPTRKNN" + bytes(99), b"RKNN" + bytes(60) + b"\xff\0\0\0RKNN"])
def test_a_file_of_another_form_is_left_alone(tmp_path, data):
    (path := tmp_path / "m.rknn").write_bytes(data)
    assert tensor_table.repair(path) == 0 and path.read_bytes() == data
