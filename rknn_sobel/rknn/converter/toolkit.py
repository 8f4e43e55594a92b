"""Our side of the toolkit's process, and what its log says."""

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
from rknn_sobel.errors import BuildError, RunError, ToolMissingError
from rknn_sobel.rknn.converter.install import SET_UP, clean_environment, find_toolkit
from rknn_sobel.support.cache import keep_log, log_path
from rknn_sobel.support.files import StrPath

_SERVER = Path(__file__).with_name("worker") / "server.py"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LAYER = re.compile(r"^D RKNN: \[.*?\] \d+ +(\w+) +(\w+) +(CPU|NPU|GPU) (.*)$", re.MULTILINE)
_ERROR = re.compile(r"^E (?:RKNN: \[.*?\] )?(?!Unkown op target|.*Traceback)(.*)$", re.MULTILINE)
_CUSTOM = re.compile(r"Meet RKNN unsupport Operator: name = '(.*?)', type = ")
_FAILED_RULE = re.compile(r"You can add disable_rules=\['(\w+)'\]")


@dataclass(frozen=True)
class Layer:
    """A row of the converter's layer table. ``is_custom`` if the runtime needs an op registered for it."""

    op_type: str
    dtype: str
    target: str
    name: str
    is_custom: bool

    @property
    def is_io(self) -> bool:
        """Whether it only marks an input or an output of the model."""
        return self.op_type in ("InputOperator", "OutputOperator")

    is_end = is_io  # its released name


class ConverterError(BuildError):
    """The converter refused a model, or crashed on it. ``rule`` is its own rule that failed, if one did."""

    def __init__(self, verb: str, cause: str, log: Path, rule: str = "") -> None:
        super().__init__(
            f"Rockchip's converter {verb}: {cause}. rknn-sobel scan looks for the node that is to blame. "
            f"The full log is {log}."
        )
        self.verb, self.cause, self.log, self.rule = verb, cause, log, rule


class Toolkit:
    """The toolkit's interpreter, started once for any number of jobs. Use it as a context manager."""

    def __init__(self, python: StrPath | None = None) -> None:
        self.python, self._is_simulating = find_toolkit(python), False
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
        self._is_simulating = False
        with contextlib.suppress(BrokenPipeError), self._process:
            if self._process.returncode is None:
                os.killpg(self._process.pid, signal.SIGKILL)

    def run(self, folder: Path, log: Path) -> list[Layer]:
        """Do the job that lies in ``folder``, and give the converted model's layers."""
        assert not self._is_simulating, "close the Simulator first"
        log.write_bytes(b"")
        (folder / "error.json").unlink(missing_ok=True)
        self._check(self._ask([str(folder), str(log)]), folder, log)
        return read_layers(read_log(log))

    def simulate(self, folder: Path, log: Path) -> None:
        """Have the job that ``run`` left waiting simulate the sample in its folder."""
        if not self._is_simulating:
            raise RunError("the simulator has stopped. Open the model again.")
        self._check(self._ask("simulate"), folder, log)

    def end_simulation(self) -> None:
        if self._is_simulating:
            self._ask("end")

    def _ask(self, request: object) -> int:
        """The job's exit status, or 0 if it waits for a sample."""
        assert self._process.stdin
        self._is_simulating = False
        with contextlib.suppress(BrokenPipeError):  # no reply comes then
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        reply = self._reply()
        self._is_simulating = "waiting" in reply
        return reply.get("status", -signal.SIGKILL)

    def _check(self, status: int, folder: Path, log: Path) -> None:
        if status == 0:
            return
        text, log = read_log(log), keep_log(log, "convert")
        logged = [line.strip() for line in _ERROR.findall(text)]
        if not (folder / "error.json").exists():
            cause = _shorten(logged[-1] if logged else "it logged no cause")
            raise ConverterError(f"crashed ({_how_it_ended(status)})", cause, log)
        kind, message = json.loads((folder / "error.json").read_text())
        if kind:
            raise getattr(errors, kind, BuildError)(f"{message} The full log is {log}.")
        message = re.sub(r"^Valid input is \[.*?\]\.", "", message.strip())  # every setting that config has
        cause = _shorten(message or "".join(logged[:1]) or "it logged no cause")
        raise ConverterError("failed", cause, log, "".join(_FAILED_RULE.findall(text)[-1:]))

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
        cause = lines[-1] if lines else _how_it_ended(status)
        raise ToolMissingError(
            f"{self.python} cannot run rknn-toolkit2 ({_shorten(cause)}). Name a Python that can, or "
            f"name none and run rknn-sobel convert --setup. The full log is {log}."
        )


def read_layers(log: str) -> list[Layer]:
    """The last layer table in a verbose build's output."""
    custom = set(_CUSTOM.findall(log))
    table = log.rpartition("Network Layer Information Table")[2].partition("Feature Tensor Information")[0]
    layers = []
    for op_type, dtype, target, rest in _LAYER.findall(table):
        name = rest.partition(":")[2].strip()  # the type before it is that of the first node of a fused layer
        layers.append(Layer(op_type, dtype, target, name, name in custom))
    return layers


def read_log(log: Path) -> str:
    return _COLOUR.sub("", log.read_text(errors="replace")).replace("\r", "\n")


def _how_it_ended(status: int) -> str:
    return str(signal.strsignal(-status)) if status < 0 else f"exit status {status}"


def _shorten(text: str) -> str:
    return " ".join(text.split())[:300].rstrip(".!? ")
