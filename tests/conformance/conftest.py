import numpy as np
import pytest

from rknn_sobel.verify import runners


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


@pytest.fixture
def fake(monkeypatch):
    """Puts a function in the place of every backend."""

    def install(function):
        class Fake(runners.Runner):
            def __call__(self, arrays):
                self.title = self.place = "fake"
                with np.errstate(all="ignore"):
                    return [function(*arrays)]

        monkeypatch.setattr(runners, "runner_for", lambda op, attrs, *_: Fake(op, attrs))

    return install
