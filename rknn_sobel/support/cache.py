"""The build cache. An entry is a folder that appears whole, by one rename, or not at all."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from rknn_sobel.errors import BuildError

_MANIFEST = ".manifest.json"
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
    key = hashlib.sha256(repr(list(key_parts)).encode()).hexdigest()[:32]
    entry = cache_dir() / kind / key
    if _is_whole(entry):
        return entry
    from filelock import FileLock

    _make_folder(entry.parent)
    # The kernel drops the lock of a killed process, and the next holder sweeps up what it left.
    with FileLock(entry.with_suffix(".lock")):
        if not _is_whole(entry):
            _build(entry, build)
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
        raise BuildError(
            f"the build cache {folder} cannot be written ({error.strerror}). "
            "Set RKNN_SOBEL_CACHE to a folder that can."
        ) from error


def _build(entry: Path, build: Callable[[Path], object]) -> None:
    for stale in [entry, *entry.parent.glob(f"{entry.name}.part*")]:
        shutil.rmtree(stale, ignore_errors=True)
    # A name of its own: a killed build's compiler may still be writing to the last one.
    work = Path(tempfile.mkdtemp(prefix=f"{entry.name}.part", dir=entry.parent))
    try:
        build(work)
        sizes = {file.name: file.stat().st_size for file in work.iterdir() if file.is_file()}
        (work / _MANIFEST).write_text(json.dumps(sizes))
        work.chmod(0o755)
        work.rename(entry)
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _is_whole(entry: Path) -> bool:
    """A power cut or a cache cleaner can leave short or missing files, and loading one would crash."""
    try:
        sizes = json.loads((entry / _MANIFEST).read_text())
        return all((entry / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False
