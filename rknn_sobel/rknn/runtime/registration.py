"""What one RKNN context has registered: the structs, all that they point to, and the failures."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rknn_sobel.errors import InputError
from rknn_sobel.rknn.runtime.ffi import Runtime, abi, ffi, open_library, text_of
from rknn_sobel.support.forks import claim_opencl

_ENTRY_POINTS = ("get_rknn_custom_op", "get_custom_op")


@dataclass(frozen=True)
class Entry:
    """A ``rknn_custom_op *``, the objects that it points into, and the backend that it came from."""

    struct: Any
    kept: list[Any]
    backend: str

    @property
    def op_type(self) -> str:
        return text_of(self.struct.op_type)


def load_plugin(path: Path, backend: str, runtime: Runtime) -> Entry:
    if ".so" not in path.suffixes and (path.suffix == ".py" or not path.exists()):
        raise InputError(f"{path}: no such plugin. For a spec, pass rs.load_op({str(path)!r}).")
    try:
        library = open_library(path)
    except InputError as error:
        if "undefined symbol: rknn_" not in str(error):
            raise
        # A plugin written for a host that links to librknnrt expects its symbols to be global.
        ffi.dlopen(runtime.path, ffi.RTLD_NOW | ffi.RTLD_GLOBAL | ffi.RTLD_NODELETE)
        library = open_library(path)
    for name in _ENTRY_POINTS:
        if hasattr(library, name) and (struct := getattr(library, name)()):
            return Entry(struct, [library], backend)
    raise InputError(f"{path}: is not a plugin (no {_ENTRY_POINTS[0]}). Make one with: rknn-sobel build")


class Registration:
    """The result of ``rs.register``. The target keeps it, so dropping it is safe."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        # Replaced ops stay alive too: a duplicate context may still call them.
        self._kept: list[Entry] = []
        # The first failure of each thread. Later ones follow from it, or repeat it.
        self._failures: dict[int, BaseException] = {}
        self._has_gpu_op = False

    @property
    def backends(self) -> dict[str, str]:
        """For each op type: ``cpu``, ``opencl``, ``numpy``, ``custom`` or ``plugin``."""
        return {op_type: entry.backend for op_type, entry in self._entries.items()}

    def __repr__(self) -> str:
        return f"<Registration {self.backends}>"

    def raise_if_failed(self) -> None:
        """Raise the first failure of a callback since the last time that one was raised."""
        failure = self._failures.pop(threading.get_ident(), None)
        for thread in list(self._failures):
            failure = failure or self._failures.pop(thread, None)
        if failure is not None:
            raise failure

    def check_process(self) -> None:
        """Raise where the runtime would hang in OpenCL."""
        if self._has_gpu_op:
            claim_opencl()

    def report(self, failure: BaseException) -> None:
        self._failures.setdefault(threading.get_ident(), failure)

    def guarded(self, call: Callable[..., None], *arguments: Any) -> None:
        """Make an API call that runs callbacks. What they raised comes before the bare return code."""
        try:
            call(*arguments)
        finally:
            failure = self._failures.pop(threading.get_ident(), None)
            if failure is not None:
                raise failure from failure.__cause__

    def add(self, runtime: Runtime, context: int, entries: Iterable[Entry]) -> None:
        """Register these with the earlier ones, since only one call can replace several standard ops."""
        new = {entry.op_type: entry for entry in entries}
        self._kept += new.values()
        self._has_gpu_op |= any(entry.struct.target == abi.RKNN_TARGET_TYPE_GPU for entry in new.values())
        self.check_process()
        merged = self._entries | new
        structs = ffi.new("rknn_custom_op[]", [entry.struct[0] for entry in merged.values()])

        def call() -> None:
            runtime.call("rknn_register_custom_ops", context, structs, len(merged))
            self._entries = merged

        self.guarded(call)
