"""Watches the spec's own code for what would let it notice the tracer, and so compute something else."""

from __future__ import annotations

import dis
import functools
import re
import sys
import traceback
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from rknn_sobel.graph.tracer import frames
from rknn_sobel.graph.tracer.state import (
    Interruption,
    NeedsPlan,
    Refusal,
    Symbolic,
    current,
    is_ours,
    is_the_spec,
)

# With these, code asks whether a value is a sequence, and a stand-in answers as the real thing would.
_PROBES = re.compile("has no len|not iterable|not subscriptable|unsized object|0-d array")
_PASSING_ON = ("namespace.py", "iterables.py")


def watched(function: Callable[[], Any]) -> Any:
    """The function's result, unless it has caught an exception that only tracing caused."""
    caught: list[BaseException] = []

    def on_exception(frame: FrameType, event: str, details: Any) -> Any:
        if event == "exception" and not caught:
            _, error, trail = details
            if isinstance(error, Interruption):
                caught.append(error)
            elif not frames.is_library(frame.f_globals.get("__name__") or "") and _is_from_tracing(
                error, trail
            ):
                cause = f"catching {type(error).__name__}, which NumPy might not raise here (test with `if`),"
                caught.append(Refusal(cause))
                caught[0].__cause__ = error
        return on_exception

    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        if is_ours(frame.f_code.co_filename) or not is_the_spec(frame.f_code.co_filename):
            return None
        is_copy, module = frame.f_builtins.get("type") is not type, frame.f_globals.get("__name__") or ""
        if not is_copy and not frames.is_library(module) and _tests_exact_type(frame.f_code):
            is_installed = "site-packages" in frame.f_code.co_filename  # a logger, say
            if not is_installed or any(issubclass(type(each), Symbolic) for each in frame.f_locals.values()):
                caught.append(Refusal("type() in a method (write isinstance)"))
        is_users = is_copy or not (frames.is_library(module) or "site-packages" in frame.f_code.co_filename)
        if is_users and ... in frames.identities(frame.f_code) and not current().lessons.tests_identity:
            current().lessons.tests_identity = True
            caught.append(NeedsPlan())
        frame.f_trace_lines = False
        return on_exception if getattr(frame.f_code, "co_exceptiontable", True) else None

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        result = function()
    except (Exception, Interruption) as error:
        if not caught or error is caught[0] or error is caught[0].__cause__:
            raise
    finally:
        sys.settrace(previous)
    if caught:
        raise caught[0]
    return result


def _is_from_tracing(error: BaseException, trail: Any) -> bool:
    if not isinstance(error, Exception) or isinstance(error, AttributeError | StopIteration | ImportError):
        return False
    places = [frame.f_code for frame, _ in traceback.walk_tb(trail)]
    if any(not is_the_spec(c.co_filename) and not c.co_filename.endswith(_PASSING_ON) for c in places):
        return not _PROBES.search(str(error))
    while trail.tb_next:
        trail = trail.tb_next
    if dis.opname[trail.tb_frame.f_code.co_code[trail.tb_lasti]] == "RAISE_VARARGS":
        return frames.is_library(trail.tb_frame.f_globals.get("__name__") or "")
    # Compiled code may turn a stand-in down.
    is_foreign = type(error).__module__ != "builtins"
    return is_foreign or (isinstance(error, TypeError) and not _PROBES.search(str(error)))


@functools.lru_cache(maxsize=256)
def _tests_exact_type(code: CodeType) -> bool:
    """Only the copies of functions have a ``type`` that sees through a stand-in."""
    instructions = list(dis.get_instructions(code))
    return any(
        (a.opname, a.argval) == ("LOAD_GLOBAL", "type") and (b.argval != "self" or "CALL" not in c.opname)
        for a, b, c in zip(instructions, instructions[1:], instructions[2:], strict=False)
    )
