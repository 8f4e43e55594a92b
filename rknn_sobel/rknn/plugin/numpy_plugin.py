"""Builds the numpy plugin: a ``.so``, made with cffi's embedding, whose callbacks run a spec in Python."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cffi
import numpy as np
from cffi import recompiler

from rknn_sobel.rknn.abi import HEADER
from rknn_sobel.rknn.plugin import linking, numpy_rehearsal
from rknn_sobel.rknn.plugin.numpy_snapshot import snapshot
from rknn_sobel.spec import Attrs, Op, numpy2, vectors
from rknn_sobel.support import templates, toolchain
from rknn_sobel.support.cache import cached
from rknn_sobel.support.files import resource
from rknn_sobel.targets import ARCHES

_BOOTSTRAP = Path(__file__).with_name("numpy_bootstrap.py")
_CALL = """
    int numpy_plugin_call(int callback, void *get_op_attr, void *context, void *inputs, uint32_t n_inputs,
                          void *outputs, uint32_t n_outputs);
"""


def build(
    op: Op, file_name: str, arch: str, attrs: Attrs, portable: bool = True, native: bool = False
) -> Path:
    """The library, in the cache. Unless ``portable``, its spec may read this machine's files."""
    payload = _payload(op, attrs)
    key: list[object] = [_digest(payload), _python_for(arch), cffi.__version__, np.__version__]
    if portable:
        cached("rehearsed", key[:1], lambda _: numpy_rehearsal.check(op, payload))
    sources = [resource("csrc/numpy_plugin")]
    generate = functools.partial(write, op, attrs, arch=arch, native=native)
    return linking.build(file_name, arch, generate, [*key, native], sources)


def _python_for(arch: str) -> str:
    """A plugin for this machine uses this environment. One for another machine looks when it starts."""
    return sys.executable if toolchain.resolve_arch(arch) == toolchain.resolve_arch("host") else ""


def _payload(op: Op, attrs: Attrs) -> dict[str, Any]:
    pickled, modules = snapshot(op, attrs)
    modules["rknn_sobel.rknn.runtime.ffi"]["variables"]["CARRIED_HEADER"] = resource(HEADER).read_text(
        "ascii"
    )
    return {"op_type": op.op_type, "has_attrs": bool(op.attrs), "op": pickled, "modules": modules}


def _vectors(op: Op, attrs: Attrs) -> bytes:
    """Empty where this Python has only NumPy 1, whose results prove nothing."""
    if not numpy2.IS_NUMPY_1:
        return vectors.make(op, attrs)
    empty = io.BytesIO()
    np.savez(empty)
    return empty.getvalue()


def _digest(payload: Mapping[str, Any]) -> str:
    parts = {name: hashlib.sha256(v).digest() if isinstance(v, bytes) else v for name, v in payload.items()}
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def write(op: Op, attrs: Attrs, folder: Path, arch: str = "host", native: bool = False) -> list[str]:
    """Write the generated C, and give the arguments with which any C compiler links the plugin."""
    payload, python = _payload(op, attrs) | {"vectors": _vectors(op, attrs)}, _python_for(arch)
    # Two plugins in one process must not share a module name.
    module_name = f"_rknn_plugin_{_digest(payload)}"
    builder: Any = cffi.FFI()
    builder.embedding_api(_CALL)
    # As text, a table would take hundreds of times its size to compile.
    blobs = {name: payload.pop(name) for name in ("op", "vectors")}
    for name, data in blobs.items():
        (folder / f"carried_{name}.bin").write_bytes(data)
        builder.cdef(f"extern const unsigned char carried_{name}[{len(data)}];")
    start = f"start({module_name!r}, {payload!a}, {list(blobs)})"
    builder.embedding_init_code(f"{_BOOTSTRAP.read_text('ascii')}\n{start}\n")
    sizes = {name: len(data) for name, data in blobs.items()}
    preamble = templates.render(
        __package__,
        "numpy_preamble.c.j2",
        op_type=payload["op_type"],
        python=os.fsencode(python),
        blobs=sizes,
    )
    generated = folder / "embedded.c"
    with contextlib.redirect_stdout(io.StringIO()):  # older cffi announces the file
        recompiler.make_c_source(builder, module_name, preamble, str(generated))

    shim, multiarch = resource("csrc/numpy_plugin"), ARCHES[toolchain.resolve_arch(arch)].multiarch
    sources = [generated, *sorted(shim.glob("*.c")), *linking.native_sources(native)]
    sources += [resource("csrc/plugin/message.c"), resource("csrc/cpu/scratch.c")] * native
    return [f'-DMULTIARCH="{multiarch}"', *linking.arguments(sources, [shim, folder])]
