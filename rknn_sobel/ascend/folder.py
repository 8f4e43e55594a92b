"""Generating into a folder again, with no loss of what its owner has changed there."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from rknn_sobel.errors import InputError
from rknn_sobel.support.files import write_bytes

RECORD = ".rknn-sobel.json"  # for each file, the hashes that it had when it was generated


def update_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the folder's generated files, unless one was edited. Its other files stay."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Name a folder for the project.")
    recorded = _read_record(folder)
    wanted = {name: [_digest(content)] for name, content in files.items()}
    ours = {name: sorted({*recorded.get(name, []), *wanted.get(name, [])}) for name in (*recorded, *wanted)}
    try:
        present = {name: _state(folder / name) for name in ours}
        if edited := sorted(name for name, state in present.items() if state and state not in ours[name]):
            raise InputError(
                f"{folder}: generating would lose your edits to {', '.join(edited)}, so nothing was written. "
                "Move or delete what is named, or choose another folder."
            )
        _write_record(folder, ours)  # both versions count as ours, in case this run is cut short
        for name, content in files.items():
            if present[name] not in wanted[name]:
                write_bytes(folder / name, content, executable=name.endswith(".sh"))
        for name in recorded.keys() - files.keys():
            _remove(folder, name)
        _write_record(folder, wanted)
    except OSError as error:
        raise InputError(f"{error.filename or folder}: {error.strerror}. Choose another folder.") from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _state(path: Path) -> str | None:
    """A file's hash, or None if there is nothing at the path."""
    if path.is_file():
        return _digest(path.read_bytes())
    return "not a file" if path.exists() or path.is_symlink() else None


def _read_record(folder: Path) -> dict[str, list[str]]:
    """With no readable record, every file that differs counts as edited."""
    try:
        entries = json.loads((folder / RECORD).read_bytes()).items()
    except (OSError, ValueError, AttributeError, RecursionError):
        return {}
    return {
        name: [digest for digest in digests if isinstance(digest, str)]
        for name, digests in entries
        if isinstance(digests, list) and _is_inside(name)
    }


def _is_inside(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return bool(parts) and name.isprintable() and not name.startswith("/") and ".." not in parts


def _write_record(folder: Path, digests: Mapping[str, list[str]]) -> None:
    write_bytes(folder / RECORD, f"{json.dumps(digests, indent=1)}\n".encode())


def _remove(folder: Path, name: str) -> None:
    """A file, and the folders that this leaves empty."""
    (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for parent in list(PurePosixPath(name).parents)[:-1]:
            (folder / parent).rmdir()
