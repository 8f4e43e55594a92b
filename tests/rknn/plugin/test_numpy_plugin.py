import os
import shutil
import sysconfig
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import board, standin
from rknn_sobel.rknn.plugin import build_plugin, numpy_plugin
from rknn_sobel.spec import numpy2
from tests.rknn.plugin.common import SOBEL
from tests.rknn.specs import pixels, rank

X = pixels(1, 6, 7, 3)


def in_c_host(op, x=X, attrs=None, plugin=None, **environment):
    model = rs.one_node_model(op, [x.shape], attrs, offset=32)
    return board.run_host(model, [plugin or build_plugin(op, "numpy")], [x], environment=environment).outputs[
        0
    ]


def in_this_process(op, x=X, attrs=None, plugin=None):
    with rs.Session(rs.one_node_model(op, [x.shape], attrs)) as session:
        rs.register(session, plugin or build_plugin(op, "numpy"))
        return session.run(x)[0]


@pytest.mark.parametrize("run", [in_c_host, in_this_process])
def test_an_untraceable_spec_gets_its_attributes_and_a_planar_input(run):
    attrs = {"pick": "high", "shift": -7, "gain": 0.7, "weights": (3, 4)}
    np.testing.assert_array_equal(run(rank, X.transpose(0, 3, 1, 2), attrs), rank(X, **attrs))


def test_attributes_given_at_build_time_serve_a_node_that_lacks_them():
    x, y = standin.Tensor("x", X.shape), standin.Tensor("y", (6, 7))
    with rs.Session(
        standin.build_model([x], [y], [standin.Node("cstRank", "n", [x], [y], {"shift": 1})])
    ) as session:
        rs.register(session, build_plugin(rank, "numpy", attrs={"pick": "high", "shift": 50}))
        np.testing.assert_array_equal(session.run(X)[0], rank(X, pick="high", shift=1)[0, 0])


def test_a_spec_that_raises_fails_the_run_and_shows_its_line(capfd):
    with pytest.raises(rs.RunError, match="returned -1"):
        in_this_process(rank, attrs={"pick": "raise"})
    log = capfd.readouterr().err
    assert 'raise ZeroDivisionError("asked to")' in log
    assert log.splitlines()[-1].startswith("cstRank: compute failed: specs.py:")


def test_two_plugins_run_from_the_threads_of_a_python_host():
    jobs = [(op, build_plugin(op, "numpy")) for op in (SOBEL, rank)] * 8
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda job: in_this_process(job[0], plugin=job[1]), jobs)
        for (op, _), result in zip(jobs, results, strict=True):
            np.testing.assert_array_equal(result, op(X))


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """An environment with no packages, made of copies, in a folder that is not ASCII."""
    folder = tmp_path_factory.mktemp("venv") / "entorno-ñ"
    venv.create(folder, symlinks=False)
    return folder / "bin" / "python3"


class TestFindingPython:
    def test_a_cross_built_plugin_takes_the_first_python3_on_the_path(self, monkeypatch, bare):
        monkeypatch.setattr(numpy_plugin, "_python_for", lambda arch: "")
        packages = os.pathsep.join({sysconfig.get_path("purelib"), str(Path(np.__file__).parents[1])})
        np.testing.assert_array_equal(
            in_c_host(rank, PATH=f"/nowhere:{bare.parent}", PYTHONPATH=packages), rank(X)
        )

    def test_a_python_with_no_cffi_is_refused(self, bare):
        with pytest.raises(rs.RunError, match=f"cannot import cffi. Run: {bare} -m pip install"):
            in_c_host(rank, RKNN_SOBEL_PYTHON=str(bare))

    def test_a_python_with_no_numpy_is_refused(self, bare, tmp_path):
        import _cffi_backend

        shutil.copy(_cffi_backend.__file__, tmp_path)
        with pytest.raises(rs.RunError, match=r"No module named 'numpy'.*pip install"):
            in_c_host(rank, RKNN_SOBEL_PYTHON=str(bare), PYTHONPATH=str(tmp_path))

    def test_an_environment_that_is_gone_is_named(self, monkeypatch):
        monkeypatch.setattr(numpy_plugin, "_python_for", lambda arch: "/gone/bin/python")
        with pytest.raises(rs.RunError, match=r"no Python at /gone/bin/python. Set RKNN_SOBEL_PYTHON"):
            in_c_host(rank)

    @pytest.mark.parametrize(("minor", "cause"), [(9, "is Python 3.9"), (12, "no shared libpython3.12")])
    def test_a_python_that_cannot_be_embedded_is_refused(self, tmp_path, minor, cause):
        (tmp_path / f"python3.{minor}").touch()
        with pytest.raises(rs.RunError, match=cause):
            in_c_host(rank, RKNN_SOBEL_PYTHON=str(tmp_path / f"python3.{minor}"))

    def test_a_python_that_cannot_start_does_not_end_the_host(self, tmp_path):
        version = sysconfig.get_python_version()
        library = Path(sysconfig.get_config_var("LIBDIR"), f"libpython{version}.so.1.0")
        (tmp_path / "lib" / f"python{version}").mkdir(parents=True)
        (tmp_path / "lib" / f"python{version}" / "os.py").touch()
        (tmp_path / "lib" / library.name).symlink_to(library)
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "python3").touch(0o755)
        with pytest.raises(board.BoardError, match="cannot start") as caught:
            in_c_host(rank, RKNN_SOBEL_PYTHON=str(tmp_path / "bin" / "python3"))
        assert not caught.value.crashed


@pytest.mark.skipif(numpy2.IS_NUMPY_1, reason="vectors are made under NumPy 2")
def test_under_numpy_1_a_spec_must_first_reproduce_its_vectors(monkeypatch, capfd):
    def spec(sensitive):
        @rs.op("Versioned", inputs={"x": "float32[W]"}, outputs={"y": "float32[W]"})
        def versioned(x):
            return x + np.float32(sensitive and np.__version__.startswith("1."))

        return versioned

    x, robust, fragile = np.float32([1, 2]), spec(False), spec(True)
    plugins = [build_plugin(op, "numpy") for op in (robust, fragile)]
    # The plugins' own copies of our modules are first imported under this version.
    monkeypatch.setattr(np, "__version__", "1.26.4")
    assert in_this_process(robust, x, plugin=plugins[0]).tolist() == [1, 2]
    with pytest.raises(rs.RunError):
        in_this_process(fragile, x, plugin=plugins[1])
    assert "other values under NumPy 1.26.4" in capfd.readouterr().err
