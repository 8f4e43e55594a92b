"""An op in a form that another Python, of another version, on another machine can load.

The form is a pickle in which a function is the source text of its file, its place in that text, and the
values of the names that it uses. The file is compiled again but never run. So a spec may be a closure, sit
in a script or a test, or read a table from disk when it is imported, and the plugin needs none of that.
A module or class of the user's cannot be taken apart so. Its whole source is carried, and imported.
"""

from __future__ import annotations

import ast
import dis
import importlib.util
import inspect
import io
import linecache
import pickle
import pickletools
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.errors import SpecError
from rknn_sobel.rknn.plugin import numpy_restore as restore
from rknn_sobel.spec import Attrs, Op
from rknn_sobel.spec.loading import importing_from

# The last protocol that names each class and function in one opcode, which shows the modules needed.
_PROTOCOL = 3
_OURS = "rknn_sobel"
_SERVER = "rknn_sobel.rknn.runtime.numpy_server"
# Carried without its text, which imports the compilers.
_EMPTIED = "rknn_sobel.rknn.plugin"


def snapshot(op: Op, attrs: Attrs) -> tuple[bytes, dict[str, dict[str, Any]]]:
    """The pickle of ``(op, attrs)``, and the modules that loading and serving it need, by name."""
    home = inspect.unwrap(op.function).__globals__.get("__name__", "")
    try:
        data, needed = _dumps((op, dict(attrs)), home)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError) as error:
        # Some value cannot be copied (a lock, an open file). Importing the op's module makes it anew.
        names = [
            name for name, value in getattr(sys.modules.get(home), "__dict__", {}).items() if value is op
        ]
        if not names:
            raise SpecError(
                f"{op.location}: a plugin cannot carry all that {op.name} uses ({error}). "
                "Define the op, and what it uses, at the top level of a .py file."
            ) from error
        data, needed = _dumps((_Call(getattr, sys.modules[home], names[0]), dict(attrs)), home)
    with importing_from(op.source_file.absolute().parent):  # where the imports inside its functions are found
        return data, _modules([_SERVER, *needed], home)


def _dumps(value: object, home: str) -> tuple[bytes, set[str]]:
    stream = io.BytesIO()
    pickler = _Pickler(stream, home)
    pickler.dump(value)
    steps = pickletools.genops(stream.getvalue())
    named = {str(argument).split()[0] for opcode, argument, _ in steps if opcode.name == "GLOBAL"}
    return stream.getvalue(), named | pickler.imported


