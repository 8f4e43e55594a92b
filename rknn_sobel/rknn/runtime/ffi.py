"""librknnrt's C API in cffi's ABI mode: the types, loading a library, and return codes as exceptions."""

from __future__ import annotations

import functools
import hashlib
import threading
from pathlib import Path
from typing import Any

import cffi

from rknn_sobel.errors import Error, InputError, RunError, ToolMissingError
from rknn_sobel.rknn import elf
from rknn_sobel.rknn.abi import HEADER
from rknn_sobel.support.files import read_bytes, resource

# The numpy plugin has no files of ours on disk. It puts the header's text here before this module runs.
_header: str = globals().get("CARRIED_HEADER") or resource(HEADER).read_text(encoding="ascii")

ffi: Any = cffi.FFI()
ffi.cdef(_header.partition("/* cffi: begin */")[2].partition("/* cffi: end */")[0])
ffi.cdef(
    """
    rknn_custom_op *get_rknn_custom_op(void);
    rknn_custom_op *get_custom_op(void);
    void rknn_standin_capture_error(char *buffer, uint32_t size);
    int rknn_standin_choose_device(rknn_context context, const char *wanted);
    int rknn_standin_compute_seconds(rknn_context context, double *seconds);
    int rknn_standin_device_name(rknn_context context, char *buffer, uint32_t size);
    """
)
#: The header's constants, as ``abi.RKNN_TARGET_TYPE_GPU``.
abi: Any = ffi.dlopen(None)

_FAILURES: dict[int, tuple[type[Error], str]] = {
    abi.RKNN_ERR_FAIL: (RunError, "the runtime or a plugin has logged the cause"),
    abi.RKNN_ERR_TIMEOUT: (RunError, "it timed out"),
    abi.RKNN_ERR_DEVICE_UNAVAILABLE: (ToolMissingError, "the NPU is unavailable. Check its kernel driver"),
    abi.RKNN_ERR_MALLOC_FAIL: (RunError, "it ran out of memory"),
    abi.RKNN_ERR_PARAM_INVALID: (InputError, "an argument is invalid"),
    abi.RKNN_ERR_MODEL_INVALID: (InputError, "the model is invalid. Make one with: rknn-sobel convert"),
    abi.RKNN_ERR_CTX_INVALID: (RunError, "the context is invalid"),
    abi.RKNN_ERR_INPUT_INVALID: (InputError, "an input is invalid"),
    abi.RKNN_ERR_OUTPUT_INVALID: (InputError, "an output is invalid"),
    abi.RKNN_ERR_DEVICE_UNMATCH: (ToolMissingError, "the runtime and the NPU driver differ. Update both"),
    abi.RKNN_ERR_TARGET_PLATFORM_UNMATCH: (InputError, "the model is for another chip. Convert it again"),
}

_opening = threading.Lock()
#: For each path, the hash of each file that was loaded from it, by inode. A loaded file keeps its inode.
_versions: dict[Path, dict[int, bytes]] = {}
# cffi never lets go of what it has opened, so each is opened once.
_libraries: dict[tuple[Path, int, Any], Any] = {}


class Runtime:
    """A loaded librknnrt, Rockchip's or the stand-in."""

    def __init__(self, lib: Any, path: str) -> None:
        self.lib, self.path = lib, path
        self.is_standin = hasattr(lib, "rknn_standin_capture_error")
        self._thread = threading.local()

    def function(self, name: str) -> Any:
        if not hasattr(self.lib, name):
            raise ToolMissingError(
                f"{self.path}: has no {name}. Use librknnrt.so 1.6.0 or later (rv1106's has no custom ops)."
            )
        return getattr(self.lib, name)

    def call(self, name: str, *arguments: Any) -> None:
        """Call an API function. This is the one place where a return code becomes an exception."""
        function = self.function(name)
        detail = ffi.new("char[2048]")
        # Calls nest: a callback, or the garbage collector during one, may close another session.
        outer = getattr(self._thread, "detail", None)
        self._capture_error(detail)
        try:
            code = function(*arguments)
        finally:
            self._capture_error(outer)
        if code != abi.RKNN_SUCC:
            kind, meaning = _FAILURES.get(code, (RunError, "see the runtime's log"))
            raise kind(f"{name} returned {code}: {' '.join(text_of(detail).split()) or meaning}.")

    def _capture_error(self, detail: Any) -> None:
        self._thread.detail = detail
        if self.is_standin:
            self.lib.rknn_standin_capture_error(*((ffi.NULL, 0) if detail is None else (detail, len(detail))))


@functools.cache
def load_runtime(path: Path) -> Runtime:
    """The runtime at an absolute path. It stays loaded: plugins keep pointers into it."""
    lib = open_library(path)
    if not hasattr(lib, "rknn_init"):
        raise InputError(f"{path}: is not an RKNN runtime (it has no rknn_init). Name librknnrt.so.")
    return Runtime(lib, str(path))


def open_library(path: Path, declared: Any = ffi) -> Any:
    """``dlopen`` with ``RTLD_LOCAL``, as RKNNLite and Rockchip's samples do. ``declared`` knows its calls.

    It stays loaded. A file that has been replaced since is loaded anew, beside the old one.
    """
    data, place = _read_library(path), path.absolute()
    digest, inode = hashlib.sha256(data).digest(), path.stat().st_ino
    with _opening:
        digests = _versions.setdefault(place, {})
        if digests.get(inode, digest) != digest:
            raise InputError(
                f"{path}: was written over while this process has it loaded. Start Python again."
            )
        if (key := (place, inode, declared)) not in _libraries:
            # dlopen hands out what it has loaded under the same name, so each version has a name of its own.
            version = [*digests, inode].index(inode)
            _libraries[key] = _dlopen(declared, f"{place.parent}/{'./' * version}{place.name}", path)
            digests[inode] = digest
        return _libraries[key]


def _dlopen(declared: Any, name: str, path: Path) -> Any:
    try:
        return declared.dlopen(name, ffi.RTLD_NOW | ffi.RTLD_LOCAL)
    except (OSError, UnicodeError) as error:
        reason = str(error).partition(".  Additionally")[0].rpartition(f"{path.name}: ")[2]
        raise InputError(f"{path}: cannot be loaded ({reason}). Build it for this machine.") from None


def _read_library(path: Path) -> bytes:
    fix = "Name a .so file."
    arch = elf.library_arch(data := read_bytes(path, fix), str(path), fix)
    if (ours := elf.own_arch()) and arch != ours:
        raise InputError(
            f"{path}: is built for {arch}, but this is {ours}. Load it on the board, or under qemu with: "
            "rknn-sobel run --model"
        )
    return data


def text_of(chars: Any) -> str:
    """A C array of ``char`` as text."""
    return ffi.string(chars).decode(errors="replace")


def fixed_text(text: str, what: str) -> bytes:
    """Text for one of the ABI's ``char[256]`` fields."""
    if not isinstance(text, str) or "\0" in text or len(text.encode()) >= abi.RKNN_MAX_NAME_LEN:
        raise InputError(f"{what} must be text of under {abi.RKNN_MAX_NAME_LEN} bytes, not {text!r:.60}.")
    return text.encode()
