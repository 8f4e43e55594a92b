"""Timing several calls in turns, so that a change in the machine's speed meets them all alike."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

_TURN = 0.02  # seconds: long enough for warm caches, short beside a change of clock speed
_LEAST_ROUNDS = 3


@dataclass(eq=False)
class Entry:
    """One thing to time. If it has no ``call``, ``remark`` says why.

    ``kind`` is "spec", "kernel", "plugin" or "peer". ``inner`` tells how much of the last call counts: a
    plugin's ``compute``, without the runtime around it.
    """

    title: str
    kind: str
    backend: str
    call: Callable[[], Any] | None = None
    inner: Callable[[], float | None] = lambda: None
    ran_on: str = ""
    remark: str = ""
    failed: bool = False
    counts: dict[str, int] = field(default_factory=dict)  # in place of times, on an emulator
    times: list[float] = field(default_factory=list)
    whole_times: list[float] = field(default_factory=list)

    @property
    def status(self) -> str:
        return "timed" if self.times else "counted" if self.counts else "failed" if self.failed else "not run"

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def whole_seconds(self) -> float:
        return statistics.median(self.whole_times)


def race(entries: Sequence[Entry], seconds: float) -> None:
    """Give each entry a turn, round after round, for about this long."""
    # Once a large block has been freed, glibc keeps freed memory. Until then a peer that allocates in each
    # call pays for page faults, and is up to ten times slower.
    bytearray(30 << 20)
    running = [(entry, entry.call) for entry in entries if entry.call]
    end, rounds = perf_counter() + seconds, 0
    while running and (rounds < _LEAST_ROUNDS or perf_counter() < end):
        for entry, call in running:
            _take_turn(entry, call)
        rounds += 1


def _take_turn(entry: Entry, call: Callable[[], Any]) -> None:
    if min(entry.whole_times, default=0) < _TURN:  # a longer call warms the caches as it goes
        call()
    end = perf_counter() + _TURN
    while True:
        start = perf_counter()
        call()
        stop = perf_counter()
        entry.whole_times.append(stop - start)
        entry.times.append(entry.inner() or stop - start)
        if stop >= end:
            return
