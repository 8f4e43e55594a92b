"""What ``check`` found, as values, as a table and as JSON."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.oracle.compare import Difference
from rknn_sobel.oracle.judge import Case
from rknn_sobel.spec import Attrs, Op

_MOST_VALUES_SHOWN = 64


class Status(str, enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    REFUSED = "refused"  # the backend cannot compile this spec
    UNAVAILABLE = "unavailable"  # this machine lacks a tool or a device


@dataclass
class Failure:
    """A case with wrong results, or, if ``differences`` is empty, one that ended in ``error``."""

    case: Case
    differences: list[Difference]
    error: str = ""

    def __str__(self) -> str:
        return self.error or ". ".join(map(str, self.differences)) + "."


@dataclass
class Result:
    """One row of the table. ``required`` backends were asked for by name."""

    backend: str
    title: str
    required: bool
    status: Status = Status.PASSED
    ran_on: str = ""
    cases: int = 0  # that passed
    reason: str = ""
    hint: str | None = None
    failure: Failure | None = None
    files: list[Path] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        if self.status is Status.PASSED or (self.status is not Status.FAILED and not self.required):
            return 0
        return 2 if self.status is Status.REFUSED else 1


@dataclass
class Report:
    op: Op
    attrs: Attrs
    shapes: int
    cases: int
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # of what will differ on a board

    @property
    def exit_code(self) -> int:
        """1 if anything is wrong or a required tool is missing; else 2 if a required backend refuses."""
        return min((result.exit_code for result in self.results if result.exit_code), default=0)

    def __str__(self) -> str:
        attrs = "".join(f", {name}={_shown(value)}" for name, value in self.attrs.items())
        rule = (
            f"atol={self.op.atol:g}, rtol={self.op.rtol:g}" if self.op.atol or self.op.rtol else "same bytes"
        )
        shapes = f"{self.shapes} shape{'s' * (self.shapes > 1)}"
        parts = [f"{self.op.name}{attrs}: {self.cases} cases on {shapes}, {rule}", self._table()]
        parts += [text for result in self.results if (text := _details(result))]
        parts += [f"Note: {note}" for note in self.notes]
        parts += [f"Warning: {warning}" for warning in self.warnings]
        return "\n\n".join(parts)

    def _table(self) -> str:
        rows = [("What", "Result", "Cases", "Ran on")]
        for result in self.results:
            status = "FAILED" if result.status is Status.FAILED else result.status.value
            rows.append((result.title, status, f"{result.cases}/{self.cases}", result.ran_on or "-"))
        return text_table(rows)

    def as_json(self) -> dict[str, Any]:
        return {
            "op": self.op.name,
            "attrs": {name: json_value(value) for name, value in self.attrs.items()},
            "atol": self.op.atol,
            "rtol": self.op.rtol,
            "passed": self.exit_code == 0,
            "shapes": self.shapes,
            "cases": self.cases,
            "backends": [_result_json(result) for result in self.results],
            "notes": self.notes,
            "warnings": self.warnings,
        }


def text_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def json_value(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, tuple):
        return [json_value(item) for item in value]
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def _shown(value: Any) -> str:
    """A float attribute is a float32, whose 0.1 is 0.10000000149011612 as a double."""
    if isinstance(value, tuple):
        return f"({', '.join(map(_shown, value))})"
    return str(np.float32(value)) if isinstance(value, float) else repr(value)


def _details(result: Result) -> str:
    if result.failure is None:
        return f"{result.title}: {result.reason}" if result.reason else ""
    case = result.failure.case
    lines = [f"{result.title}: the smallest failing case is {case}.", f"  {result.failure}"]
    for tensor, array in zip(case.judge.op.inputs, case.arrays, strict=False):
        if array.size <= _MOST_VALUES_SHOWN:
            lines.append(f"  {tensor.name} = {array.tolist()}")
    if result.hint:
        lines.append(f"  Hint: {result.hint}")
    if result.files:
        lines.append(f"  Files in {result.files[0].parent}: {', '.join(file.name for file in result.files)}")
    return "\n".join(lines)


def _result_json(result: Result) -> dict[str, Any]:
    failure = result.failure and {
        "shapes": result.failure.case.shapes,
        "kind": result.failure.case.kind,
        "outputs": [
            {"name": d.output, "wrong": d.count, "of": d.expected.size, "first": d.first}
            for d in result.failure.differences
        ],
        "files": [str(file) for file in result.files],
    }
    return {
        "backend": result.backend,
        "title": result.title,
        "status": result.status.value,
        "required": result.required,
        "ran_on": result.ran_on or None,
        "cases_passed": result.cases,
        "reason": result.reason or None,
        "hint": result.hint,
        "failure": failure,
    }
