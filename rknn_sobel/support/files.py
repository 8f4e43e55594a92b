"""Reading files, writing them without losing any, and finding the sources that ship with the package."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from rknn_sobel.errors import InputError
from rknn_sobel.support import leftovers

PACKAGE = Path(__file__).resolve().parent.parent

StrPath = str | os.PathLike[str]


def resource(name: str) -> Path:
    """A file or folder under ``csrc/`` or ``cl/``: inside an installed package, or beside a checkout's."""
    installed = PACKAGE / "_data" / name
    return installed if installed.exists() else PACKAGE.parent / name


@contextlib.contextmanager
def atomic_path(destination: StrPath) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to ``destination`` if the block succeeds."""
    target = Path(destination)
    if target.is_dir():
        raise InputError(f"{target}: is a folder. Name a file to write.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with leftovers.unfinished(target.parent, target.suffix) as temporary:
            yield temporary
            os.replace(temporary, target)
    except OSError as error:
        obstacle = next((folder for folder in target.parents if os.path.isfile(folder)), None)
        reason = f"{obstacle} is a file, not a folder" if obstacle else error.strerror or error
        raise InputError(f"{target}: cannot be written ({reason}). Choose another path.") from error


def read_bytes(path: StrPath, fix: str) -> bytes:
    """A file's bytes, or one line that says why not, and then ``fix``."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{os.fspath(path)}: cannot be read ({error.strerror}). {fix}") from None


def write_bytes(destination: StrPath, data: bytes, *, executable: bool = False) -> None:
    """Write a whole file, or leave what was there."""
    with atomic_path(destination) as temporary:
        temporary.write_bytes(data)
        if executable:
            temporary.chmod(temporary.stat().st_mode | 0o111)


def digest_of(paths: Iterable[Path]) -> str:
    """A hash of files, and of all files under folders, for use in a cache key."""
    digest = hashlib.sha256()
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(f"{file.name}\0{file.stat().st_size}\0".encode(errors="surrogateescape"))
                digest.update(file.read_bytes())
    return digest.hexdigest()
