"""Turns the end of a host process, and its log, into one line."""

from __future__ import annotations

import re
import signal
from pathlib import Path

from rknn_sobel.errors import RunError
from rknn_sobel.rknn.board.machine import MAKE_A_SYSROOT, NEEDS_A_SYSROOT, Machine

_STAGES = {
    "start": "starting",
    "runtime": "being loaded",
    "model": "loading the model",
    "plugins": "loading the plugins",
    "register": "registering the plugins",
    "run": "running the model",
    "destroy": "closing the model",
}

# What the log says, and what to do about it. The first that matches wins.
_CAUSES = [
    (
        r"Unsupport CPU op: (\w+)",
        "it has no {0} of its own. Run rknn-sobel scan on the ONNX model, which says how to supply one",
    ),
    (
        r"model is for (\S+), but current platform is (\S+)",
        "the model is for {0}, but the NPU is {1}. Convert it with that --platform",
    ),
    (
        r"unknown rknpu target string|unsupported target type",
        "it is older than the model's chip. Use a newer librknnrt.so",
    ),
    (
        r"Op type:(\w+), name: \S+ fallback cpu failed",
        "{0} failed, or has no plugin. Run rknn-sobel scan on the ONNX model",
    ),
    (r"failed to open rknpu module", "the NPU cannot be opened. Join the group that owns /dev/dri/renderD*"),
    (
        r"Failed to initialize the OpenCL runtime",
        f"it found no OpenCL. A board needs libmali, and qemu an arm64 root. {MAKE_A_SYSROOT}",
    ),
]

_STAGE_FIXES = {
    "runtime": "Check that the file is a whole librknnrt.so",
    "model": "Convert the model again, with a toolkit no newer than the runtime",
    "plugins": "Build the plugin again with rknn-sobel build",
}
_DEFAULT_FIX = "Run rknn-sobel scan on the ONNX model, and rknn-sobel check on its ops"

_RUNTIME_LINE = re.compile(r"([DIWE]) (?:RKNN: \[[\d:.]+\]|stand-in runtime:) ")
_PLUGIN_LINE = re.compile(r"cst\w+:")
_NOISE = re.compile(r"has no custom delegate|^qemu: |^Traceback|^\s|^$")


class BoardError(RunError):
    """The runtime, or a plugin in it, failed or crashed."""

    def __init__(self, message: str, stage: str, crashed: bool, log: Path) -> None:
        super().__init__(message)
        self.stage = stage
        self.crashed = crashed
        self.log = log


def explain(
    runtime: str, machine: Machine, stage: str, failure: str | None, status: int, log: Path
) -> BoardError:
    """``failure`` is the host program's own last word, which a crash does not leave."""
    if status < 0:
        what = f"crashed ({signal.strsignal(-status) or f'signal {-status}'})"
    else:
        what = f"failed ({failure or f'exit status {status}'})"
    cause = _cause(log.read_text(errors="replace"), stage)
    if machine.qemu and not machine.python and "RKNN_SOBEL_PYTHON" in cause:  # a board's fix, not qemu's
        cause = f"the numpy plugin found no {machine.arch} Python. {NEEDS_A_SYSROOT}"
    message = f"{runtime} {what} while {_STAGES[stage]}: {cause}. The full log is {log}."
    return BoardError(message, stage, status < 0, log)


def _cause(log: str, stage: str) -> str:
    lines = [line for line in log.splitlines() if not _NOISE.search(line)]
    # A plugin knows best why it failed, and says what to do; the runtime's lines only follow from that.
    from_plugins = [line for line in lines if _PLUGIN_LINE.match(line)]
    if from_plugins and "Unsupport CPU op" not in log:
        return _shorten(from_plugins[-1])
    for pattern, advice in _CAUSES:
        if match := re.search(pattern, log):
            return advice.format(*match.groups())
    fix = _STAGE_FIXES.get(stage, _DEFAULT_FIX)
    for line in lines:
        if (prefix := _RUNTIME_LINE.match(line)) and prefix[1] == "E":
            return f"{_shorten(line[prefix.end() :])}. {fix}"
    # An abort's message, or that of a plugin which does not start its lines with its op type.
    others = [line for line in lines if not _RUNTIME_LINE.match(line)]
    return f"its last line was '{_shorten(others[-1])}'. {fix}" if others else f"it logged no cause. {fix}"


def _shorten(line: str) -> str:
    printable = "".join(character for character in line if character.isprintable())
    return printable[:400].rstrip(".! ")
