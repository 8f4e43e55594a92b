"""Finding an op in a file, a module or source text."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import importlib.machinery
import importlib.util
import linecache
import sys
import traceback
import types
from collections.abc import Iterator
from pathlib import Path

from rknn_sobel.errors import Error, SpecError
from rknn_sobel.spec.definition import Op, describe_failure


class _Neighbours:
    """The last finder to be asked. Unlike an entry in ``sys.path``, it serves only code in those folders."""

    def __init__(self) -> None:
        self.folders: set[Path] = set()

    def find_spec(
        self, name: str, path: object = None, _target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
        homes = (folder for file in files for folder in Path(file).parents if folder in self.folders)
        home = next(homes, None) if path is None else None
        return importlib.machinery.PathFinder.find_spec(name, [str(home)]) if home else None


_NEIGHBOURS = _Neighbours()


def load_file(path: Path) -> types.ModuleType:
    """Run a spec file. It can import the modules beside it, as a script can."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise SpecError(f"{path}: cannot be read ({error.strerror}). Name a spec's .py file.") from None
    with importing_from(path.absolute().parent):
        return load_source(source, str(path.absolute()))


def load_source(source: bytes, filename: str) -> types.ModuleType:
    """Run a spec's source, as a module of its own. Tracebacks show its lines even if the file is gone."""
    name = "_rknn_sobel_spec_" + hashlib.sha256(source + ascii(filename).encode()).hexdigest()[:16]
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = filename
    try:
        text = importlib.util.decode_source(source)
    except (SyntaxError, UnicodeDecodeError, LookupError):
        raise SpecError(f"{Path(filename).name}: is not Python source in UTF-8. Save it as UTF-8.") from None
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    with _reporting(Path(filename)):
        exec(compile(text, filename, "exec", dont_inherit=True), vars(module))
    return module


def load_module(name: str) -> types.ModuleType:
    """Import ``package.module``, looking in the current folder too."""
    with importing_from(Path.cwd()), _reporting(Path(name)):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if error.name is None or not f"{name}.".startswith(f"{error.name}."):
                raise
            raise SpecError(f"no module {name!r} can be imported. Install it, or name a .py file.") from None


def ops_in(module: types.ModuleType) -> list[Op]:
    """The ops that a module defines, or, if it defines none, those that it imports."""
    found = list({id(value): value for value in vars(module).values() if isinstance(value, Op)}.values())
    return [op for op in found if op.function.__module__ == module.__name__] or found


def find_op(module: types.ModuleType, name: str | None, label: str) -> Op:
    """The op of that name (its own, or its function's), or the only one. ``label`` is what the user typed."""
    ops = ops_in(module)
    if not ops:
        raise SpecError(f"{label}: has no op. Decorate a function with @rs.op(...).")
    names = ", ".join(op.name for op in ops)
    if not name:
        if len(ops) > 1:
            raise SpecError(f"{label}: has several ops ({names}). Choose one: {label}:{ops[0].name}")
        return ops[0]
    for candidate in [*(op for op in ops if op.name == name), vars(module).get(name)]:
        if isinstance(candidate, Op):
            return candidate
    raise SpecError(f"{label}: has no op {name!r}. It has: {names}.")


@contextlib.contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Afterwards, code in the folder can still import its neighbours, as a function does when called."""
    _NEIGHBOURS.folders.add(folder)
    if _NEIGHBOURS not in sys.meta_path:
        sys.meta_path.append(_NEIGHBOURS)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            sys.path.remove(str(folder))


@contextlib.contextmanager
def _reporting(source: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (Exception, SystemExit) as error:
        raise SpecError(describe_failure(error, source)) from error
