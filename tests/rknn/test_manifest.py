import json

import numpy as np
import pytest

from rknn_sobel.errors import InputError
from rknn_sobel.rknn import manifest
from rknn_sobel.rknn.manifest import Expected, Manifest, Plugin, Sample, Tensor

PICTURE = Tensor("图", "float32", ((1, 3, 2, 4),), "input0", ((1, 3, 2, 4),), "float32", "NHWC", True)


@pytest.fixture
def written(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/librkcst_a.so").write_bytes(b"plugin")
    (tmp_path / "model.rknn").write_bytes(b"RKNN")
    return manifest.write(
        tmp_path,
        Manifest(
            "rk3588",
            "aarch64",
            (PICTURE,),
            (Tensor("y", "int64", ((),), "y", ((1,),)),),
            (Plugin("plugins/librkcst_a.so", "cstA", "cpu"),),
            Sample(("sample/input0.bin",), (Expected("sample/output0.bin", "sorted", 0.99, 1.0),)),
        ),
    )


def test_it_is_read_as_it_was_written(tmp_path, written):
    assert manifest.read(tmp_path) == written
    assert sorted(written.files) == written.board_files
    manifest.check_files(tmp_path, written, written.files)


def test_a_planar_input_is_passed_channels_last():
    array = np.arange(24).reshape(1, 3, 2, 4)
    buffer = PICTURE.to_buffer(array)
    assert buffer.dtype == np.float32
    assert buffer.ravel()[:3].tolist() == [0, 8, 16]
    assert np.array_equal(PICTURE.from_buffer(buffer), array)


def test_a_missing_or_altered_file_is_named(tmp_path, written):
    (tmp_path / "model.rknn").write_bytes(b"RKNX")
    with pytest.raises(InputError, match=r"model\.rknn: is not the file"):
        manifest.check_files(tmp_path, written, ["model.rknn"])
    (tmp_path / "plugins/librkcst_a.so").unlink()
    with pytest.raises(InputError, match=r"librkcst_a\.so: cannot be read"):
        manifest.check_files(tmp_path, written, ["plugins/librkcst_a.so"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields | {"format": 2}, "has format 2"),
        (lambda fields: [], "is damaged"),
        (lambda fields: fields | {"inputs": [{"name": "x"}]}, "inputs .* is missing or wrong"),
        (lambda fields: fields | {"arch": 7}, "arch is missing or wrong"),
        (lambda fields: fields | {"files": {"../other": "0"}}, "outside the bundle"),
    ],
)
def test_a_bad_manifest_gets_one_line(tmp_path, written, change, message):
    (tmp_path / "manifest.json").write_text(json.dumps(change(written.to_json())))
    with pytest.raises(InputError, match=message):
        manifest.read(tmp_path)


def test_a_huge_manifest_is_refused_unread(tmp_path):
    with (tmp_path / "manifest.json").open("wb") as file:
        file.truncate(manifest.MOST_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        manifest.read(tmp_path)
