"""csrc/board/host.c as a process. A crash of the runtime or of a plugin ends that process, never this one."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from rknn_sobel.errors import RunError
from rknn_sobel.rknn.board import failures
from rknn_sobel.rknn.board.binaries import RuntimeInfo, read_file
from rknn_sobel.rknn.board.machine import choose_machine, counting_machine, host_program
from rknn_sobel.rknn.board.model_file import MAKE_A_MODEL, ModelInfo, inspect_model
from rknn_sobel.spec import Shape
from rknn_sobel.support.cache import keep_log
from rknn_sobel.support.files import StrPath

#: A line from the host: its first word, and the rest.
Fact = tuple[str, str]


class Host(contextlib.ExitStack):
    """``arguments`` follow the runtime and the model. Closing kills the process and removes ``folder``."""

    def __init__(
        self,
        model: StrPath | bytes,
        runtime: RuntimeInfo,
        arguments: Sequence[StrPath],
        environment: Mapping[str, str] | None = None,
        counts: bool = False,
    ) -> None:
        super().__init__()
        self.runtime = runtime
        self.model = ModelInfo(None, ()) if runtime.is_standin else inspect_model(model)
        self.machine = (counting_machine if counts else choose_machine)(runtime)
        self._stage = "start"
        variables = dict(self.machine.inherited_environment() if environment is None else environment)
        if self.machine.mock_npu and self.model.platform:
            variables["RKNN_SOBEL_MOCK_CHIP"] = self.model.platform
        if self.machine.mock_npu:
            variables["RKNN_SOBEL_MOCK_LAYERS"] = "layers"
        data = model if isinstance(model, bytes) else read_file(model, MAKE_A_MODEL)
        words = [host_program(runtime.arch), runtime.path, "model", *arguments]
        with contextlib.ExitStack() as cleanup:
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rknn-sobel-")))
            self.write("model", data)
            self._process = cleanup.enter_context(self._start(words, variables))
            cleanup.callback(self._process.kill)
            self._log = cleanup.enter_context((self.folder / "log").open(errors="replace"))
            self.push(cleanup.pop_all())

    @property
    def has_stopped(self) -> bool:
        return self._process.returncode is not None

    def write(self, name: str, data: bytes | memoryview) -> None:
        try:
            (self.folder / name).write_bytes(data)
        except OSError as error:
            raise RunError(
                f"{self.folder} cannot be written ({error.strerror}). Set TMPDIR to a folder that can."
            ) from error

    def start_run(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # reading on finds out why
            self._process.stdin.write(b"\n")

    def new_log_lines(self) -> list[str]:
        """What the runtime and the plugins have printed since the last call."""
        return self._log.read().splitlines()

    def finish(self) -> str:
        """Let the host destroy its context and end, and give what the runtime and the plugins printed."""
        assert self._process.stdin
        self._process.stdin.close()
        self.read_until(None)
        return (self.folder / "log").read_text(errors="replace")

    def read_until(self, wanted: str | None) -> list[Fact]:
        """The facts up to and with ``wanted``, or up to a clean exit for None."""
        assert self._process.stdout
        facts = []
        for line in self._process.stdout:
            kind, _, rest = line.decode(errors="replace").rstrip("\n").partition(" ")
            facts.append((kind, rest))
            if kind == wanted:
                return facts
            if kind == "stage":
                self._stage = rest
        status = self._process.wait()
        if wanted is None and status == 0:
            return facts
        log = keep_log(self.folder / "log", "runtime")
        failure = dict(facts).get("failed")
        raise failures.explain(str(self.runtime), self.machine, self._stage, failure, status, log)

    def _start(self, words: Sequence[StrPath], variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
        command, environment = self.machine.launch(words, self.folder, variables)
        with (self.folder / "log").open("wb") as log:
            try:
                return subprocess.Popen(
                    command,
                    bufsize=0,
                    cwd=self.folder,
                    env=environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                )
            except OSError as error:
                raise RunError(
                    f"{command[0]} cannot be started ({error.strerror}). See: rknn-sobel doctor"
                ) from error


def parse_dims(text: str) -> Shape:
    """The host's ``1x8x8x3``."""
    return tuple(map(int, text.split("x")))
