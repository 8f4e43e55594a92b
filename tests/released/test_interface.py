"""Programs and scripts written against the release keep working. Compatible additions are welcome."""

import json
from pathlib import Path

import pytest

from rknn_sobel.cli.main import COMMANDS
from tests.released import interface

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())


def breaks(released, now):
    """The parameters that keep some call that was valid from meaning what it did."""
    by_name = {parameter[0]: parameter for parameter in now}
    broken = []
    for at, (name, kind, *default) in enumerate(released):
        if kind.startswith("VAR_"):
            is_kept = any(parameter[1] == kind for parameter in now)
        else:
            _, new_kind, *new_default = new = by_name.get(name, [name, None])
            is_in_place = kind == "KEYWORD_ONLY" or now[at : at + 1] == [new]
            is_kept = (
                is_in_place and new_kind in (kind, "POSITIONAL_OR_KEYWORD") and default in ([], new_default)
            )
        broken += [] if is_kept else [name]
    known = {parameter[0] for parameter in released}
    required = [name for name, kind, *default in now if not default and not kind.startswith("VAR_")]
    return broken + [name for name in required if name not in known]


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        (lambda a, b=1, *, c=2: 0, []),
        (lambda a=0, b=1, c=2, d=3, *, e=4: 0, []),
        (lambda a, b=2, *, c=2: 0, ["b"]),
        (lambda a, d=0, b=1, *, c=2: 0, ["b"]),
        (lambda a, *, b=1, c=2: 0, ["b"]),
        (lambda a, b=1: 0, ["c"]),
        (lambda a, b=1, *, c=2, d: 0, ["d"]),
    ],
)
def test_only_compatible_changes_are_allowed(now, broken):
    assert breaks(interface.parameters(lambda a, b=1, *, c=2: 0), interface.parameters(now)) == broken


@pytest.mark.parametrize("path", [key for key in RELEASED if ":" in key])
def test_a_name_is_there_with_its_parameters(path):
    now = interface.describe(path)
    assert RELEASED[path] is None or breaks(RELEASED[path], now) == []


@pytest.mark.parametrize("command", sorted({key.split()[0] for key in RELEASED if " " in key}))
def test_a_command_is_there_with_its_flags(command, monkeypatch):
    monkeypatch.delenv("RKNN_SOBEL_RUNTIME", raising=False)  # it is a flag's default
    assert command in COMMANDS
    flags = interface.flags(command)
    released = {key.split()[1]: facts for key, facts in RELEASED.items() if key.startswith(f"{command} ")}
    for flag, was in released.items():
        now = flags[flag]
        if (command, flag) == ("run", "--backend"):  # it repeats for a model's ops; the last still counts
            was = was | {"action": "AppendAction"}
        assert [now[key] for key in ("action", "nargs", "default")] == [
            was[key] for key in ("action", "nargs", "default")
        ], flag
        assert was["required"] or not now["required"], flag
        assert now["choices"] is None or set(was["choices"] or [None]) <= set(now["choices"]), flag
    assert [flag for flag, now in flags.items() if now["required"] and flag not in released] == []
