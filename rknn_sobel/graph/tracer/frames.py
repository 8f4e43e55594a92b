"""What a loop must know of the Python frame that runs it: its instructions and its variables."""

from __future__ import annotations

import bisect
import ctypes
import dis
import functools
import inspect
import itertools
import sys
from types import CodeType, FrameType
from typing import Any

_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD_NO_INTERRUPT")
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@functools.lru_cache(maxsize=256)
def _instructions(code: CodeType) -> tuple[list[dis.Instruction], list[int]]:
    instructions = list(dis.get_instructions(code))
    return instructions, [instruction.offset for instruction in instructions]


def upcoming(frame: FrameType, count: int) -> list[str]:
    """The names of the instruction that is running and of those after it, ``count`` in all."""
    instructions, offsets = _instructions(frame.f_code)
    at = bisect.bisect_right(offsets, frame.f_lasti) - 1
    at += instructions[at].opname == "PRECALL"  # Python 3.11 may make a call from there
    return [each.opname for each in instructions[at : at + 2 * count] if each.opname != "EXTENDED_ARG"][
        :count
    ]


def starts_loop(frame: FrameType, after: int = 0) -> bool:
    """Whether the frame starts a ``for`` statement, ``after`` this many instructions.

    Only then is all that a round changes in variables: a comprehension keeps its list out of sight, and a
    generator runs its consumer's code.
    """
    code = frame.f_code
    is_plain = not code.co_flags & _SUSPENDS and not code.co_name.endswith("comp>")
    return is_plain and upcoming(frame, after + 2)[after:] == ["GET_ITER", "FOR_ITER"]


@functools.lru_cache(maxsize=256)
def live_variables(code: CodeType, offset: int) -> list[str]:
    """Those that may be read, from this instruction on, before they are assigned."""
    names = dict.fromkeys((*code.co_varnames, *code.co_cellvars))
    if {"locals", "vars", "eval", "exec"}.isdisjoint(code.co_names):
        return [*(name for name in names if _is_live(code, offset, name)), *code.co_freevars]
    return [*names, *code.co_freevars]


def _is_live(code: CodeType, offset: int, name: str) -> bool:
    instructions, offsets = _instructions(code)
    handlers = [entry.target for entry in getattr(dis.Bytecode(code), "exception_entries", ())]
    handlers += [each.argval for each in instructions if each.opname in ("SETUP_FINALLY", "SETUP_WITH")]
    waiting, seen = [bisect.bisect_right(offsets, start) - 1 for start in (offset, *handlers)], set()
    while waiting:
        if (at := waiting.pop()) in seen or at == len(instructions):
            continue
        seen.add(at)
        op, argument = instructions[at].opname, instructions[at].argval
        if any(kind in op for kind in ("_FAST", "_DEREF", "_CLOSURE")):
            # From Python 3.13 on, one instruction may do two things, as STORE_FAST_LOAD_FAST does.
            verbs = [word for word in op.split("_") if word in ("LOAD", "STORE", "DELETE")]
            used = argument if isinstance(argument, tuple) else (argument,)
            if name in used:
                if verbs[used.index(name)] != "STORE":
                    return True
                continue
        if instructions[at].opcode in (*dis.hasjrel, *dis.hasjabs):
            waiting.append(offsets.index(argument))
        if op not in (*_ENDS, *_JUMPS):
            waiting.append(at + 1)
    return False


def is_discarded(frame: FrameType) -> bool:
    """Whether the statement that is running is a call whose result is dropped, as ``print``'s is."""
    ends = (name for name in upcoming(frame, 200) if name.startswith(("POP_", "STORE_", "RETURN_", "RAISE_")))
    return next(ends, "") == "POP_TOP" and {"append", "extend", "add", "update"}.isdisjoint(
        frame.f_code.co_names
    )


@functools.lru_cache(maxsize=256)
def handled(code: CodeType) -> set[str]:
    """The names in the code's ``except`` clauses, or given to ``suppress``."""
    names: set[str] = set(code.co_names) if "suppress" in code.co_names else set()
    run: set[str] = set()
    for each in _instructions(code)[0]:
        if "EXC_MATCH" in each.opname:
            names |= run
        run = (
            run | {each.argval} if each.opname == "LOAD_GLOBAL" else run if "TUPLE" in each.opname else set()
        )
    return names


@functools.lru_cache(maxsize=256)
def identities(code: CodeType) -> set[Any]:
    """What stands to the right of the code's ``is`` tests: True, False, or ``...`` for no constant."""
    pairs = itertools.pairwise(_instructions(code)[0])
    return {a.argval if a.opname == "LOAD_CONST" else ... for a, b in pairs if b.opname == "IS_OP"} - {None}


def assign(frame: FrameType, name: str, value: Any) -> None:
    frame.f_locals[name] = value
    if sys.version_info < (3, 13):  # until then, f_locals is a copy
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that the code, or a function inside it, names."""
    inner = [item for item in code.co_consts if isinstance(item, CodeType)]
    return set(code.co_names).union(*map(names_in, inner))


def is_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package == "numpy" or package in sys.stdlib_module_names
