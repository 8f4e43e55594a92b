"""A row for each team: some work-items of one work-group, which can wait for each other. See cl/teams.cl."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from rknn_sobel.codegen.printer import Text
from rknn_sobel.codegen.statements import Code
from rknn_sobel.opencl.program import DeviceType, Work
from rknn_sobel.spec import Dim

GROUP = 64  # the most work-items of a group that join teams
_STEPS_A_MEMBER = 4  # a shorter share would not repay the barriers
_MOST_GROUPS: dict[DeviceType, int] = {"gpu": 4096, "cpu": 64}  # each then takes more rows


@dataclass(frozen=True)
class Team:
    """The variables of a work-item. One that is not ``active`` has some valid row, and must store nothing."""

    row: str
    member: str
    size: str
    active: str


def work_for_teams(rows: Dim, length: Dim, lanes: int) -> dict[DeviceType, Work]:
    members = Dim.apply("min", length // (lanes * _STEPS_A_MEMBER) + 1, GROUP)
    groups = Dim.apply("min", (rows * members + GROUP - 1) // GROUP, _MOST_GROUPS["gpu"])
    one = Dim.of(1)
    return {
        "gpu": Work((groups * GROUP, one, one), (GROUP, 1, 1)),
        "cpu": Work((Dim.apply("min", rows, _MOST_GROUPS["cpu"]), one, one), (1, 1, 1)),
    }


@contextlib.contextmanager
def each_row(code: Code, rows: Text, length: Text, lanes: int) -> Iterator[Team]:
    """A loop that all of a work-group runs alike, so that it may hold barriers."""
    size = code.define("int", "team", f"rs_team_size({length.within()} / {lanes * _STEPS_A_MEMBER}, {GROUP})")
    teams = code.define("uint", "teams", f"min((int)get_local_size(0), {GROUP}) / {size}")
    own = code.define("uint", "own_team", f"get_local_id(0) / {size}")
    member = code.define("int", "member", f"get_local_id(0) % {size}")
    count, first = code.define("uint", "rows", rows.text), code.names.new("first_row")
    step = f"{first} += get_num_groups(0) * {teams}"
    with code.block(f"for (uint {first} = get_group_id(0) * {teams}; {first} < {count}; {step})"):
        active = code.define("bool", "active", f"{own} < {teams} && {first} + {own} < {count}")
        yield Team(code.define("int", "row", f"{active} ? {first} + {own} : {first}"), member, size, active)
