import shlex

import pytest

from rknn_sobel.cli.main import main
from rknn_sobel.rknn.runtime import locate


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a line in an empty folder, and checks its status. Gives stdout, or the one line of a failure."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(locate.RUNTIME_VARIABLE, raising=False)

    def command(line, status=0):
        try:
            got = main(shlex.split(line.removeprefix("rknn-sobel ")))
        except SystemExit as stop:
            got = stop.code
        out, errors = capsys.readouterr()
        assert got == status, errors
        assert not status or (errors.count("\n"), out) == (1, "")
        return errors if status else out

    return command


@pytest.fixture
def no_toolkit(tmp_path, monkeypatch):
    monkeypatch.delenv("RKNN_TOOLKIT_PYTHON", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
