"""A spec's source and the files that it reads, for a project's ``gen_data.py`` to run without rknn-sobel."""

from __future__ import annotations

import ast
import inspect
import json
import linecache
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from rknn_sobel.errors import Error, UnsupportedError
from rknn_sobel.oracle import inputs
from rknn_sobel.spec import Attrs, Op
from rknn_sobel.support.files import PACKAGE, write_bytes


def spec_files(op: Op) -> dict[str, bytes]:
    """The spec's file first, then the user's modules that it imports, by their paths from the root."""
    source, root = op.source_file.absolute(), _root(op)
    if not source.is_file():
        return {"spec.py": "".join(linecache.getlines(str(op.source_file))).encode()}
    files: dict[str, bytes] = {}
    pending = [source]
    while pending:
        path = pending.pop()
        home = PACKAGE.parent if files and path.is_relative_to(PACKAGE) else root
        if (name := path.relative_to(home).as_posix()) not in files:
            files[name] = path.read_bytes()
            pending += filter(Path.is_file, _imported(files[name], path, home))
    return files


def data_files(op: Op, attrs: Attrs, sources: Mapping[str, bytes], script: bytes) -> dict[str, bytes]:
    """The other files that the spec reads, found by running ``script`` on a copy of its ``sources``.

    Raises ``UnsupportedError`` if that copy would not work on another machine.
    """
    if op.source_file.is_relative_to(PACKAGE):
        return {}
    arrays = inputs.arrays(op, op.example_shapes(attrs), "noise", 0)
    with tempfile.TemporaryDirectory(prefix="rknn-sobel-") as name:
        folder = Path(name)
        for path, content in {
            "gen_data.py": script,
            **{f"spec/{n}": text for n, text in sources.items()},
        }.items():
            write_bytes(folder / path, content)
        np.savez(folder / "inputs.npz", *arrays)
        trial = Path(__file__).with_name("spec_trial.py").read_text("utf-8")
        command = [sys.executable, "-c", trial, str(_root(op)), str(Path.cwd())]
        status = subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode
        taken, strays, failure = (
            ([], [], "it ends Python") if status else json.loads((folder / "trial.json").read_text())
        )
        if strays:
            raise _not_movable(op, f"it reads {strays[0]}")
        try:
            expected = op.evaluate(arrays, attrs)
        except Error:  # the spec does not take noise
            expected = None
        if failure and (expected is not None or failure.startswith(("FileNotFound", "ModuleNotFound"))):
            raise _not_movable(op, failure.splitlines()[0])
        if expected is not None:
            with np.load(folder / "outputs.npz") as outputs:
                if any(np.any(op.mismatches(a, b)) for a, b in zip(expected, outputs.values(), strict=True)):
                    raise _not_movable(op, "it gives other results")
        return {path: (folder / "spec" / path).read_bytes() for path in taken}


def _not_movable(op: Op, cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"{op.location}: the project's copy of this spec would not work elsewhere: {cause}. "
        'Keep its files in its folder, open each as Path(__file__).parent / "name", and use plain imports.'
    )


def _root(op: Op) -> Path:
    package = inspect.unwrap(op.function).__globals__.get("__package__") or ""
    is_users_package = package and package.partition(".")[0] != "rknn_sobel"
    return op.source_file.absolute().parents[len(package.split(".")) if is_users_package else 0]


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
        yield from (
            PACKAGE / "ops" / f"{p[2]}.py" for p in modules if p[:2] == ["rknn_sobel", "ops"] and p[2:]
        )
        for parts in (parts for parts in modules if parts[0] != "rknn_sobel"):
            for stem in (root.joinpath(*parts[: length + 1]) for length in range(len(parts))):
                yield from (stem / "__init__.py", stem.with_suffix(".py"))
