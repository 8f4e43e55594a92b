import pytest

import rknn_sobel as rs
from rknn_sobel.deploy.running import InSimulator
from rknn_sobel.model import support
from rknn_sobel.rknn.runtime import locate


@pytest.fixture
def runtime():
    """None. The tests of the real runtime replace it."""


@pytest.fixture
def deploy(toolkit, runtime, tmp_path, monkeypatch):
    """``rs.deploy`` into the folder out."""
    monkeypatch.delenv(locate.RUNTIME_VARIABLE, raising=False)
    return lambda model, **flags: rs.deploy(model, tmp_path / "out", toolkit=toolkit, runtime=runtime, **flags)


@pytest.fixture
def simulate(toolkit):
    def simulate(bundle, *arrays):
        with InSimulator(bundle, toolkit=toolkit) as loaded:
            return loaded.run(*arrays)

    return simulate


@pytest.fixture
def unknown_faults(monkeypatch):
    """The plan knows of no fault, as with an operator that nobody has tried yet."""
    monkeypatch.setattr(support, "fault", lambda node: None)
