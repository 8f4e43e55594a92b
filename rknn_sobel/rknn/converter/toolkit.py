"""Our end of the toolkit's process, and what its log says."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rknn_sobel import errors
from rknn_sobel.errors import BuildError, ToolMissingError
from rknn_sobel.rknn.converter.install import SET_UP, clean_environment, find_toolkit
from rknn_sobel.support.cache import log_path

_SERVER = Path(__file__).with_name("inside") / "server.py"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LAYER = re.compile(r"^D RKNN: \[.*?\] \d+ +(\w+) +(\w+) +(CPU|NPU|GPU) (.*)$", re.MULTILINE)
_ERROR = re.compile(r"^E (?:RKNN: \[.*?\] )?(?!Unkown op target|.*Traceback)(.*)$", re.MULTILINE)
_CUSTOM = re.compile(r"Meet RKNN unsupport Operator: name = '(.*?)', type = ")


@dataclass(frozen=True)
class Layer:
    """A row of the converter's layer table. ``is_custom`` if the runtime needs an op registered for it."""

    op_type: str
    dtype: str
    target: str
    name: str
    is_custom: bool

    @property
    def is_end(self) -> bool:
        """Whether it only marks an input or an output of the model."""
        return self.op_type in ("InputOperator", "OutputOperator")


class ConverterError(BuildError):
    """The converter refused a model, or crashed on it."""

    def __init__(self, verb: str, cause: str, log: Path) -> None:
        super().__init__(
            f"Rockchip's converter {verb}: {cause}. rknn-sobel scan looks for the node that is to blame. "
            f"The full log is {log}."
        )
        self.cause = cause


class Toolkit:
    """The toolkit's interpreter, started once for any number of jobs. Use it as a context manager."""

    def __init__(self, python: str | os.PathLike[str] | None = None) -> None:
        self.python = find_toolkit(python)
        log = log_path("toolkit")
        try:
            with log.open("wb") as output:
                self._process = subprocess.Popen(
                    [self.python, _SERVER],
                    env=clean_environment(),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=output,
                    start_new_session=True,  # so that close() can end the job that it has forked, too
                )
        except OSError as error:
            raise ToolMissingError(f"{self.python} cannot be started ({error.strerror}). {SET_UP}") from error
        try:
            self.version: str = self._greet(log)
        except BaseException:
            self.close()
            raise
        log.unlink()

    def __str__(self) -> str:
        return f"rknn-toolkit2 {self.version}"

    def __enter__(self) -> Toolkit:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            if self._process.returncode is None:
                os.killpg(self._process.pid, signal.SIGKILL)

    def run(self, folder: Path, log: Path) -> list[Layer]:
        """Do the job that lies in ``folder``, and give the converted model's layers."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # no reply comes then
            self._process.stdin.write(json.dumps([str(folder), str(log)]).encode() + b"\n")
            self._process.stdin.flush()
        status = self._reply().get("status", -signal.SIGKILL)
        text = _COLOUR.sub("", log.read_text(errors="replace")).replace("\r", "\n")
        if status == 0:
            return read_layers(text)
        logged = [line.strip() for line in _ERROR.findall(text)]
        if not (folder / "error.json").exists():
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise ConverterError(
                f"crashed ({how})", _shorten(logged[-1] if logged else "it logged no cause"), log
            )
        kind, message = json.loads((folder / "error.json").read_text())
        if kind:
            raise getattr(errors, kind, BuildError)(f"{message} The full log is {log}.")
        raise ConverterError("failed", _shorten(message or "".join(logged[:1]) or "it logged no cause"), log)

    def _reply(self) -> dict[str, Any]:
        """Empty if the process has ended. What a start-up script prints is skipped."""
        assert self._process.stdout
        for line in self._process.stdout:
            if line.startswith(b"rknn-sobel "):
                return json.loads(line.partition(b" ")[2])
        return {}

    def _greet(self, log: Path) -> str:
        if version := self._reply().get("version"):
            return version
        status = self._process.wait()
        lines = log.read_text(errors="replace").strip().splitlines()
        cause = lines[-1] if lines else signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise ToolMissingError(
            f"{self.python} cannot run rknn-toolkit2 ({_shorten(str(cause))}). Name a Python that can, or "
            f"name none and run rknn-sobel convert --setup. The full log is {log}."
        )


def read_layers(log: str) -> list[Layer]:
    """The last layer table in a verbose build's output."""
    custom = set(_CUSTOM.findall(log))
    table = log.rpartition("Network Layer Information Table")[2].partition("Feature Tensor Information")[0]
    layers = []
    for op_type, dtype, target, rest in _LAYER.findall(table):
        name = rest.partition(f"{op_type}:")[2].strip()
        layers.append(Layer(op_type, dtype, target, name, name in custom))
    return layers


def _shorten(text: str) -> str:
    return " ".join(text.split())[:300].rstrip(".! ")
