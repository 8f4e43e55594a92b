"""The app's native module, under ASan and UBSan, against our stubs of Node-API, NNCore and HiAI."""

import re

import cv2
import numpy as np
import pytest

import rknn_sobel as rs
from tests import tier1
from tests.ascend.app.phone import STUB, Sdk, model

SOBEL = rs.load_op("SobelCustom")
RGBA = np.random.default_rng(0).integers(90, 150, (30, 40, 4), np.uint8)
X = np.ascontiguousarray(RGBA[None, ..., :3])
Y = SOBEL(X)
MODEL = model([X], [Y])


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    return Sdk(tmp_path_factory.mktemp("sdk"))


@pytest.fixture(scope="module")
def sobel_library(sdk):
    return sdk.build(SOBEL, [X.shape])


@pytest.fixture
def page(sdk, sobel_library, tmp_path):
    with sdk.start(sobel_library, tmp_path) as page:
        page.npu_will_give(Y)
        yield page
        assert page.call("unloadModel").handles == 0


def opaque(rgb):
    return np.dstack([np.broadcast_to(rgb, (*rgb.shape[:2], 3)), np.full(rgb.shape[:2], 255)])


def test_the_cpu_button_shows_the_specs_result_without_a_model(page):
    result = page.show("runCpu", RGBA)
    np.testing.assert_array_equal(result.rgba, opaque(Y[0, 0, ..., None]))
    assert result.milliseconds > 0
    assert not [call for call in result.calls if not call.startswith("napi_")]


def test_the_npu_button_passes_the_picture_and_shows_the_npus_result(page):
    assert page.call("loadModel", MODEL).error == ""
    assert page.show("runNpu", RGBA).differences == 0
    assert page.npu_got(0) == X.tobytes()
    wrong = Y.copy()
    wrong[0, 0, -1, -3:] ^= 1
    page.npu_will_give(wrong)
    result = page.show("runNpu", RGBA)
    np.testing.assert_array_equal(result.rgba, opaque(wrong[0, 0, ..., None]))
    assert (result.differences, result.milliseconds > 0) == (3, True)


def test_a_picture_is_stretched_to_the_models_size(page):
    page.call("loadModel", MODEL)
    page.show("runNpu", RGBA.repeat(3, axis=0)[:, ::2])
    assert page.npu_got(0) == X[:, :, ::2].repeat(2, axis=2).tobytes()


def test_whichever_call_fails_it_is_reported_and_nothing_is_kept(page):
    def session(step=None, failing=0):
        commands = [("loadModel", MODEL), ("runNpu", RGBA.tobytes(), 40, 30), ("unloadModel",)]
        return [page.call(*command, failing=failing * (at == step)) for at, command in enumerate(commands)]

    good, reported = session(), set()
    for step, expected in enumerate(good):
        for number, call in enumerate(expected.calls, 1):
            answers = session(step, number)
            if call in answers[step].error + answers[step].logged:
                reported.add(call)
            else:
                assert call in ("OH_NNCompilation_Destroy", "OH_NNExecutor_Destroy"), "only these are void"
            assert answers[-1].handles == 0
            assert answers[0].handles == (0 if answers[0].error else good[0].handles)
    declared = "".join(path.read_text() for path in STUB.glob("[hn][ie]*/*.h"))
    assert reported >= set(re.findall(r"\b((?:OH_NN|HMS_)\w+)(?<!_Destroy)\(", declared))


def test_a_model_that_fails_only_the_compatibility_check_is_logged_and_runs(page):
    answer = page.call("loadModel", MODEL.replace(b"omc\n", b"omc?", 1))
    assert answer.error == "" and "CheckFromBuffer" in answer.logged
    assert page.show("runNpu", RGBA).differences == 0


def test_loading_again_replaces_the_model(page):
    assert [page.call("loadModel", MODEL).handles for _ in range(3)] == [3, 3, 3]


@pytest.mark.parametrize(
    ("omc", "words"),
    [
        (b"", "no model for this device"),
        (b"an ONNX file", "no model for this device"),
        (model([X, X], [Y]), "has 2 inputs, and the app needs 1"),
        (model([X], []), "has 0 outputs"),
        (model([X.swapaxes(1, 2)], [Y]), "x is 40x30x3 (3600 bytes), and the app needs 30x40x3"),
        (model([X], [Y.astype("f")]), "y is 28x38 (4256 bytes), and the app needs 28x38 (1064 bytes)"),
    ],
    ids=range(6),
)
def test_a_wrong_model_is_refused(page, omc, words):
    answer = page.call("loadModel", omc)
    assert (words in answer.error, answer.handles) == (True, 0), answer.error
    assert "No model is loaded" in page.show("runNpu", RGBA).error


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "takes 3 argument"),
        ((5, 1, 1), "napi_get_arraybuffer_info"),
        ((b"rgba", b"", 1), "napi_get_value_uint32"),
        ((b"rgb", 1, 1), "fewer than 4 bytes"),
        ((b"", 0, 7), "is empty"),
        ((b"rgba", 2**31, 2**31), "fewer than 4 bytes"),
    ],
)
def test_a_wrong_picture_is_refused(page, arguments, words):
    assert words in page.call("runCpu", *arguments).error


def test_a_device_without_an_npu_says_so(sdk, sobel_library, tmp_path):
    with sdk.start(sobel_library, tmp_path, NO_NPU="1") as page:
        answer = page.call("loadModel", MODEL)
    assert (answer.error, answer.handles) == ("This device has no Kirin NPU (HIAI_F).", 0)


def test_an_op_of_several_planar_and_gray_tensors_with_a_tolerance(sdk, tmp_path):
    op = tier1.from_source(
        "@rs.op('Mix', inputs={'a': 'float16[N,3,H,W]', 'b': 'int8[H,W]'},\n"
        "       outputs={'y': 'float32[N,3,H,W]', 'm': 'bool[H,W]'}, atol=0.5)\n"
        "def mix(a, b, *, gain=1.0):\n"
        "    return a.astype(np.float32) * gain + b, b > 0\n"
    )
    a = X.transpose(0, 3, 1, 2).repeat(2, axis=0).astype(np.float16)
    b = (cv2.cvtColor(X[0], cv2.COLOR_RGB2GRAY)[:, ::-1] ^ 128).view(np.int8)
    y, m = op(a, b, gain=-4)
    with sdk.start(sdk.build(op, [a.shape, b.shape], {"gain": -4}), tmp_path) as page:
        first = y[0].transpose(1, 2, 0).astype(float)
        stretched = np.rint((first - first.min()) / np.ptp(first) * 255)
        np.testing.assert_array_equal(page.show("runCpu", RGBA).rgba, opaque(stretched))
        y += 0.5
        y[1, 2, 3, :2] = np.nan, np.inf
        m[0, 0] ^= True
        page.npu_will_give(y, m)
        page.call("loadModel", model([a, b[None, None]], [y, m]))
        assert page.show("runNpu", RGBA).differences == 3
        assert (page.npu_got(0), page.npu_got(1)) == (a.tobytes(), b.tobytes())
