"""``rs.register``: ops, ``CustomOp``s, plugins and bundles onto a ``Session`` or an ``RKNNLite``."""

from __future__ import annotations

import dataclasses
import importlib
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rknn_sobel.errors import InputError
from rknn_sobel.rknn.plugin import BACKENDS, build_plugin
from rknn_sobel.rknn.runtime import bundle, lite
from rknn_sobel.rknn.runtime.callbacks import Callbacks
from rknn_sobel.rknn.runtime.custom_op import CustomOp
from rknn_sobel.rknn.runtime.ffi import Runtime
from rknn_sobel.rknn.runtime.registration import Entry, Registration, load_plugin
from rknn_sobel.rknn.runtime.session import Session
from rknn_sobel.rknn.runtime.spec_callbacks import custom_op_for
from rknn_sobel.rknn.standin.model import Node
from rknn_sobel.spec import Op
from rknn_sobel.support.files import StrPath

_BUILD_PACKAGES = ("ziglang", "jinja2", "filelock", "platformdirs")


def register(
    target: Any,
    *ops: Op | CustomOp | StrPath,
    backend: str = "cpu",
    attrs: Mapping[str, Any] | None = None,
) -> Registration:
    """Register specs, ``CustomOp``s, and paths of plugins or bundles on a ``Session`` or an ``RKNNLite``.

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
    if isinstance(target, Session):
        runtime, registration = target.runtime, target.registration
    elif hasattr(target, "rknn_runtime"):
        runtime, context, registration = lite.attach(target)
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
            plugins = [load_plugin(_build(op, backend, own_attrs, target), backend, runtime)]
        elif isinstance(op, str | os.PathLike) and os.path.isdir(op):
            plugins = _from_bundle(bundle.Folder(Path(op)), target, runtime)
        elif isinstance(op, str | os.PathLike):
            plugins = [load_plugin(Path(op), "plugin", runtime)]
        else:
            raise InputError(f"{op!r:.60} cannot be registered. Give an op, a CustomOp or a plugin's path.")
        entries += [
            each if isinstance(target, Session) else lite.watched(each, registration) for each in plugins
        ]

    op_types = [entry.op_type for entry in entries]
    if repeated := [op_type for op_type in op_types if op_types.count(op_type) > 1]:
        raise InputError(f"{repeated[0]} is given twice. Register one op for each type.")
    if entries and isinstance(target, Session):
        target.add_ops(entries)
    elif entries:
        registration.add(runtime, context, entries)
    return registration


def _from_bundle(folder: bundle.Folder, target: Any, runtime: Runtime) -> list[Entry]:
    # An RKNNLite keeps what load_rknn read.
    if isinstance(model := getattr(target, "rknn_data", None), bytes) and model != folder.model():
        raise InputError(
            f"{folder.path}: this RKNNLite has another model. Give load_rknn the bundle's model.rknn."
        )
    return folder.entries(runtime)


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
