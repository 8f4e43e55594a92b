"""The manual's tables, commands and links. tests/test_tutorial.py runs the tutorial's commands."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from rknn_sobel.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "update_commands.py"))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", text_of(page))


def links_in(page):
    """Each link's file and anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose_of(page))):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text))


def test_the_tables_of_flags_are_current():
    assert text_of(SCRIPT["PAGE"]) == SCRIPT["page"](), "Run: python scripts/update_commands.py"


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_has_each_flag_and_no_other(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "999")  # or argparse breaks a flag at its hyphen
    with pytest.raises(SystemExit):
        main([command, "--help"])
    real = flags_in(" ".join(re.findall(r"(?m)^  (-.*?)(?:  |$)", capsys.readouterr().out)))
    section = text_of(SCRIPT["PAGE"]).partition(f"\n## {command}\n")[2].partition("\n## ")[0]
    assert flags_in(" ".join(re.findall(r"(?m)^\| `(.*?)`", section))) == real - {"--help"}


def test_every_command_that_is_shown_is_valid():
    lines = [line for page in PAGES for line in re.findall(r"(?m)^(?:\$ )?rknn-sobel (.*)", text_of(page))]
    assert len(lines) > 20
    for line in lines:
        command, *arguments = shlex.split(line, comments=True)
        assert not SCRIPT["parser_of"](command).parse_known_args(arguments)[1], line


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in links_in(page):
        assert path.exists(), path
        assert not anchor or anchor in anchors_in(path), f"{path.name}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {path for path, _ in links_in(PAGES[0])}


def test_every_page_that_the_source_names_exists():
    folders = ("benchmarks", "cl", "csrc", "examples", "rknn_sobel", "scripts", "tests")
    sources = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix != ".pyc"]
    named = {
        (source.relative_to(ROOT).as_posix(), page.decode())
        for source in filter(Path.is_file, sources)
        for page in re.findall(rb"docs/[a-z-]+\.md", source.read_bytes())
    }
    assert named and not [each for each in named if not (ROOT / each[1]).is_file()]
