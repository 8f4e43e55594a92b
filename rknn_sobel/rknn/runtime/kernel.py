"""``rs.load_kernel``: a library from ``rknn-sobel build --standalone``, called with cffi and NumPy alone."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from rknn_sobel.errors import InputError, RunError
from rknn_sobel.rknn.runtime.ffi import open_library
from rknn_sobel.spec import Shape, arguments
from rknn_sobel.spec.attributes import Attribute
from rknn_sobel.spec.signature import DTYPES, parse_signature
from rknn_sobel.support.files import StrPath, resource

_FORMAT = 1
_MEMBERS = {int: "integer", float: "real", str: "text"}
# rs_dtype has the order of DTYPES.
_CODES = {np.dtype(name): code for code, name in enumerate(DTYPES, 1)}


@functools.cache
def _ffi() -> Any:
    ffi = cffi.FFI()
    lines = resource("csrc/standalone/rs_array.h").read_text("ascii").splitlines()
    ffi.cdef("\n".join(line for line in lines if not line.startswith("#")))
    ffi.cdef(
        """
        typedef union { int64_t integer; float real; const char *text; } rs_element;
        typedef struct { uint32_t count; const rs_element *items; } rs_value;
        const char *rs_kernel_description(void);
        int rs_kernel_shapes(rs_array **arrays, const rs_value *attrs, rs_error *error);
        int rs_kernel_run(rs_array **arrays, const rs_value *attrs, int threads, rs_error *error);
        """
    )
    return ffi


def load_kernel(path: StrPath, threads: int | None = None) -> Kernel:
    """The library as ``f(*arrays, out=None, **attrs)``. ``threads=None`` picks their number by size."""
    if threads is not None and not (isinstance(threads, int) and 1 <= threads < 2**31):
        raise InputError(f"threads must be 1 or more, or None to choose by size, not {threads!r}.")
    return Kernel(Path(path).expanduser(), threads or 0)


class Kernel:
    """Any number of threads may call it at once, and it runs without Python's lock."""

    def __init__(self, path: Path, threads: int) -> None:
        self._library, self._threads = open_library(path, _ffi()), threads
        if not hasattr(self._library, "rs_kernel_description"):
            raise InputError(
                f"{path}: is not a standalone kernel. Make one with: rknn-sobel build --standalone"
            )
        facts = json.loads(_ffi().string(self._library.rs_kernel_description()))
        if facts["format"] != _FORMAT:
            raise InputError(
                f"{path}: has format {facts['format']}, and this reads {_FORMAT}. Upgrade rknn-sobel."
            )
        self.name: str = facts["name"]
        self.inputs, self.outputs = (
            [parse_signature(name, signature, optional=optional) for name, signature, optional in facts[side]]
            for side in ("inputs", "outputs")
        )
        defaults = {name: tuple(v) if isinstance(v, list) else v for name, v in facts["attrs"].items()}
        self._attrs = {name: Attribute.from_default(name, value) for name, value in defaults.items()}
        self._adjustable: list[str] = facts["adjustable"]
        self._defaults = self._values({})

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(f"{t.name}: {t}" for t in side) for side in (self.inputs, self.outputs))
        return f"<Kernel {self.name}({inputs}) -> {outputs}>"

    def __call__(self, /, *arrays: Any, out: Any = None, **attrs: Any) -> Any:
        ffi = _ffi()
        inputs = [arguments.plain(x) for x in arguments.checked(self.name, self.inputs, arrays)]
        values, _kept = self._values(attrs) if attrs else self._defaults
        described = [self._describe(array) for array in inputs] + [ffi.NULL] * (
            len(self.inputs) - len(inputs)
        )
        results = [ffi.new("rs_array *") for _ in self.outputs]
        self._call(self._library.rs_kernel_shapes, described + results, values)
        shapes: list[Shape] = [tuple(result.shape[0 : result.rank]) for result in results]

        targets = arguments.targets(self.name, self.outputs, out, shapes)
        outputs = arguments.buffers(self.outputs, shapes, targets, inputs)
        self._call(
            self._library.rs_kernel_run, described + list(map(self._describe, outputs)), values, self._threads
        )
        return arguments.deliver(outputs, targets)

    def _describe(self, array: np.ndarray) -> Any:
        described = _ffi().new("rs_array *", {"dtype": _CODES[array.dtype], "rank": array.ndim})
        described.data = _ffi().cast("void *", array.ctypes.data)
        described.shape = array.shape[: len(described.shape)]
        return described

    def _call(self, function: Any, arrays: Sequence[Any], *others: Any) -> None:
        error = _ffi().new("rs_error *")
        if status := function(arrays, *others, error):
            kind = RunError if status == self._library.RS_ERROR_MEMORY else InputError
            raise kind(f"{self.name}: {_ffi().string(error.text).decode(errors='replace')}")

    def _values(self, given: Mapping[str, Any]) -> tuple[Any, list[Any]]:
        """An ``rs_value`` for each attribute, and all that they point to."""
        if unknown := sorted(given.keys() - self._attrs.keys()):
            known = ", ".join(self._attrs) or "none"
            raise InputError(f"{self.name} has no attribute {unknown[0]!r}. It has: {known}.")
        ffi, values, kept = _ffi(), [], []
        for name, attr in self._attrs.items():
            value = attr.coerce(given.get(name, attr.default))
            items, usual = (v if isinstance(v, tuple) else (v,) for v in (value, attr.default))
            if len(items) != len(usual) or (name not in self._adjustable and repr(items) != repr(usual)):
                raise InputError(
                    f"{self.name}: was built for {name}={attr.default!r}. Run rknn-sobel build --standalone "
                    f"again, with --attr {name}={','.join(map(str, items))}"
                )
            elements = [ffi.new("char[]", item.encode()) if isinstance(item, str) else item for item in items]
            array = ffi.new("rs_element[]", [{_MEMBERS[attr.kind]: element} for element in elements])
            kept += [elements, array]
            values.append((len(items), array))
        return ffi.new("rs_value[]", values), kept
