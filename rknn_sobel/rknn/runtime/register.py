"""``rs.register``: ops, ``CustomOp``s and plugins onto a ``Session`` or an ``RKNNLite``."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rknn_sobel.errors import InputError
from rknn_sobel.rknn.plugin import BACKENDS, build_plugin
from rknn_sobel.rknn.runtime import lite
from rknn_sobel.rknn.runtime.callbacks import Callbacks
from rknn_sobel.rknn.runtime.custom_op import CustomOp
from rknn_sobel.rknn.runtime.ffi import Runtime, ffi, open_library
from rknn_sobel.rknn.runtime.registration import Entry, Registration
from rknn_sobel.rknn.runtime.session import Session
from rknn_sobel.rknn.runtime.spec_callbacks import custom_op_for
from rknn_sobel.rknn.standin.model import Node
from rknn_sobel.spec import Op
from rknn_sobel.support.files import StrPath

_ENTRY_POINTS = ("get_rknn_custom_op", "get_custom_op")
_BUILD_PACKAGES = ("ziglang", "jinja2", "filelock", "platformdirs")


def register(
    target: Any,
    *ops: Op | CustomOp | StrPath,
    backend: str = "cpu",
    attrs: Mapping[str, Any] | None = None,
) -> Registration:
    """Register specs, ``CustomOp``s and the paths of plugins on a ``Session`` or an ``RKNNLite``.

    Specs run on ``backend``. ``attrs`` are for the attributes that a node lacks, and for those that shape
    compiled code where the runtime does not list its nodes: only the stand-in does.
    """
    if backend not in BACKENDS:
        raise InputError(f"unknown backend {backend!r}. Choose one of {', '.join(BACKENDS)}.")
    if not ops:
        raise InputError("there is nothing to register. Give ops, CustomOps or the paths of plugins.")
    known = {name for op in ops if isinstance(op, Op) for name in op.attrs}
    if unknown := sorted((attrs or {}).keys() - known):
        raise InputError(
            f"no op here has an attribute {unknown[0]!r}. They have: {', '.join(sorted(known))}."
        )
    held: contextlib.AbstractContextManager[int]
    if isinstance(target, Session):
        runtime, held, registration = target.runtime, target.context(), target.registration
    elif hasattr(target, "rknn_runtime"):
        runtime, context, registration = lite.attach(target)
        held = contextlib.nullcontext(context)
    else:
        raise InputError(f"ops are registered on an rs.Session or an RKNNLite, not on {target!r:.60}.")

    entries = []
    for op in ops:
        if isinstance(op, CustomOp):
            entries.append(_from_callbacks(op, "custom", runtime, registration))
            continue
        if isinstance(op, Op):
            own_attrs = {name: value for name, value in (attrs or {}).items() if name in op.attrs}
            if backend == "numpy" or not _can_compile(op, backend):
                entries.append(_from_callbacks(custom_op_for(op, own_attrs), "numpy", runtime, registration))
                continue
            entry = _from_plugin(_build(op, backend, own_attrs, target), backend, runtime)
        elif isinstance(op, str | os.PathLike):
            entry = _from_plugin(Path(op), "plugin", runtime)
        else:
            raise InputError(f"{op!r:.60} cannot be registered. Give an op, a CustomOp or a plugin's path.")
        entries.append(entry if isinstance(target, Session) else lite.watched(entry, registration))

    op_types = [entry.op_type for entry in entries]
    if repeated := [op_type for op_type in op_types if op_types.count(op_type) > 1]:
        raise InputError(f"{repeated[0]} is given twice. Register one op for each type.")
    with held as context:
        registration.add(runtime, context, entries)
    return registration


def _can_compile(op: Op, backend: str) -> bool:
    for package in _BUILD_PACKAGES:
        try:
            importlib.import_module(package)
        except ImportError:
            warnings.warn(
                f"{op.name} falls back to the numpy backend, since {package} is not installed. For speed, "
                f"build a plugin on a PC (rknn-sobel build --backend {backend} --arch aarch64) and register "
                "its path.",
                RuntimeWarning,
                stacklevel=3,
            )
            return False
    return True


def _build(op: Op, backend: str, attrs: Mapping[str, Any], target: Any) -> Path:
    nodes = _nodes_of(op, attrs, target.nodes if isinstance(target, Session) else [])
    return build_plugin(op, backend, attrs=attrs, nodes=nodes, portable=False)


def _nodes_of(op: Op, defaults: Mapping[str, Any], nodes: Sequence[Node]) -> list[Node]:
    """The op's nodes, each with all of its attributes and no others."""
    result = []
    for node in nodes:
        if node.op_type in (op.op_type, op.name):
            own = {name: value for name, value in node.attrs.items() if name in op.attrs}
            result.append(dataclasses.replace(node, attrs=op.coerce_attrs({**defaults, **own})))
    return result


def _from_callbacks(op: CustomOp, backend: str, runtime: Runtime, registration: Registration) -> Entry:
    callbacks = Callbacks(op, runtime.function("rknn_custom_op_get_op_attr"), registration.report)
    return Entry(*callbacks.struct(), backend)


def _from_plugin(path: Path, backend: str, runtime: Runtime) -> Entry:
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
