"""The source of a spec, for a project's ``gen_data.py`` to run where rknn-sobel is not installed."""

from __future__ import annotations

import ast
import inspect
import linecache
from collections.abc import Iterator
from pathlib import Path

from rknn_sobel.spec import Op


def spec_files(op: Op) -> dict[str, bytes]:
    """The spec's file first, then the user's modules that it imports, by their paths from the root."""
    source = op.source_file.absolute()
    package = inspect.unwrap(op.function).__globals__.get("__package__") or ""
    is_users_package = package and package.partition(".")[0] != "rknn_sobel"
    root = source.parents[len(package.split(".")) if is_users_package else 0]
    if not source.is_file():
        return {"spec.py": "".join(linecache.getlines(str(op.source_file))).encode()}
    files: dict[str, bytes] = {}
    pending = [source]
    while pending:
        path = pending.pop()
        if (name := path.relative_to(root).as_posix()) not in files:
            files[name] = path.read_bytes()
            pending += filter(Path.is_file, _imported(files[name], path, root))
    return files


def _imported(text: bytes, path: Path, root: Path) -> Iterator[Path]:
    """Each file under ``root`` that one of a module's imports could name."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            modules = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = [
                *path.relative_to(root).parts[: -node.level],
                *filter(None, (node.module or "").split(".")),
            ]
            modules = [[*base, alias.name] for alias in node.names]
        else:
            continue
        for parts in (parts for parts in modules if parts[0] != "rknn_sobel"):
            for stem in (root.joinpath(*parts[: length + 1]) for length in range(len(parts))):
                yield from (stem / "__init__.py", stem.with_suffix(".py"))
