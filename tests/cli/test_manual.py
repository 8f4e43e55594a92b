import re
from pathlib import Path

import pytest

from rknn_sobel.cli.main import COMMANDS, main

MANUAL = Path(__file__).parents[2] / "docs/commands.md"
SECTIONS = dict(section.split("\n", 1) for section in MANUAL.read_text().split("\n## ")[1:])


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_has_each_flag_and_no_other(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "999")  # or argparse breaks a flag at its hyphen
    with pytest.raises(SystemExit):
        main([command, "--help"])
    real = flags_in(" ".join(re.findall(r"(?m)^  (-.*?)(?:  |$)", capsys.readouterr().out)))
    told = flags_in(re.sub(r"`(?!rknn-sobel)\w+ --[\w-]+`", "", SECTIONS[command]))  # another command's
    assert told <= real <= told | flags_in(SECTIONS["What they share"]) | {"--help"}
