"""Running a spec with NumPy 2's meaning where only NumPy 1 is installed (Rockchip's converter, boards)."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

import numpy as np

IS_NUMPY_1 = np.__version__.startswith("1.")
_PROMOTION_LOCK = threading.RLock()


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
            switch("weak")
            try:
                yield
            finally:
                switch(previous)
