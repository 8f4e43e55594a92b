from dataclasses import dataclass

import pytest
from PIL import Image

from rknn_sobel.cli.main import main
from tests.cli.run.common import PICTURE, SPECS


@dataclass
class Ran:
    status: int
    out: str
    errors: list[str]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs the command in a folder that holds in.png and ops.py. It sees what native code prints, too."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PICTURE).save("in.png")
    (tmp_path / "ops.py").write_text(SPECS)

    def command(*words):
        capfd.readouterr()
        try:
            status = main(["run", *map(str, words)])
        except SystemExit as stop:
            status = stop.code
        printed = capfd.readouterr()
        return Ran(status, printed.out, printed.err.splitlines())

    return command
