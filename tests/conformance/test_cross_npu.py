"""The cross-NPU suite: what ``rknn-sobel check`` does, with every backend required."""

import pytest

import rknn_sobel as rs
from rknn_sobel import api
from rknn_sobel.spec import loading
from tests.conformance import specs

OPS = [rs.load_op("SobelCustom"), rs.load_op("Sobel8"), *loading.ops_in(specs)]


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_every_backend_gives_what_the_spec_gives(op, tmp_path):
    report = rs.check(op, api.BACKENDS, folder=tmp_path)
    assert report.cases >= 50 and report.notes == []
    passed = {row.backend: row.cases for row in report.results}
    assert passed == dict.fromkeys(("spec", *api.BACKENDS), report.cases)
