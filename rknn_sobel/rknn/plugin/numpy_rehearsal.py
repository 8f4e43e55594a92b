"""Loads and runs a spec as its numpy plugin will, to find the files that another machine would lack."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import pickletools
import re
import secrets
import site
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rknn_sobel.errors import SpecError
from rknn_sobel.rknn.plugin.numpy_bootstrap import CarriedModules
from rknn_sobel.spec import Op, vectors
from rknn_sobel.spec.loading import importing_from

# Every machine has its own.
_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/local/lib", "/usr/share")
_CODE = (".py", ".pyc", ".so")

_opened: contextvars.ContextVar[list[Path] | None] = contextvars.ContextVar("opened", default=None)


def check(op: Op, payload: Mapping[str, Any]) -> None:
    """Raise if the spec reads a file of the user's after it has left this machine."""
    home = op.source_file.absolute().parent
    carried = CarriedModules(f"_rknn_rehearsal_{secrets.token_hex(8)}", payload["modules"])
    sys.meta_path.insert(0, carried)
    try:
        restore = carried.import_("rknn_sobel.rknn.plugin.numpy_restore", fromlist=["loads"])
        # What fails here for another cause may work on real data, or is for `check` to report.
        with importing_from(home), _reads() as paths, contextlib.suppress(Exception):
            vectors.make(*restore.loads(payload["op"], carried))
    finally:
        sys.meta_path.remove(carried)
        for name in [name for name in sys.modules if name.startswith(carried.prefix)]:
            del sys.modules[name]
    names = [path.name for path in paths if _is_users(path, home)]
    if names or _holds_a_path(payload["op"]):
        raise SpecError(
            f"{op.location}: the plugin of {op.name} would read {names[0] if names else 'a file'} when it "
            f"runs, and another machine will lack it. Load the data into a name at the top level of "
            f"{op.source_file.name}, which the plugin carries."
        )


def _holds_a_path(pickled: bytes) -> bool:
    """For the branches that the rehearsal did not take."""
    texts = (argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str))
    return any(text == "__file__" or re.fullmatch(r"pathlib\S* PosixPath", text) for text in texts)


def _is_users(path: Path, home: Path) -> bool:
    """Code elsewhere is a library's, which the board must have installed."""
    libraries = [*site.getsitepackages(), site.getusersitepackages(), os.path.dirname(os.__file__), *_SYSTEM]
    is_ours = not any(map(path.is_relative_to, libraries)) and os.path.isfile(path)
    return is_ours and (path.suffix not in _CODE or path.is_relative_to(home))


@contextlib.contextmanager
def _reads() -> Iterator[list[Path]]:
    _listen()
    paths: list[Path] = []
    token = _opened.set(paths)
    try:
        yield paths
    finally:
        _opened.reset(token)


@functools.cache
def _listen() -> None:
    """Python never removes an audit hook."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (paths := _opened.get()) is not None:
            name, _mode, flags = arguments
            if not isinstance(name, int) and not flags & (os.O_WRONLY | os.O_CREAT):
                paths.append(Path(os.path.abspath(os.fsdecode(name))))

    sys.addaudithook(hook)
