"""The source of a spec, for a project's ``gen_data.py`` to run where rknn-sobel is not installed."""

from __future__ import annotations

import inspect
import linecache
import sys
import types
from pathlib import Path

from rknn_sobel.spec import Op


def spec_files(op: Op) -> dict[str, bytes]:
    """The spec's file first, and then the modules beside it that it uses, by their paths from its folder."""
    source = op.source_file
    files = {source.name if source.suffix == ".py" else "spec.py": _text(source)}
    pending, seen = [inspect.unwrap(op.function).__globals__], {source}
    while pending:
        for value in list(pending.pop().values()):
            for module in _modules_behind(value):
                path = Path(getattr(module, "__file__", None) or source)
                # By its name, since a virtual environment may lie in the spec's folder too.
                stem = source.parent.joinpath(*module.__name__.split("."))
                if path not in seen and path in (stem.with_suffix(".py"), stem / "__init__.py"):
                    seen.add(path)
                    files[path.relative_to(source.parent).as_posix()] = _text(path)
                    pending.append(vars(module))
    return files


def _modules_behind(value: object) -> list[types.ModuleType]:
    """The module that a value is or comes from, and its packages."""
    name = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    parts = name.split(".") if isinstance(name, str) and not name.startswith("rknn_sobel") else []
    names = (".".join(parts[: length + 1]) for length in range(len(parts)))
    return [sys.modules[name] for name in names if name in sys.modules]


def _text(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else "".join(linecache.getlines(str(path))).encode()
