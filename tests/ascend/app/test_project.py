"""The app's other files fit together. DevEco itself is not run."""

import io
import json
import posixpath
import re

import pytest
from PIL import Image

import rknn_sobel as rs
from rknn_sobel.ascend.app import app_files

MAIN = "entry/src/main"


@pytest.fixture(scope="module")
def files():
    return app_files(rs.load_op("SobelCustom"), "kirin9030", shapes=[(1, 763, 1024, 3)])


def test_each_file_and_resource_that_the_settings_name_is_there(files):
    settings = {name: data.decode() for name, data in files.items() if name.endswith((".json", ".json5"))}
    resources = {
        f"{path.split('/')[-2]}:{posixpath.basename(path).split('.')[0]}" for path in files if "/" in path
    }
    for name, text in settings.items():
        parsed = json.loads(text)
        resources |= {
            f"{kind}:{item['name']}" for kind in ("string", "color") for item in parsed.get(kind, [])
        }
        for relative in re.findall(r'"(?:file:)?(\./[^"]+)"', text):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))
            assert any(file == path or file.startswith(f"{path}/") for file in files), (name, relative)
    named = set(re.findall(r'"\$(\w+:\w+)"', "".join(settings.values())))
    assert named
    assert named <= resources


def test_the_page_calls_what_the_native_module_declares_and_exports(files):
    page = files[f"{MAIN}/ets/pages/Index.ets"].decode()
    declared = re.findall(r"export const (\w+)", files[f"{MAIN}/cpp/types/libentry/Index.d.ts"].decode())
    exported = re.findall(r'function\("(\w+)"', files[f"{MAIN}/cpp/napi_init.cpp"].decode())
    assert set(re.findall(r"\bentry\.(\w+)\(", page)) == set(declared) == set(exported)
    assert re.findall(r"Button\('([^']+)'\)", page) == ["CPU", "NPU", "Next image"]
    assert "'SobelCustom.omc'" in page


def test_it_has_pictures_and_says_what_model_it_needs(files):
    pictures = [Image.open(io.BytesIO(data)) for name, data in files.items() if "/rawfile/pictures/" in name]
    assert [picture.size for picture in pictures] == [(640, 480)] * 2
    assert "| `y` | uint8 | 1x1x761x1022 |" in files["README.md"].decode()


def test_only_a_kirin_runs_the_app():
    with pytest.raises(rs.Error, match=r"ascend910b does not run HarmonyOS apps.*kirinx90 or kirin9030"):
        app_files(rs.load_op("Sobel8"), "ascend910b")
