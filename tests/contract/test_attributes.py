"""The forms in which a node's attributes reach a callback."""

import json

import numpy as np
import pytest

from tests.contract.models import ATTRS

FLOAT32, UINT8, INT64 = 0, 3, 8


@pytest.fixture
def read(drive):
    def read(name):
        (attr,) = drive("attrs", "register:cstProbe", attrs=name)("attr")
        return attr["dtype"], attr["n_elems"], bytes.fromhex(attr["bytes"])

    return read


@pytest.mark.parametrize("name", ["count", "counts"])
def test_integers_are_int64(read, name):
    values = np.array(ATTRS[name], np.int64)
    assert read(name) == (INT64, values.size, values.tobytes())


def test_an_integer_beyond_int32_is_fatal_to_rknn_init(drive, runtime):
    trace = drive("wide_integer", "")
    assert trace.status("open") == [-6] if runtime.is_standin else trace.crashed


@pytest.mark.parametrize("name", ["gain", "gains"])
def test_floats_are_float32(read, name):
    values = np.array(ATTRS[name], np.float32)
    assert read(name) == (FLOAT32, values.size, values.tobytes())


@pytest.mark.parametrize("name", ["mode", "modes", "quoted", "empty"])
def test_text_is_json_with_no_nul(read, name):
    text = json.dumps(ATTRS[name], ensure_ascii=False, separators=(",", ":")).encode()
    assert read(name) == (UINT8, len(text), text)


def test_name_is_the_type_and_the_nodes_name_with_no_quotes(read):
    assert read("name")[2] == b"cstProbe:probe0"


def test_a_missing_attribute_is_empty_and_logged(drive, runtime):
    trace = drive("attrs", "register:cstProbe", attrs="absent")
    (attr,) = trace("attr")
    assert (attr["dtype"], attr["n_elems"], attr["null"]) == (11 if runtime.version == "1.6.0" else 12, 0, 1)
    assert any(line.startswith("E ") and "absent" in line for line in trace.log.splitlines())
