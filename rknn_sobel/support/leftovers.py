"""Unfinished files and folders. Each is locked while it is in use, and the kernel unlocks it after a kill."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

_NAME = re.compile(r"\.[0-9a-f]{12}\.part(\.[^.]*)?")
# Listing a folder again for each of its thousands of results would take longer than writing them.
_REST_FACTOR = 50
_resting_until: dict[Path, float] = {}


@contextlib.contextmanager
def unfinished(folder: Path, suffix: str = "", is_folder: bool = False) -> Iterator[Path]:
    """An empty hidden file or folder, which is removed unless the block renames it.

    Those that killed processes left in ``folder`` are removed first.
    """
    _sweep(folder)
    while True:
        path = folder / f".{secrets.token_hex(6)}.part{suffix}"
        path.mkdir() if is_folder else path.touch(exist_ok=False)
        with contextlib.ExitStack() as cleanup:
            try:
                cleanup.enter_context(locked(path))
            except (BlockingIOError, FileNotFoundError):
                continue  # another process has swept it up, in the instant before the lock
            cleanup.callback(_remove, path)
            if path.exists():
                yield path
                return


@contextlib.contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Raises ``BlockingIOError`` if it is in use. Yields False on a file system that has no locks."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        has_locks = True
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            has_locks = False
        yield has_locks
    finally:
        os.close(descriptor)


def _sweep(folder: Path) -> None:
    if (start := time.monotonic()) < _resting_until.get(folder, 0):
        return
    for path in (path for path in folder.glob(".*.part*") if _NAME.fullmatch(path.name)):
        with contextlib.suppress(OSError), locked(path) as is_abandoned:
            if is_abandoned:
                _remove(path)
    _resting_until.clear()
    _resting_until[folder] = start + _REST_FACTOR * (time.monotonic() - start)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
