"""Builds the numpy plugin: a ``.so``, made with cffi's embedding, whose callbacks run a spec in Python."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cffi
import numpy as np
from cffi import recompiler

from rknn_sobel.rknn.ffi import ABI_HEADER, fixed_text
from rknn_sobel.rknn.plugin.numpy_snapshot import snapshot
from rknn_sobel.spec import Op, numpy2, vectors
from rknn_sobel.support import templates, toolchain
from rknn_sobel.support.cache import cached
from rknn_sobel.support.files import digest_of, resource

_HERE = Path(__file__).parent
_BOOTSTRAP = _HERE / "numpy_bootstrap.py"
_PREAMBLE = "numpy_preamble.c.j2"
_CALL = """
    int numpy_plugin_call(int callback, void *get_op_attr, void *context, void *inputs, uint32_t n_inputs,
                          void *outputs, uint32_t n_outputs);
"""
_FLAGS = ("-shared", "-fPIC", "-O2", "-s")


def build(
    op: Op, arch: str = "host", attrs: Mapping[str, Any] | None = None, cflags: Sequence[str] = ()
) -> Path:
    """The plugin, in the cache. ``attrs`` are used for the attributes that a node lacks."""
    values, python = op.coerce_attrs(attrs), _python_for(arch)
    payload = _payload(op, values)
    file_name = f"librkcst_{op.name.lower()[:200]}_numpy.so"

    def compile_into(folder: Path) -> None:
        arguments = _write(folder, payload | {"vectors": _vectors(op, values)}, python)
        toolchain.cc([*_FLAGS, *cflags, *arguments, "-o", folder / file_name], arch)

    sources = [resource("csrc/numpy_plugin"), resource("csrc/include"), Path(__file__), _BOOTSTRAP]
    key = [
        _digest(payload),
        python,
        toolchain.resolve_arch(arch),
        tuple(cflags),
        (cffi.__version__, np.__version__),
        digest_of([*sources, _HERE / "templates" / _PREAMBLE]),
    ]
    return cached("numpy-plugin", key, compile_into) / file_name


def write_sources(op: Op, folder: Path, attrs: Mapping[str, Any] | None = None) -> list[str]:
    """Write the generated C for this machine, and give the arguments with which any C compiler links it."""
    values = op.coerce_attrs(attrs)
    return _write(folder, _payload(op, values) | {"vectors": _vectors(op, values)}, _python_for("host"))


def _python_for(arch: str) -> str:
    """A plugin for this machine uses this environment. One for another machine looks when it starts."""
    return sys.executable if toolchain.resolve_arch(arch) == toolchain.resolve_arch("host") else ""


def _payload(op: Op, attrs: Mapping[str, Any]) -> dict[str, Any]:
    fixed_text(op.op_type, "an op's name")
    pickled, modules = snapshot(op, attrs)
    modules["rknn_sobel.rknn.ffi"]["variables"]["CARRIED_HEADER"] = resource(ABI_HEADER).read_text("ascii")
    return {"op_type": op.op_type, "has_attrs": bool(op.attrs), "op": pickled, "modules": modules}


def _vectors(op: Op, attrs: Mapping[str, Any]) -> bytes:
    """Empty where this Python has only NumPy 1, whose results prove nothing."""
    if not numpy2.IS_NUMPY_1:
        return vectors.make(op, attrs)
    empty = io.BytesIO()
    np.savez(empty)
    return empty.getvalue()


def _digest(payload: Mapping[str, Any]) -> str:
    return hashlib.sha256(ascii(payload).encode()).hexdigest()[:16]


def _write(folder: Path, payload: Mapping[str, Any], python: str) -> list[str]:
    # Two plugins in one process must not share a module name.
    module_name = f"_rknn_plugin_{_digest(payload)}"
    builder: Any = cffi.FFI()
    builder.embedding_api(_CALL)
    builder.embedding_init_code(f"{_BOOTSTRAP.read_text('ascii')}\nstart({module_name!r}, {payload!a})\n")
    preamble = templates.render(
        __package__, _PREAMBLE, op_type=payload["op_type"], python=os.fsencode(python)
    )
    generated = folder / "embedded.c"
    with contextlib.redirect_stdout(io.StringIO()):  # older cffi announces the file
        recompiler.make_c_source(builder, module_name, preamble, str(generated))  # type: ignore[attr-defined]

    shim = resource("csrc/numpy_plugin")
    return [
        *map(str, [generated, *sorted(shim.glob("*.c"))]),
        *(f"-I{include}" for include in (shim, resource("csrc/include"))),
        f"-Wl,--version-script={shim / 'exports.map'}",
        # Python keeps pointers into the plugin, so dlclose must leave it mapped.
        "-Wl,-z,nodelete",
        "-ldl",
        "-lpthread",
    ]
