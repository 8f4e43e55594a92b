"""Drives csrc/board/host.c. A crash of the runtime or of a plugin ends that process, never this one."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rknn_sobel.errors import InputError, RunError
from rknn_sobel.rknn.board import failures
from rknn_sobel.rknn.board.binaries import StrPath, check_plugin, inspect_runtime, read_file
from rknn_sobel.rknn.board.machine import choose_machine, host_program
from rknn_sobel.rknn.board.model_file import MAKE_A_MODEL, ModelInfo, inspect_model
from rknn_sobel.rknn.model_tensor import ModelTensor
from rknn_sobel.support.cache import log_path

NPU_WARNING = (
    "the model has NPU layers, which the mock NPU does not compute, so the output values are not true. "
    "Run it on a board for those."
)


@dataclass(frozen=True)
class BoardResult:
    outputs: list[np.ndarray]
    """float32, in the ONNX model's shapes."""
    description: str
    """Which runtime ran, and where."""
    warnings: list[str]
    log: str = ""
    """What the runtime and the plugins printed."""


class Board:
    """A model, loaded with its plugins, that runs any number of times. Use it as a context manager.

    ``runtime`` is a librknnrt.so or the stand-in. ``environment`` replaces this process's variables.
    """

    def __init__(
        self,
        model: StrPath | bytes,
        runtime: StrPath,
        plugins: Iterable[StrPath] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.runtime = inspect_runtime(runtime)
        info = ModelInfo(None, ()) if self.runtime.is_standin else inspect_model(model)
        plugin_paths = [check_plugin(plugin, self.runtime) for plugin in plugins]
        self.machine = choose_machine(self.runtime)
        self.description = f"{self.runtime} ({self.runtime.arch}) {self.machine}"
        self.inputs: list[ModelTensor] = []
        self.outputs: list[ModelTensor] = []
        self.warnings: list[str] = []
        self._op_types: list[str] = []
        self._stage = "start"

        variables = dict(self.machine.inherited_environment() if environment is None else environment)
        if self.machine.mock_npu and info.platform:
            variables["RKNN_SOBEL_MOCK_CHIP"] = info.platform
        with contextlib.ExitStack() as cleanup:
            self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rknn-sobel-")))
            self._process = cleanup.enter_context(self._start(model, plugin_paths, variables))
            cleanup.callback(self._process.kill)
            self._read_until("ready")
            if missing := [op_type for op_type in info.op_types if op_type not in self._op_types]:
                raise InputError(
                    f"the model has {', '.join(missing)}, and no plugin serves it. Name its spec with --op."
                )
            self._cleanup = cleanup.pop_all()

    def run(self, *arrays: np.ndarray) -> list[np.ndarray]:
        """One array for each input, in any shape that ``ModelTensor.fit`` takes."""
        if self._process.returncode is not None:
            raise RunError(f"{self.runtime} has stopped. Open the model again.")
        if len(arrays) != len(self.inputs):
            names = ", ".join(tensor.name for tensor in self.inputs)
            raise InputError(f"the model has {len(self.inputs)} input(s) ({names}), but got {len(arrays)}.")
        for index, (tensor, array) in enumerate(zip(self.inputs, arrays, strict=True)):
            self._feed(index, tensor, np.asarray(array))
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # reading on finds out why
            self._process.stdin.write(b"\n")
        npu_jobs = int(self._read_until("done"))
        if npu_jobs:
            self._warn(NPU_WARNING)
        return [
            tensor.from_runtime(np.fromfile(self._folder / f"output{index}.bin", np.float32))
            for index, tensor in enumerate(self.outputs)
        ]

    def close(self) -> str:
        """Destroy the context, which calls the plugins' ``destroy``, and return the log."""
        with self._cleanup:
            if self._process.returncode is not None:
                return ""
            assert self._process.stdin
            self._process.stdin.close()
            self._read_until(None)
            return (self._folder / "log").read_text(errors="replace")

    def __enter__(self) -> Board:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self._cleanup.close()

    def _feed(self, index: int, tensor: ModelTensor, array: np.ndarray) -> None:
        values = tensor.to_runtime(array).astype(np.float32, copy=False)
        try:
            values.tofile(self._folder / f"input{index}.bin")
        except OSError as error:
            raise RunError(
                f"{self._folder} cannot be written ({error}). Set TMPDIR to a folder that can."
            ) from error
        if tensor.damages(array):
            self._warn(
                f"the model's input '{tensor.name}' is float16, which cannot hold all of the data: integers "
                "are exact up to 2048, and nothing exceeds 65504. Scale it, or declare it int64."
            )

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _start(
        self, model: StrPath | bytes, plugins: Sequence[Path], variables: Mapping[str, str]
    ) -> subprocess.Popen[bytes]:
        data = model if isinstance(model, bytes) else read_file(model, MAKE_A_MODEL)
        (self._folder / "model").write_bytes(data)
        words: list[StrPath] = [host_program(self.runtime.arch), self.runtime.path, "model", *plugins]
        command, environment = self.machine.launch(words, self._folder, variables)
        with (self._folder / "log").open("wb") as log:
            try:
                return subprocess.Popen(
                    command,
                    bufsize=0,
                    cwd=self._folder,
                    env=environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                )
            except OSError as error:
                raise RunError(
                    f"{command[0]} cannot be started ({error.strerror}). See: rknn-sobel doctor"
                ) from error

    def _read_until(self, wanted: str | None) -> str:
        """Take in the host's facts up to ``wanted``, or up to a clean exit for None."""
        assert self._process.stdout
        failure = None
        for line in self._process.stdout:
            kind, _, rest = line.decode(errors="replace").rstrip("\n").partition(" ")
            if kind == wanted:
                return rest
            if kind == "stage":
                self._stage = rest
            elif kind == "op":
                self._op_types.append(rest)
            elif kind == "failed":
                failure = rest
            elif kind in ("input", "output"):
                (self.inputs if kind == "input" else self.outputs).append(_parse_tensor(rest))
        status = self._process.wait()
        if wanted is None and status == 0:
            return ""
        log = Path(shutil.copyfile(self._folder / "log", log_path("runtime")))
        raise failures.explain(str(self.runtime), self.machine, self._stage, failure, status, log)


def _parse_tensor(fact: str) -> ModelTensor:
    runtime_format, tensor_type, dims, name = fact.split(" ", 3)
    return ModelTensor.reported(name, list(map(int, dims.split("x"))), int(runtime_format), int(tensor_type))


def run_model(
    model: StrPath | bytes,
    runtime: StrPath,
    plugins: Iterable[StrPath],
    arrays: Sequence[np.ndarray] | None,
    environment: Mapping[str, str] | None = None,
) -> BoardResult:
    """Run a model once: directly where the runtime is for this CPU, else under qemu. None feeds zeros."""
    with Board(model, runtime, plugins, environment) as board:
        if arrays is None:
            arrays = [np.zeros(tensor.shape, np.float32) for tensor in board.inputs]
        outputs = board.run(*arrays)
        return BoardResult(outputs, board.description, board.warnings, board.close())


def run_host(
    model: StrPath | bytes,
    plugins: Iterable[StrPath],
    arrays: Sequence[np.ndarray],
    arch: str = "host",
    environment: Mapping[str, str] | None = None,
) -> BoardResult:
    """Run a stand-in model in a plain C program whose environment is empty, or just ``environment``."""
    from rknn_sobel.rknn import standin

    return run_model(model, standin.library(arch), plugins, arrays, environment=environment or {})
