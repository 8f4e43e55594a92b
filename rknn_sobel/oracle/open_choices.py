"""Runs a spec with our choices where NumPy leaves one open.

Those are the ties of an unstable ``argsort``, the order within a partition, what ``np.empty`` holds, and
whether ``np.dot`` skips a factor of 0. Each of ours is one that NumPy might have made, so another thread that
meets them meanwhile comes to no harm.

Some results depend on NumPy's very algorithm: a search in a table that is not sorted, and which values of a
Fourier transform an infinity spoils. These are only noticed.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from rknn_sobel.spec import Attrs, Op, numpy2

_LOCK = threading.RLock()
_NUMPY = str(Path(np.__file__).parent)
_NUMPYS_DOT = np.dot
_ORDERS = ("argsort", "argpartition", "partition")
_run = threading.local()  # .missed: whether NumPy itself has chosen an order; .unspecified: what else it has


class OutOfReach(Exception):
    """The function met a choice that cannot be made for it."""


class UnsortedTable(OutOfReach):
    """It may take these same inputs, once they are sorted."""


def evaluate(op: Op, arrays: Sequence[np.ndarray], attrs: Attrs) -> list[np.ndarray]:
    """The function's results, with every sort stable and complete, and zeros for what is uninitialised."""
    with _LOCK, _our_functions(), ThreadPoolExecutor(1) as thread:  # a thread has a profile hook of its own
        return thread.submit(_evaluate, op, arrays, attrs).result()


def _evaluate(op: Op, arrays: Sequence[np.ndarray], attrs: Attrs) -> list[np.ndarray]:
    _run.missed, _run.unspecified = False, None
    sys.setprofile(_watch)
    results = op.evaluate(arrays, attrs)
    if _run.unspecified:
        raise _run.unspecified
    if not _run.missed:
        return results
    # Methods cannot be replaced, but arrays can. A function may tell them apart, so this comes second.
    _run.missed = False
    try:
        with numpy2.semantics():
            returned = op.function(*(array.copy().view(_Ordered) for array in arrays), **attrs)
    except Exception as error:
        raise OutOfReach from error
    if _run.missed:
        raise OutOfReach
    return [np.asarray(result) for result in op.split_results(returned)]


def _watch(frame: FrameType, event: str, called: Any) -> None:
    if event == "call" and frame.f_code.co_filename.startswith(_NUMPY):
        name = frame.f_code.co_name
        if name == "interp" and frame.f_locals["period"] is None and not _rises(frame.f_locals["xp"]):
            _run.unspecified = UnsortedTable
        elif name == "_raw_fft" and not np.isfinite(frame.f_locals["a"]).all():
            _run.unspecified = OutOfReach
    elif event == "c_call" and isinstance(array := getattr(called, "__self__", None), np.ndarray):
        if called.__name__ in _ORDERS:
            _watch_order(frame, called.__name__, np.asarray(array))
        elif called.__name__ == "searchsorted" and not np.array_equal(array, np.sort(array), equal_nan=True):
            _run.unspecified = UnsortedTable
        elif called.__name__ == "dot" and (array.size == 1 or not np.isfinite(array).all()):
            _run.missed = True


def _rises(table: Any) -> bool:
    return bool(np.isfinite(table).all() and np.greater(table[1:], table[:-1]).all())


def _watch_order(frame: FrameType, method: str, array: np.ndarray) -> None:
    while frame.f_back and frame.f_code.co_filename.endswith("fromnumeric.py"):  # it only calls the method
        frame = frame.f_back
    if not frame.f_code.co_filename.startswith((_NUMPY, __file__)):  # np.median's own partition does no harm
        _run.missed |= method != "argsort" or np.unique(array).size < array.size


def _argsort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, **_: Any) -> Any:
    return _like(a, np.asarray(a).argsort(axis, "stable", order))


def _argpartition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None, order: Any = None) -> Any:
    return _argsort(a, axis, order=order)


def _partition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None, order: Any = None) -> Any:
    return np.sort(a, axis, order=order)


def _dot(a: Any, b: Any, out: Any = None) -> Any:
    """BLAS leaves out a lone factor of 0, which hides a NaN or an infinity in the other operand."""
    result = _NUMPYS_DOT(a, b, out)
    if isinstance(result, np.ndarray) and 1 in (np.size(a), np.size(b)):
        result[...] = np.multiply(a, b, dtype=result.dtype).reshape(result.shape)
    return result


@contextlib.contextmanager
def _our_functions() -> Iterator[None]:
    ours: dict[str, Callable[..., Any]] = {
        "argsort": _argsort,
        "argpartition": _argpartition,
        "partition": _partition,
        "dot": _dot,
        "empty": np.zeros,
        "empty_like": np.zeros_like,
    }
    theirs = {name: getattr(np, name) for name in ours}
    vars(np).update(ours)
    try:
        yield
    finally:
        vars(np).update(theirs)


class _Ordered(np.ndarray):
    argsort: Any = _argsort
    argpartition: Any = _argpartition
    dot: Any = _dot

    def partition(self, kth: Any, axis: Any = -1, kind: Any = None, order: Any = None) -> None:
        self.sort(axis, order=order)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _like(self, super().__array_function__(function, types, args, kwargs))


def _like(source: Any, result: Any) -> Any:
    return result.view(_Ordered) if isinstance(source, _Ordered) and type(result) is np.ndarray else result
