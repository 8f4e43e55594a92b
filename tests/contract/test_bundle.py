"""A bundle in the programs that users have, on the stand-in or in Rockchip's runtime."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

import rknn_sobel as rs
from rknn_sobel.rknn import board, converter, manifest
from rknn_sobel.support import toolchain
from tests.contract.test_real_runtime import GUEST, onnx_model
from tests.rknn.bundle import common
from tests.rknn.bundle.common import APP, SHAPE, frames, make_bundle, mirror, raised, truth

X = frames(300)
Y = np.stack([truth(x) for x in X])


@pytest.fixture(scope="module")
def model(request, runtime, tmp_path_factory):
    if runtime.is_standin:
        return common.standin_model()
    nodes = [helper.make_node("Raise", ["x"], ["m"], "a"), helper.make_node("Mirror", ["m"], ["y"], "b")]
    path, toolkit = tmp_path_factory.mktemp("two") / "m.rknn", request.getfixturevalue("toolkit")
    return converter.convert(
        onnx_model(nodes, SHAPE, SHAPE), path, [raised, mirror], toolkit=toolkit
    ).path.read_bytes()


@pytest.fixture
def bundle(runtime, model, tmp_path):
    return make_bundle(tmp_path / "bundle", runtime.arch, model)


@pytest.fixture
def start(runtime, machine, bundle, tmp_path):
    """``start(words, **variables)``: a program that finds the runtime and the loader, as on a board."""
    (tmp_path / "librknnrt.so").symlink_to(runtime.path)

    def start(words, **variables):
        variables = (
            machine.inherited_environment() | {"LD_LIBRARY_PATH": f"{tmp_path}:{bundle}/lib"} | variables
        )
        command, environment = machine.launch(words, tmp_path, variables)
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        print(done.stdout, done.stderr)  # pytest shows it if the test fails
        return done

    return start


@pytest.fixture
def app(runtime, bundle, start, tmp_path):
    """``app(flags, ...)`` builds and runs app.c on all frames. It gives the results, or else stderr."""

    def app(flags, contexts=3, model=bundle / "model.rknn", gives_bundle=True, **variables):
        paths = ["-I", bundle / "include", "-L", bundle / "lib", "-L", tmp_path]
        toolchain.cc(
            ["-O1", "-s", APP, *paths, *flags.split(), "-ldl", "-lpthread", "-o", tmp_path / "app"],
            runtime.arch,
        )
        X.tofile(tmp_path / "x.bin")
        done = start(
            [tmp_path / "app", model, str(contexts), "1", "x.bin", "y.bin", *[bundle] * gives_bundle],
            **variables,
        )
        assert done.returncode in (0, 1)
        return (
            done.stderr if done.returncode else np.fromfile(tmp_path / "y.bin", np.float32).reshape(Y.shape)
        )

    return app


def preload(bundle):
    return {"LD_PRELOAD": f"{bundle}/lib/librs_bundle.so", "RKNN_SOBEL_BUNDLE": str(bundle)}


@pytest.mark.parametrize(
    "flags", ["-lrs_bundle -lrknnrt", "-lrknnrt -lrs_bundle", "-lrs_bundle -DOPENS_RUNTIME"]
)
def test_one_call_then_three_contexts_on_three_threads_give_each_frame_its_result(app, flags):
    np.testing.assert_array_equal(app(f"-DCALLS_LOADER {flags}"), Y)


@pytest.mark.parametrize("flags", ["-lrknnrt", "-DOPENS_RUNTIME"])
def test_an_unchanged_program_needs_only_the_preload(app, bundle, flags):
    assert "rknn_run returned -1" in app(flags, contexts=1, gives_bundle=False)
    np.testing.assert_array_equal(app(flags, gives_bundle=False, **preload(bundle)), Y)


def test_the_preload_and_the_call_go_together(app, bundle):
    np.testing.assert_array_equal(app("-DCALLS_LOADER -lrs_bundle -lrknnrt", **preload(bundle)), Y)


def test_the_preload_leaves_another_model_alone_and_the_call_refuses_it(app, bundle, model, tmp_path):
    other = tmp_path / "other.rknn"
    other.write_bytes(model.replace(b"cstMirror:b", b"cstMirror:c"))
    said = app("-lrknnrt", 1, other, gives_bundle=False, **preload(bundle))
    assert "rknn_run returned -1" in said
    assert "rs_bundle" not in said
    assert "made from another model" in app("-DCALLS_LOADER -lrs_bundle -lrknnrt", 1, other)


def test_registering_after_duplicating_is_an_error(app):
    assert "Call rs_register_bundle before rknn_dup_context" in app(
        "-DCALLS_LOADER -lrs_bundle -lrknnrt", LATE="1"
    )


def test_a_program_that_opens_both_libraries_gets_true_values_or_an_error(app):
    np.testing.assert_array_equal(app("-DOPENS_RUNTIME", contexts=1), Y)
    assert "rknn_dup_context shares custom nodes" in app("-DOPENS_RUNTIME")
    assert "rs_register_bundle returned -1" in app("-DOPENS_RUNTIME", LATE="1")


def test_selftest_passes_and_then_names_the_output_that_a_wrong_plugin_spoils(runtime, bundle, start):
    done = start([bundle / "selftest", "--json"])
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"], report["mock_npu"]) == (0, "pass", not runtime.is_standin)
    assert report["runtime"].startswith(runtime.version or "stand-in")
    assert report["driver"] == ("none" if runtime.is_standin else "0.9.8")
    assert [plugin["op_type"] for plugin in report["paths"][0]["plugins"]] == ["cstRaise", "cstMirror"]

    common.swap_in_a_wrong_plugin(bundle, runtime.arch)
    for is_listed in (False, True):
        done = start([bundle / "selftest"])
        verdict = done.stdout.splitlines()[-1]
        assert done.returncode == 1
        assert verdict.startswith("""Verdict: fail: output 'édges "1"' differs""")
        assert ("librkcst_raise.so: is not the file" in verdict) != is_listed
        common.rewrite(bundle)


@pytest.mark.usefixtures("real_runtime")
class TestOnlyInRockchipsRuntime:
    def test_selftest_claims_no_pass_behind_a_mock_npu(self, bundle, toolkit, start):
        weights = onnx.numpy_helper.from_array(np.ones((3, 3), np.float32), "w")
        nodes = [helper.make_node("MatMul", ["x", "w"], ["m"]), helper.make_node("Mirror", ["m"], ["y"])]
        source = onnx_model(nodes, SHAPE, SHAPE, [weights])
        converter.convert(source, bundle / "model.rknn", [mirror], force=True, toolkit=toolkit)
        (bundle / "plugins/librkcst_raise.so").unlink()
        common.rewrite(bundle, plugins=manifest.read(bundle).plugins[1:])
        done = start([bundle / "selftest"])
        assert done.returncode == 3
        assert "Verdict: inconclusive: the model ran, but the NPU is a mock" in done.stdout

    @pytest.mark.parametrize("how", ["preload", "register", "session"])
    def test_python_on_the_board(self, runtime, machine, bundle, tmp_path, how):
        package = "cffi" if how == "session" else "rknnlite"
        if machine.qemu and not any(machine.root.glob(f"usr/lib/python3/*/{package}")):
            pytest.skip(f"needs a root whose Python has {package}: set RKNN_SOBEL_SYSROOT")
        np.save(tmp_path / "x.npy", X)
        arguments = [GUEST / "bundle_app.py", how, bundle, tmp_path / "x.npy", tmp_path / "y.npy"]
        done = board.run_python(arguments, runtime.path, preload(bundle) if how == "preload" else {})
        assert done.returncode == 0, done.stderr
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), Y)

    def test_what_deploy_writes_passes_its_selftest_and_runs_at_both_sizes(
        self, runtime, machine, toolkit, start, tmp_path, monkeypatch
    ):
        nodes = [helper.make_node("Raise", ["x"], ["m"], "a"), helper.make_node("Mirror", ["m"], ["y"], "b")]
        source, shapes = onnx_model(nodes, ["h", "w", 3], ["h", "w", 3]), [SHAPE, (6, 8, 3)]
        options = {"op": [raised, mirror], "arch": runtime.arch, "input_shape": ["x=4x5x3", "x=6x8x3"]}
        monkeypatch.delenv("RKNN_SOBEL_RUNTIME")  # or deploy would find the fault below by itself
        folder = rs.deploy(source, tmp_path / "deployed", toolkit=toolkit, **options).path
        done = start([folder / "selftest"])
        if runtime.version == "1.6.0":
            assert "crashed in rknn_init (Segmentation fault). Runtime 1.6.0 may be too old" in done.stdout
            return
        assert done.returncode == 0
        if machine.python:
            np.savez(tmp_path / "x.npz", *(frames(n + 1, shapes[n % 3 % 2])[0] for n in range(12)))
            done = board.run_python(
                [GUEST / "sizes_app.py", folder, tmp_path / "x.npz", tmp_path / "y.npz"], runtime.path
            )
            assert done.returncode == 0, done.stderr
            for x, y in zip(*(np.load(tmp_path / name).values() for name in ("x.npz", "y.npz")), strict=True):
                np.testing.assert_array_equal(y, truth(x))
