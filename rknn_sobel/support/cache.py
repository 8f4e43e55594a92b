"""The build cache. An entry is a folder that appears whole, by one rename, or not at all."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

from rknn_sobel.errors import BuildError
from rknn_sobel.support import leftovers

_MANIFEST = ".checksums.json"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MOST_LOGS = 50


def cache_dir() -> Path:
    """``RKNN_SOBEL_CACHE``, or the user's cache folder."""
    if chosen := os.environ.get("RKNN_SOBEL_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("rknn-sobel")


def cached(kind: str, key_parts: Iterable[object], build: Callable[[Path], object]) -> Path:
    """The folder that ``build`` fills, built once for each key.

    ``key_parts`` must hold everything that the result depends on, as values with a stable ``repr``.
    ``build`` works in a folder that is renamed afterwards, so it must not record that folder's path.
    """
    key = hashlib.sha256(repr([_MANIFEST, *key_parts]).encode()).hexdigest()[:32]
    entry = cache_dir() / kind / key
    if _is_whole(entry):
        return entry
    from filelock import FileLock

    _make_folder(entry.parent)
    # The kernel drops the lock of a killed process.
    try:
        with FileLock(entry.with_suffix(".lock")):
            if not _is_whole(entry):
                _build(entry, build)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise unwritable(error.strerror) from error
    return entry


def log_path(name: str) -> Path:
    """A new, empty file for a tool's full output, which an error message can point at. The oldest goes."""
    folder = cache_dir() / "logs"
    _make_folder(folder)
    with contextlib.suppress(OSError):  # another process is at it too
        for old in sorted(folder.glob("*.log"), key=lambda log: -log.stat().st_mtime_ns)[MOST_LOGS - 1 :]:
            old.unlink()
    handle, path = tempfile.mkstemp(prefix=f"{name}-", suffix=".log", dir=folder)
    os.close(handle)
    return Path(path)


def keep_log(log: Path, name: str) -> Path:
    """A copy of a log that lies in a temporary folder."""
    return Path(shutil.copyfile(log, log_path(name)))


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        raise unwritable(error.strerror) from error


def unwritable(reason: str | None) -> BuildError:
    return BuildError(
        f"the build cache {cache_dir()} cannot be written ({reason}). "
        "Set RKNN_SOBEL_CACHE to a folder that can."
    )


def _build(entry: Path, build: Callable[[Path], object]) -> None:
    shutil.rmtree(entry, ignore_errors=True)
    # A name of its own: a killed build's compiler may still be writing to the last one.
    with leftovers.unfinished(entry.parent, is_folder=True) as work:
        build(work)
        files = [file for file in work.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
        (work / _MANIFEST).write_text(json.dumps({str(f.relative_to(work)): _checksum(f) for f in files}))
        work.rename(entry)


def _checksum(file: Path) -> list[int]:
    data = file.read_bytes()
    return [len(data), zlib.crc32(data)]


def _is_whole(entry: Path) -> bool:
    """A power cut or a cache cleaner can leave files missing, short or full of zeros."""
    try:
        listed = json.loads((entry / _MANIFEST).read_bytes())
        return all(_checksum(entry / name) == checksum for name, checksum in listed.items())
    except (OSError, ValueError, AttributeError):
        return False
