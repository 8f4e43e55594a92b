"""Finds the arms of a ``where`` that are worth skipping, as the parts of a concatenation are."""

from __future__ import annotations

import collections
from collections.abc import Collection, Sequence

from rknn_sobel.graph import Expr, walk
from rknn_sobel.opencl.fusion import cost_of

_WORTH_A_BRANCH = 60  # operations
_DEEPEST = 8

Arm = tuple[Expr, int]  # a ``where``, and the number of one of its operands


def arms_of(roots: Sequence[Expr], lane_axis: str) -> dict[Expr, tuple[Arm, ...]]:
    """For each expression: the arms, outermost first, outside which nothing needs it.

    Only a condition that is the same in all lanes can skip an arm.
    """
    exprs = walk(roots)
    possible = {
        (e, at) for e in exprs if e.op == "where" and lane_axis not in e.args[0].axes for at in (1, 2)
    }
    costs: dict[Arm, int] = collections.Counter()
    for expr, arms in _within(roots, exprs, possible).items():
        for arm in arms:
            costs[arm] += cost_of(expr)
    return _within(roots, exprs, {arm for arm, cost in costs.items() if cost >= _WORTH_A_BRANCH})


def _within(roots: Sequence[Expr], exprs: list[Expr], arms: Collection[Arm]) -> dict[Expr, tuple[Arm, ...]]:
    found: dict[Expr, tuple[Arm, ...]] = dict.fromkeys(roots, ())
    for reader in reversed(exprs):
        for at, arg in enumerate(reader.args):
            path = (*found[reader], (reader, at))[:_DEEPEST] if (reader, at) in arms else found[reader]
            other = found.get(arg, path)
            shared = next(
                (n for n, (a, b) in enumerate(zip(path, other, strict=False)) if a != b), len(other)
            )
            found[arg] = path[:shared]
    return found
