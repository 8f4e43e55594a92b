"""The public calls that choose a built-in op or a backend."""

from __future__ import annotations

import difflib
import functools
import importlib
import os
import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rknn_sobel import ops
from rknn_sobel.errors import InputError, SpecError
from rknn_sobel.spec import Op, loading

if TYPE_CHECKING:
    from rknn_sobel.oracle.builds import Build

BACKENDS = ("numpy", "cpu", "opencl", "ascend")
DEFAULT_OP = "SobelCustom"


@functools.cache
def builtin_ops() -> dict[str, Op]:
    """The ops in ``rknn_sobel.ops``, by name."""
    names = [module.name for module in pkgutil.iter_modules(ops.__path__)]
    modules = [importlib.import_module(f"{ops.__name__}.{name}") for name in names]
    return {op.name: op for module in modules for op in loading.ops_in(module)}


def load_op(ref: str | os.PathLike[str] | Op) -> Op:
    """An op, from "SobelCustom", "ops.py", "ops.py:Threshold" or "package.module:Threshold"."""
    if isinstance(ref, Op):
        return ref
    if not isinstance(ref, str | os.PathLike):
        fix = "Decorate the function with @rs.op(...)" if callable(ref) else "Give a name or a path"
        raise SpecError(f"{ref!r} is not an op. {fix}.")
    text = os.fspath(ref)
    if text in builtin_ops():
        return builtin_ops()[text]
    has_name = ":" in text and not os.path.isfile(text)
    source, _, name = text.rpartition(":") if has_name else (text, "", "")
    if source.endswith(".py") or os.sep in source or os.path.isfile(source):
        return loading.find_op(loading.load_file(Path(source).expanduser()), name, source)
    if (has_name or "." in source) and all(part.isidentifier() for part in source.split(".")):
        return loading.find_op(loading.load_module(source), name, source)
    if os.path.isfile(f"{text}.py"):
        raise SpecError(f"no op is called {text!r}. Did you mean {text}.py?")
    near = difflib.get_close_matches(text, builtin_ops(), n=1)
    hint = f"Did you mean {near[0]}?" if near else f"Built in: {', '.join(sorted(builtin_ops()))}."
    raise SpecError(f"no op is called {text!r}. {hint} For your own, give FILE.py or FILE.py:Name.")


def compile_op(
    op: Op,
    backend: str = "cpu",
    attrs: Mapping[str, Any] | None = None,
    *,
    threads: int | None = None,
    device: Any = None,
    soc: str | None = None,
    verify: bool = True,
) -> Callable[..., Any]:
    """``Op.compile``, with the attributes in a mapping. Only ``check`` does without ``verify``."""
    from rknn_sobel.compiled import CompiledOp, InterpretedOp
    from rknn_sobel.oracle import build_check

    if backend not in BACKENDS:
        raise InputError(f"unknown backend {backend!r}. Choose one of {', '.join(BACKENDS)}.")
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise InputError(f"threads must be 1 or more, or None to choose by size, not {threads!r}.")
    values = op.coerce_attrs(attrs)
    if backend == "numpy":
        return InterpretedOp(op, values)
    kernel = importlib.import_module(f"rknn_sobel.{backend}").Kernel
    option = {"cpu": threads, "opencl": device, "ascend": soc or "kirinx90"}[backend]

    def verify_build(build: Build) -> None:
        if verify:
            built = build.make_kernel() if build.make_kernel else None
            device_name = getattr(getattr(built, "device", None), "name", None)
            build_check.verify([build], backend, (device_name, soc))

    return CompiledOp(op, values, backend, lambda graph: kernel(graph, option), verify_build)
