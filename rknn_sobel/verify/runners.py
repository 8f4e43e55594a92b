"""Running an op the way it ships: as a plugin registered in a runtime, or as an Ascend C project."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rknn_sobel.errors import RunError
from rknn_sobel.graph import Graph, trace_for
from rknn_sobel.rknn.plugin import LEFT_TO_CPU, build_plugin
from rknn_sobel.rknn.standin import one_node_model
from rknn_sobel.spec import Attrs, Op, Shape
from rknn_sobel.support.capture import captured_stderr

if TYPE_CHECKING:
    from rknn_sobel.rknn.runtime.session import Session


class Runner(contextlib.ExitStack):
    """Takes arrays in the spec's dtypes and layout. Use it as a context manager.

    Where ``is_plugin``, the results are float32, as the runtime hands them out.
    """

    is_plugin = False
    verifies_build = True  # check does not, so that it finds the smallest failing case itself

    def __init__(self, op: Op, attrs: Attrs) -> None:
        super().__init__()
        self.op, self.attrs = op, attrs
        self.title = ""  # what runs
        self.place = ""  # what it runs on

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        raise NotImplementedError

    @property
    def for_large_data(self) -> Runner:
        """One that needs the least memory."""
        return self


class KernelRunner(Runner):
    """``op.compile``: the backend's code on the spec's own dtypes, with no runtime and no float32 copies."""

    def __init__(self, op: Op, attrs: Attrs, backend: str, device: str | None = None) -> None:
        from rknn_sobel.api import compile_op

        super().__init__(op, attrs)
        self.title, self.place = (
            f"{backend} kernel",
            "this process, since a plugin's float32 tensors would be large",
        )
        self._run = compile_op(op, backend, attrs, device=device)

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(self.op.split_results(self._run(*arrays)))


@dataclass
class _Built:
    path: Path
    op: Op
    attrs: Attrs
    shapes: list[Shape]

    @functools.cached_property
    def graph(self) -> Graph:
        return trace_for(self.op, self.attrs, self.shapes)


class PluginRunner(Runner):
    """A plugin in the stand-in runtime. A model has fixed shapes, so new shapes get a new session."""

    is_plugin = True

    def __init__(self, op: Op, attrs: Attrs, backend: str, device: str | None = None) -> None:
        super().__init__(op, attrs)
        self.backend, self.device = backend, device
        self.title, self.place = f"{backend} plugin", "the stand-in runtime"
        self.session: Session | None = None
        self._shapes: list[Shape] = []
        self._built: _Built | None = None

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        shapes = [array.shape for array in arrays]
        plugin = self.build(shapes) if self.session is None or shapes != self._shapes else None
        try:
            with captured_stderr() as said:
                if plugin is not None:
                    self._open(plugin, shapes)
                assert self.session is not None
                results = self.session.run(*arrays)
        except RunError as error:
            self.op.evaluate(arrays, self.attrs)  # if the spec is at fault, this names its line
            last_words = said.getvalue().strip().splitlines()[-1:]
            raise RunError(f"the {self.title} failed: {last_words[0] if last_words else error}") from error
        if fallback := [line for line in said.getvalue().splitlines() if LEFT_TO_CPU in line]:
            self.session = None  # a node says this once
            raise RunError(f"the {self.title} did not run on the device: {fallback[0]}")
        if self.backend == "numpy":
            sys.stderr.write(said.getvalue())  # the spec's own prints
        return [result.reshape(shape) for result, shape in zip(results, self._output_shapes, strict=True)]

    @functools.cached_property
    def for_large_data(self) -> Runner:
        return KernelRunner(self.op, self.attrs, self.backend, self.device)

    def build(self, shapes: list[Shape]) -> Path:
        """The last plugin again, if it serves these shapes: even finding one in the cache takes a trace."""
        if self._built is None or not (self.backend == "numpy" or self._built.graph.serves(shapes)):
            path = build_plugin(
                self.op,
                self.backend,
                attrs=self.attrs,
                shapes=shapes,
                portable=False,
                verify=self.verifies_build,
            )
            self._built = _Built(path, self.op, self.attrs, shapes)
        return self._built.path

    def _open(self, plugin: Path, shapes: list[Shape]) -> None:
        from rknn_sobel.rknn.runtime.register import register
        from rknn_sobel.rknn.runtime.session import Session

        self.session = None
        self.close()
        self._output_shapes = self.op.output_shapes(shapes, self.attrs)
        model = one_node_model(self.op, shapes, self.attrs, self._output_shapes)
        session = self.enter_context(Session(model, device=self.device))
        register(session, plugin)
        self.session, self._shapes = session, shapes
        self.place = session.description
        if self.backend == "opencl":
            self.place += f", on the OpenCL device {session.device_name}"


class AscendRunner(Runner):
    """The generated project, or the one in ``folder``, in the emulator."""

    def __init__(self, op: Op, attrs: Attrs, soc: str | None = None, folder: Path | None = None) -> None:
        from rknn_sobel.ascend import chips

        super().__init__(op, attrs)
        self.soc, self.folder = soc and chips.chip_named(soc).soc, folder
        self.title = "Ascend C project" if folder is None else f"Ascend C project {folder}"
        self.place = f"our Ascend C emulator ({self.soc or chips.DEFAULT_SOC})"
        self._run: Any = None

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        if self.folder is not None:
            return self._run_folder(self.folder, arrays)
        from rknn_sobel.api import compile_op

        self._run = self._run or compile_op(
            self.op, "ascend", self.attrs, soc=self.soc, verify=self.verifies_build
        )
        return list(self.op.split_results(self._run(*arrays)))

    def _run_folder(self, folder: Path, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        from rknn_sobel.ascend.emulator.specs import ProjectOp

        self._run = self._run or ProjectOp(folder, self.op, self.soc)
        self.place = self._run.description
        return list(self._run(arrays, self.attrs))


def runner_for(
    op: Op,
    attrs: Attrs,
    backend: str,
    device: str | None = None,
    soc: str | None = None,
    project: Path | None = None,
) -> Runner:
    if backend == "ascend":
        return AscendRunner(op, attrs, soc, project)
    return PluginRunner(op, attrs, backend, device)
