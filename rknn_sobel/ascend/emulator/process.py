"""One request to a project's program. It runs in a process of its own, where an edited kernel may crash."""

from __future__ import annotations

import contextlib
import struct
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from rknn_sobel.errors import RunError

_PRINTED_BYTES_KEPT = 1 << 16

Part = bytes | np.ndarray


class KernelError(RunError):
    """A project broke one of the chip's rules, crashed, hung or refused its inputs.

    ``rule`` is the rule's name in docs/ascend.md. ``file`` is relative to the project, and ``line``
    is 0 where no single line is at fault.
    """

    def __init__(self, message: str, rule: str = "", file: str = "", line: int = 0) -> None:
        super().__init__(message)
        self.rule = rule
        self.file = file
        self.line = line


@dataclass(frozen=True)
class Reply:
    """The program's lines, each split at its tabs, the arrays that followed, and what the project printed."""

    lines: list[list[str]]
    arrays: list[np.ndarray]
    printed: str

    def rows(self, kind: str) -> list[list[str]]:
        return [line[1:] for line in self.lines if line[0] == kind]


def numbers(*values: int) -> bytes:
    return struct.pack(f"={len(values)}q", *values)


def text(value: str) -> bytes:
    data = value.encode(errors="surrogateescape")
    return numbers(len(data)) + data


def texts(values: Collection[str]) -> bytes:
    return numbers(len(values)) + b"".join(map(text, values))


def ask(program: Path, parts: Sequence[Part], patience: float) -> Reply:
    """Run ``program``. It is stopped after ``patience`` seconds of CPU time without new output."""
    # Files, because frames go through them several times faster than through pipes.
    with _scratch_file() as request, _scratch_file() as reply, _scratch_file() as printed:
        for part in [numbers(round(patience * 1000)), *parts]:
            request.write(part if isinstance(part, bytes) else part.reshape(-1).view(np.uint8).data)
        request.seek(0)
        # The program stops itself when it hangs. A timeout here would poll, and double a short run's time.
        status = subprocess.run([program], stdin=request, stdout=reply, stderr=printed).returncode
        printed.seek(max(0, printed.seek(0, 2) - _PRINTED_BYTES_KEPT))
        reply.seek(0)
        return _read_reply(reply, status, printed.read().decode(errors="replace"))


@contextlib.contextmanager
def _scratch_file() -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise RunError(
            f"the Ascend emulator cannot run: {error}. Check that TMPDIR has room, and that programs may run "
            "from the build cache (RKNN_SOBEL_CACHE)."
        ) from error


def _read_reply(reply: IO[bytes], status: int, printed: str) -> Reply:
    last_printed = printed.strip().splitlines()[-1:]
    lines: list[list[str]] = []
    for raw in reply:
        line = raw.decode(errors="replace").rstrip("\n").split("\t")
        if line[0] == "fault":
            raise _fault(line[1], line[2], int(line[3]), line[4], last_printed)
        if line[0] == "done" and status == 0:
            outputs = [row[1:] for row in lines if row[0] == "array"]
            return Reply(lines, [_read_array(reply, dtype, shape) for dtype, *shape in outputs], printed)
        lines.append(line)
    ending = f"signal {-status}" if status < 0 else f"exit status {status}"
    raise _fault("crash", "", 0, f"the project's code ended the emulator with {ending}", last_printed)


def _fault(rule: str, file: str, line: int, message: str, last_printed: list[str]) -> KernelError:
    where = f"{file}:{line}: " if line else f"{file}: " if file else ""
    said = f' It printed "{last_printed[0]}"' if last_printed and rule in ("refused", "crash") else ""
    return KernelError(f"{where}{message}.{said} [{rule}]", rule, file, line)


def _read_array(reply: IO[bytes], dtype: str, shape: list[str]) -> np.ndarray:
    array = np.empty([int(size) for size in shape], dtype)
    array.reshape(-1).view(np.uint8)[:] = np.frombuffer(reply.read(array.nbytes), np.uint8)
    return array
