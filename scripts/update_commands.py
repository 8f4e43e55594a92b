"""Rewrite the tables of flags in docs/commands.md from the parsers. Run it after changing a command."""

from __future__ import annotations

import argparse
import importlib
import re
from pathlib import Path

from rknn_sobel.cli.main import COMMANDS
from rknn_sobel.support import files

PAGE = Path(__file__).resolve().parent.parent / "docs" / "commands.md"
MARK = "<!-- The rest is written by scripts/update_commands.py. -->\n"


def parser_of(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"rknn-sobel {command}", add_help=False)
    importlib.import_module(f"rknn_sobel.cli.{command}").add_arguments(parser)
    return parser


def row(action: argparse.Action) -> str:
    """Not argparse's own form of a flag, which differs between versions of Python."""
    value = action.metavar or ("|".join(action.choices) if action.choices else action.dest.upper())
    values = "" if action.nargs == 0 else f"{value} ..." if action.nargs in ("+", "*") else value
    typed = f"{', '.join(action.option_strings)} {values}".strip()
    meaning = re.sub(r"[*<$]", r"\\\g<0>", (action.help or "") % vars(action))
    required = " (required)" if action.required and action.nargs != "*" else ""
    return "| {} | {} |".format(
        *(cell.strip().replace("|", r"\|") for cell in (f"`{typed}`", meaning + required))
    )


def page() -> str:
    lines = [PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK]
    for command, summary in COMMANDS.items():
        lines += [
            f"## {command}\n",
            f"{summary[0].upper()}{summary[1:]}.\n",
            "| Argument | Meaning |\n|---|---|",
        ]
        lines += [*(row(each) for each in parser_of(command)._actions if each.help != argparse.SUPPRESS), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    files.write_bytes(PAGE, page().encode())
