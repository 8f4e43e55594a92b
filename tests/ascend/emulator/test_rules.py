"""Each rule is broken by a small kernel in sources/rules.cpp, and caught at its line."""

import functools
import re
from dataclasses import dataclass

import numpy as np
import pytest

from rknn_sobel.ascend.emulator import EmulatedProject, KernelError
from rknn_sobel.support.files import resource
from tests.ascend.emulator.projects import source, write_project


@dataclass
class Case:
    name: str
    soc: str
    key: int
    rule: str = ""
    words: str = ""
    line: int = 0


def read_cases():
    cases = []
    for number, line in enumerate(source("rules.cpp").splitlines(), 1):
        if start := re.match(r" +CASE\((\w+)(?:, (\w+))?\)", line):
            cases.append(Case(start[1], start[2] or "kirinx90", number))
        if fault := re.search(r"\S  // ([a-z-]+): (.*)", line):
            cases[-1].rule, cases[-1].words, cases[-1].line = fault[1], fault[2], number
    return cases


CASES = read_cases()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("rules"), source("rules.cpp"))
    project = functools.cache(lambda soc: EmulatedProject(folder, soc, patience=0.3))

    def run(case):
        blocks = 2 if "two_cores" in case.name else 1
        return project(case.soc).run([np.arange(1024).astype(np.uint8)], {"case": case.key, "blocks": blocks})

    return run


@pytest.mark.parametrize("case", [case for case in CASES if case.rule], ids=lambda case: case.name)
def test_a_broken_rule_is_caught_at_its_line(run, case):
    with pytest.raises(KernelError) as caught:
        run(case)
    error = caught.value
    line = 0 if case.rule == "unwritten" else case.line  # no line is to blame for what is missing
    assert (error.rule, error.file, error.line) == (case.rule, "op_kernel/probe.cpp", line), str(error)
    assert case.words in str(error)
    assert str(error).startswith(f"op_kernel/probe.cpp:{line or ''}")
    assert "\n" not in str(error)


@pytest.mark.parametrize("case", [case for case in CASES if not case.rule], ids=lambda case: case.name)
def test_a_kernel_that_keeps_the_rules_passes(run, case):
    assert run(case).stats.bytes_written >= 256


def test_the_docs_list_every_rule_that_the_core_has():
    core = "".join(path.read_text() for path in resource("csrc/ascend/core").glob("*.cpp"))
    rules = set(re.findall(r'Fail(?:AfterCall)?\(\s*"([a-z-]+)"', core)) - {"emulator", "memory"}
    page = (resource("csrc").parent / "docs/ascend.md").read_text()
    assert (
        set(re.findall(r"^\| `([a-z-]+)` \|", page.partition("## Rules")[2].partition("\n## ")[0], re.M))
        == rules
    )
    host_rules = {"refused", "host", "blocks", "tiling"}  # in test_project.py
    assert {case.rule for case in CASES if case.rule} == rules - host_rules