class _Call:
    """Pickled as the result of a call."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        return self.function, self.arguments


@dataclass
class _File:
    tree: ast.Module
    code: types.CodeType
    package: str
    pickled: _Call


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, home: str) -> None:
        super().__init__(stream, _PROTOCOL, fix_imports=False)
        self.home = home
        self.imported: set[str] = set()
        self._files: dict[tuple[int, str], _File] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            self.imported.add(value.__name__)
            return restore.module, (value.__name__,)
        if isinstance(value, Op):
            inputs, outputs = ({t.name: str(t) for t in side} for side in (value.inputs, value.outputs))
            options = value.atol, value.rtol, value.example, value.ranges
            return Op, (value.name, value.function, inputs, outputs, *options)
        if isinstance(value, types.FunctionType) and _is_users(value.__globals__, self.home):
            return self._reduce_function(value)
        return _reduce_numpy(value)

    def _reduce_function(self, function: types.FunctionType) -> tuple[Any, ...]:
        live, file = function.__code__, self._file_of(function)
        candidates = restore.functions_at(file.code, live.co_name, live.co_firstlineno)
        if len(candidates) > 1 and live not in candidates:
            raise ValueError(f"several functions start at line {live.co_firstlineno}")
        if not candidates:
            raise ValueError(f"the source of {live.co_name} is in no file, or has changed")
        rank = candidates.index(live) if len(candidates) > 1 else 0

        steps = [step for code in restore.all_code(candidates[rank]) for step in dis.get_instructions(code)]
        used = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        lines = {line for code in restore.all_code(live) for _, _, line in code.co_lines()}
        inside = [node for node in ast.walk(file.tree) if getattr(node, "lineno", -1) in lines]
        self.imported.update(_imported_by(inside, file.package))
        state = {
            "globals": {name: function.__globals__[name] for name in used if name in function.__globals__},
            "closure": dict(_closure(function)),
            "defaults": function.__defaults__,
            "kwdefaults": function.__kwdefaults__,
            "attributes": vars(function),
        }
        place = (file.pickled, live.co_name, live.co_firstlineno, rank)
        return restore.function, place, state, None, None, restore.fill

    def _file_of(self, function: types.FunctionType) -> _File:
        variables, filename = function.__globals__, function.__code__.co_filename
        key = id(variables), filename
        if key not in self._files:
            source = "".join(linecache.getlines(filename, variables))
            name, package = variables.get("__name__", "spec"), variables.get("__package__") or ""
            pickled = _Call(restore.source_file, name, package, Path(filename).name, source)
            code = compile(source, filename, "exec", dont_inherit=True)
            self._files[key] = _File(ast.parse(source), code, package, pickled)
        return self._files[key]


def _closure(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # not assigned yet
            continue


def _reduce_numpy(value: Any) -> Any:
    """NumPy 2's own pickles name modules that NumPy 1 lacks."""
    if type(value) is np.ndarray or isinstance(value, np.generic):
        npy = io.BytesIO()
        np.save(npy, value, allow_pickle=False)
        return restore.scalar if isinstance(value, np.generic) else restore.array, (npy.getvalue(),)
    if isinstance(value, np.ufunc) and getattr(np, name := value.__name__, None) is value:
        return getattr, (np, name)
    return NotImplemented


def _is_users(variables: dict[str, Any], home: str) -> bool:
    """Whether a module, given by its globals, belongs to the spec and not to Python or to a library."""
    name, file = variables.get("__name__", ""), variables.get("__file__")
    top = name.partition(".")[0]
    if top == _OURS:
        return name.startswith(f"{_OURS}.ops.")
    if top == home.partition(".")[0]:
        return True
    if file is None:
        return top not in sys.stdlib_module_names and top != "numpy"
    path = Path(file)
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return path.suffix == ".py" and not installed and not path.is_relative_to(sysconfig.get_path("stdlib"))


def _modules(names: Iterable[str], home: str) -> dict[str, dict[str, Any]]:
    """Those of ``names`` that a plugin must carry, with their packages and all that they import."""
    found: dict[str, dict[str, Any]] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        ours = name.partition(".")[0] == _OURS
        module = sys.modules.get(name) or _not_yet_imported(name)
        if name in found or module is None or not (ours or _is_users(vars(module), home)):
            continue
        filename = getattr(module, "__file__", None)
        if filename is None and not hasattr(module, "__path__"):
            continue
        source = "".join(linecache.getlines(filename)) if filename and name != _EMPTIED else ""
        found[name] = {
            "file": Path(filename or "__init__.py").name,
            "source": source,
            # A user's module may look for files beside itself. Ours are given a place that is nowhere.
            "variables": {"__file__": f"/carried/{name}/module.py" if ours else filename},
        }
        tree = ast.parse(source)
        # What our modules import inside functions, a plugin never uses.
        pending += _imported_by(tree.body if ours else ast.walk(tree), module.__package__ or "")
        pending += [parent] if (parent := name.rpartition(".")[0]) else []
    return dict(sorted(found.items()))


def _not_yet_imported(name: str) -> types.ModuleType | None:
    """A module that knows its file but has not run, or None: ``name`` may be a function in a module."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, AttributeError, ValueError):
        return None
    return importlib.util.module_from_spec(spec) if spec and str(spec.origin).endswith(".py") else None


def _imported_by(nodes: Iterable[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from [base, *(f"{base}.{alias.name}" for alias in node.names)]
