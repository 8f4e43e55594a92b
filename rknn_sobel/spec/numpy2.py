"""Running a spec with NumPy 2's meaning where only NumPy 1 is installed (Rockchip's converter, boards)."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

IS_NUMPY_1 = np.__version__.startswith("1.")
_PROMOTION_LOCK = threading.RLock()
_WHERE, _SELECT = np.where, np.select


@contextlib.contextmanager
def semantics() -> Iterator[None]:
    """Silent wrap-around and overflow, and, from NumPy 1.24 on, NumPy 2's promotion of scalars."""
    with np.errstate(all="ignore"):
        switch = vars(np).get("_set_promotion_state") if IS_NUMPY_1 else None
        if switch is None:
            yield
            return
        with _PROMOTION_LOCK:  # the switch is one for the whole process
            previous = vars(np)["_get_promotion_state"]()
            choosers = {"where": np.where, "select": np.select}
            switch("weak")
            vars(np).update(where=_where, select=_select)
            try:
                yield
            finally:
                vars(np).update(choosers)
                switch(previous)


# The switch does not reach these two: with it, np.where(x > 0, x, 0) of float32 would be float64.


def _where(condition: Any, *choices: Any) -> Any:
    return _WHERE(condition, *_in_one_dtype(choices))


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    *choices, otherwise = _in_one_dtype([*choicelist, default])
    return _SELECT(condlist, choices, otherwise)


def _in_one_dtype(choices: Sequence[Any]) -> list[np.ndarray]:
    """Python numbers take the dtype of the arrays beside them."""
    values = [choice if isinstance(choice, int | float) else np.asarray(choice) for choice in choices]
    return [np.asarray(value).astype(np.result_type(*values), copy=False) for value in values]
