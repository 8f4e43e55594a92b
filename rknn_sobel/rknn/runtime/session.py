"""``rs.Session``: a model in librknnrt, Rockchip's or the stand-in."""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel import targets
from rknn_sobel.errors import Error, InputError, RunError, ToolMissingError
from rknn_sobel.rknn import standin
from rknn_sobel.rknn.loaded_model import LoadedModel
from rknn_sobel.rknn.runtime import bundle, frames, locate
from rknn_sobel.rknn.runtime.context import Context, Size
from rknn_sobel.rknn.runtime.ffi import Runtime, abi, ffi, fixed_text, load_runtime, text_of
from rknn_sobel.rknn.runtime.registration import Entry, Registration
from rknn_sobel.rknn.standin.model import MAGIC, Node, read_nodes
from rknn_sobel.spec import Shape
from rknn_sobel.support.files import StrPath, read_bytes

_RKNN_MAGICS = (b"RKNN", b"CYPTRKNN")  # the second is an encrypted model
# One that runs and one that waits, so that no core is idle while the caller works.
_FRAMES_PER_CORE = 2


class Session(LoadedModel):
    """``rknn_init`` to ``rknn_destroy``, as a context manager.

    ``model`` is a bundle's folder, whose plugins are then registered, or bytes or a path: a ``.rknn`` file
    for Rockchip's runtime; a stand-in model, or an ONNX model made only of custom nodes, for the stand-in.
    ``runtime`` is the path of ``librknnrt.so``. Without it ``RKNN_SOBEL_RUNTIME`` is used; without that, the
    board's own for a ``.rknn`` model, and the stand-in for any other. A stand-in model runs nowhere else, so
    the variable does not apply to one. ``device`` picks the stand-in's OpenCL device, by its number or part
    of its name. With ``cores`` above 1 there is a context on each of that many NPU cores.
    """

    def __init__(
        self,
        model: bytes | StrPath,
        runtime: StrPath | None = None,
        device: int | str | None = None,
        cores: int = 1,
    ) -> None:
        is_bundle = isinstance(model, str | os.PathLike) and os.path.isdir(model)
        folder = bundle.Folder(Path(model)) if is_bundle else None  # type: ignore[arg-type]
        _check_cores(cores, folder.manifest.platform if folder else None)
        path, data = (folder.path, folder.model()) if folder else _read(model)
        try:
            self.runtime = _choose_runtime(runtime, data)
            with _naming(path):
                data = _model_for(self.runtime, path, data)
        except ModuleNotFoundError as error:  # as on a board, which has only cffi and NumPy
            raise ToolMissingError(
                f"{path or 'the model'}: is not a .rknn model, and the stand-in runtime needs {error.name}. "
                f"Run rknn-sobel convert on a PC, or: pip install {error.name}"
            ) from None
        self.registration, self.cores = Registration(), int(cores)
        self._contexts: list[Context] = []
        self._idle: queue.SimpleQueue[Context] = queue.SimpleQueue()
        self._thread = threading.local()
        with contextlib.ExitStack() as cleanup, _naming(path):
            cleanup.callback(self.close)
            for core in range(cores):
                self._add_context(data, core, device)
            if folder and (entries := folder.entries(self.runtime)):
                self.add_ops(entries)
            first = self._contexts[0]
            self._sizes = folder.sizes(first.sizes()) if folder else first.sizes()
            version = first.query(abi.RKNN_QUERY_SDK_VERSION, "rknn_sdk_version *")
            cleanup.pop_all()
        #: The model's nodes. Rockchip's runtime does not tell, so there this is empty.
        self.nodes: list[Node] = read_nodes(data) if self.runtime.is_standin else []
        self.inputs, self.outputs, self.warnings = self._sizes[0].inputs, self._sizes[0].outputs, []
        self.description = (
            "the stand-in runtime"
            if self.runtime.is_standin
            else f"Rockchip's runtime {text_of(version.api_version).partition(' ')[0]} ({self.runtime.path})"
        )

    def _add_context(self, model: bytes, core: int, device: int | str | None) -> None:
        """Each is made with ``rknn_init``, since duplicates would share their custom nodes."""
        self._contexts.append(context := Context(self.runtime, model, self.registration))
        self._idle.put(context)
        with context.held() as handle:
            if device is not None and self.runtime.is_standin:
                self.runtime.call("rknn_standin_choose_device", handle, fixed_text(str(device), "device"))
            try:
                if self.cores > 1:
                    self.runtime.call("rknn_set_core_mask", handle, 1 << core)
            except Error as error:
                raise InputError(f"NPU core {core} cannot be chosen ({error}) Use fewer cores.") from None

    def __repr__(self) -> str:
        return f"<Session in {self.description}{'' if self._contexts[0].is_open else ', closed'}>"

    @property
    def sizes(self) -> list[list[Shape]]:
        """The input shapes of each size that the model was converted for. ``input_shapes`` is the first."""
        return [[tensor.shape for tensor in size.inputs] for size in self._sizes]

    @property
    def device_name(self) -> str:
        """The OpenCL device that the stand-in runs GPU ops on. Empty until one is registered."""
        name = ffi.new("char[]", abi.RKNN_MAX_NAME_LEN)
        if self.runtime.is_standin:
            with self.context() as context:
                self.runtime.call("rknn_standin_device_name", context, name, len(name))
        return text_of(name)

    @property
    def compute_seconds(self) -> float | None:
        """How long the last run spent in ``compute`` callbacks. Only the stand-in tells."""
        if not self.runtime.is_standin:
            return None
        seconds = ffi.new("double *")
        with self.context() as context:
            self.runtime.call("rknn_standin_compute_seconds", context, seconds)
        return seconds[0]

    @contextlib.contextmanager
    def context(self) -> Iterator[int]:
        """The first core's ``rknn_context``, held for this thread, for calls of your own to the C API."""
        with self._entered(), self._contexts[0].held() as handle:
            yield handle

    def add_ops(self, entries: Sequence[Entry]) -> None:
        """What ``rs.register`` does in the end, on every core."""
        with self._entered():
            for context in self._contexts:
                with context.held() as handle:
                    self.registration.add(self.runtime, handle, entries)

    def run(self, *arrays: Any, **named: Any) -> list[np.ndarray]:
        """Run the model on a free core, at the size that the inputs have. They may be given by name.

        A bundle's results have the ONNX model's dtypes, and any other model's are float32.
        """
        return self._run(self._arrays(frames.in_order([t.name for t in self.inputs], arrays, named)))

    def map(self, inputs: Iterable[Any]) -> Iterator[list[np.ndarray]]:
        """``run`` for each frame, on all cores at once, with the results in the frames' order.

        A frame is an array, a tuple of them, or a mapping by name. It is copied, so a camera may use its
        buffer again. At most two frames for each core are taken ahead of the results.
        """
        waiting: deque[Future[list[np.ndarray]]] = deque()
        self._check_caller()
        pool = ThreadPoolExecutor(self.cores, "rknn-core")
        try:
            for future in self._submit_each(inputs, pool):
                waiting.append(future)
                while waiting and (len(waiting) == _FRAMES_PER_CORE * self.cores or waiting[0].done()):
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _submit_each(self, inputs: Iterable[Any], pool: ThreadPoolExecutor) -> Iterator[Future]:
        """A failure of the source, or a bad frame, takes its turn behind the results before it."""
        try:
            for frame in inputs:
                yield pool.submit(self._run_buffers, *self._own_buffers(frame))
        except Exception as error:
            failed: Future = Future()
            failed.set_exception(error)
            yield failed

    def _own_buffers(self, frame: Any) -> tuple[Size, list[np.ndarray]]:
        names = [tensor.name for tensor in self.inputs]
        arrays = self._arrays(frames.in_order(names, frames.split(frame, len(names)), {}))
        size, buffers = frames.fit(self._sizes, arrays)
        return size, [
            b.copy() if np.may_share_memory(a, b) else b for a, b in zip(arrays, buffers, strict=True)
        ]

    def _run(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        return self._run_buffers(*frames.fit(self._sizes, arrays))

    def _run_buffers(self, size: Size, buffers: list[np.ndarray]) -> list[np.ndarray]:
        with self._entered():
            context = self._idle.get()
            try:
                return context.run(size, buffers)
            finally:
                self._idle.put(context)

    def close(self) -> None:
        """Destroy the contexts, and raise what a ``destroy`` callback raised. Closing again does nothing."""
        if any(context.is_open for context in self._contexts):
            with self._entered(), contextlib.ExitStack() as closing:
                for context in self._contexts:
                    closing.callback(context.close)

    def _check_caller(self) -> None:
        if getattr(self._thread, "is_inside", False):
            raise RunError("a callback cannot use the session that is calling it.")

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        self._check_caller()
        self._thread.is_inside = True
        try:
            yield
        finally:
            self._thread.is_inside = False


def _check_cores(cores: int, platform: str | None) -> None:
    chip = targets.PLATFORMS.get(platform or "")
    most = chip.npu_cores if chip else max(each.npu_cores for each in targets.PLATFORMS.values())
    if not isinstance(cores, int | np.integer) or not 1 <= cores <= most:
        whose = f"the {platform}'s NPU has" if chip else "an NPU has at most"
        raise InputError(f"cores={cores!r}: {whose} {most}. Give a number from 1 to that.")


def _read(model: bytes | StrPath) -> tuple[Path | None, bytes]:
    if serialize := getattr(model, "SerializeToString", None):  # an onnx.ModelProto
        model = serialize()
    path = Path(model) if isinstance(model, str | os.PathLike) else None
    if path is None and not isinstance(model, bytes | bytearray | memoryview):
        raise InputError(f"a model is bytes or a path, not {model!r:.60}. For an op, use rs.one_node_model.")
    data = read_bytes(path, "Name a model file.") if path else bytes(model)  # type: ignore[arg-type]
    # rknn_init takes a size of 0 to mean that it was given a path.
    if not 0 < len(data) < 2**32:
        raise InputError(f"{path or 'the model'}: is empty, or over 4 GiB. Name a model file.")
    return path, data


@contextlib.contextmanager
def _naming(path: Path | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if path is None or str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from None


def _choose_runtime(path: StrPath | None, model: bytes) -> Runtime:
    if not path and not model.startswith(MAGIC):
        path = locate.find_runtime() if model.startswith(_RKNN_MAGICS) else locate.named_runtime()
    return load_runtime(Path(path or standin.library()).expanduser().absolute())


def _model_for(runtime: Runtime, path: Path | None, data: bytes) -> bytes:
    is_rknn = data.startswith(_RKNN_MAGICS)
    if is_rknn and runtime.is_standin:
        raise InputError(
            "the stand-in cannot run a .rknn model. Name Rockchip's librknnrt.so as the runtime."
        )
    if not is_rknn and not runtime.is_standin:
        raise InputError("Rockchip's runtime loads only .rknn models. Make one with: rknn-sobel convert")
    if is_rknn or data.startswith(MAGIC):
        return data
    from rknn_sobel.rknn.standin import from_onnx

    return from_onnx.convert(path or data)
