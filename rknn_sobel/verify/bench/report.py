"""What ``bench`` measured, as a table and as JSON."""

from __future__ import annotations

import contextlib
import platform
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rknn_sobel.spec import Attrs, Op, Shape, format_shape
from rknn_sobel.verify.bench.timing import Entry
from rknn_sobel.verify.report import json_value, text_table


@dataclass
class Report:
    op: Op
    attrs: Attrs
    shapes: list[Shape]
    threads: int
    entries: list[Entry]

    @property
    def exit_code(self) -> int:
        return int(any(entry.failed for entry in self.entries))

    def rival(self, entry: Entry) -> Entry | None:
        """The fastest peer that works as the entry does; or else the fastest on the CPU; or else the spec."""
        if entry.kind in ("spec", "peer") or not entry.times:
            return None
        timed = [other for other in self.entries if other.times]
        alike = entry.backend if entry.kind == "kernel" else "plugin"
        for against in (alike, "cpu"):
            if peers := [other for other in timed if (other.kind, other.backend) == ("peer", against)]:
                return min(peers, key=lambda peer: peer.seconds)
        return next(other for other in timed if other.kind == "spec")

    def __str__(self) -> str:
        attrs = "".join(f", {k}={v!r}" for k, v in self.attrs.items() if v != self.op.attrs[k].default)
        shapes = ", ".join(map(format_shape, self.shapes))
        rows = [("What", "Time", "With the runtime", "Speed"), *map(self._row, self.entries)]
        notes = [f"{e.title}: {e.remark}" for e in self.entries if e.remark]
        notes += [
            f"opencl ran on {entry.ran_on}, which chooses its own threads."
            for entry in self.entries
            if (entry.kind, entry.backend) == ("kernel", "opencl") and entry.times
        ]
        notes.append("Times are medians. A plugin's is that of compute, on float32, in the stand-in runtime.")
        heading = f"{self.op.name}{attrs} on {shapes}: {self.threads} thread(s) of {processor()}"
        return "\n\n".join([heading, text_table(rows), "\n".join(notes)])

    def _row(self, entry: Entry) -> tuple[str, ...]:
        if not entry.times:
            return entry.title, entry.status, "", ""
        whole = milliseconds(entry.whole_seconds) if entry.kind == "plugin" else ""
        rival = self.rival(entry)
        speed = f"{times(rival.seconds / entry.seconds)} {rival.title}" if rival else ""
        return entry.title, milliseconds(entry.seconds), whole, speed

    def as_json(self) -> dict[str, Any]:
        return {
            "op": self.op.name,
            "attrs": {name: json_value(value) for name, value in self.attrs.items()},
            "shapes": self.shapes,
            "threads": self.threads,
            "processor": processor(),
            "results": [self._entry_json(entry) for entry in self.entries],
        }

    def _entry_json(self, entry: Entry) -> dict[str, Any]:
        rival, timed = self.rival(entry), bool(entry.times)
        return {
            "title": entry.title,
            "kind": entry.kind,
            "against" if entry.kind == "peer" else "backend": entry.backend,
            "status": entry.status,
            "median_ms": 1e3 * entry.seconds if timed else None,
            "best_ms": 1e3 * min(entry.times) if timed else None,
            "with_runtime_ms": 1e3 * entry.whole_seconds if timed and entry.kind == "plugin" else None,
            "calls": len(entry.times),
            "counts": entry.counts or None,
            "rival": rival.title if rival else None,
            "speedup": rival.seconds / entry.seconds if rival else None,
            "ran_on": entry.ran_on or None,
            "remark": entry.remark or None,
        }


def milliseconds(seconds: float) -> str:
    return f"{_three_digits(1e3 * seconds)} ms"


def times(ratio: float) -> str:
    return f"{_three_digits(ratio)}×"


def _three_digits(number: float) -> str:
    return f"{number:.0f}" if number >= 99.95 else f"{number:#.3g}"


def processor() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.machine()
