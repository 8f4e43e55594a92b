"""The bundle's folder. It is replaced in one step or not at all, and loses nothing that a user put there."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from rknn_sobel.errors import InputError
from rknn_sobel.rknn import manifest
from rknn_sobel.support.files import StrPath
from rknn_sobel.support.leftovers import locked

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_ELSEWHERE = "Give -o another folder."


def check(out: StrPath) -> list[Path]:
    """Raise unless a bundle may go here. Gives the user's own files in an earlier one, relative to it."""
    target = Path(os.path.realpath(out))
    try:
        nearest = next(path for path in (target, *target.parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(
                f"{out if nearest == target else nearest}: is a file, not a folder. {_ELSEWHERE}"
            )
        if not os.access(nearest.parent if nearest == target else nearest, os.W_OK):
            raise InputError(f"{out}: the folder above it cannot be written. {_ELSEWHERE}")
        if nearest != target:
            return []
        if Path.cwd().is_relative_to(target) or os.path.ismount(target):
            raise InputError(
                f"{out}: is the current folder or a mount point, so it cannot be replaced. "
                "Give -o a folder in it."
            )
        return _users_files(out, target) if any(target.iterdir()) else []
    except OSError as error:
        raise InputError(f"{out}: cannot be read ({error.strerror}). {_ELSEWHERE}") from None


def _users_files(out: StrPath, target: Path) -> list[Path]:
    try:
        hashes = manifest.read(target).files
    except InputError:
        raise InputError(
            f"{out}: holds files, and is no bundle that deploy can replace. {_ELSEWHERE}"
        ) from None
    own = []
    for path in target.rglob("*"):
        name = path.relative_to(target)
        if name.as_posix() in hashes:
            if not path.is_file() or manifest.sha256_of(path) != hashes[name.as_posix()]:
                raise InputError(
                    f"{Path(out, name)}: was changed after deploy wrote it, and would be lost. "
                    "Move or delete it."
                )
        elif name != Path(manifest.FILE_NAME) and (path.is_symlink() or not path.is_dir()):
            own.append(name)
    return own


@contextlib.contextmanager
def replacing(out: StrPath) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of ``out`` if the block succeeds."""
    target = Path(os.path.realpath(out))
    staging = target.with_name(f".{target.name}.{secrets.token_hex(6)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _sweep(target)
        staging.mkdir()
        with locked(staging):
            yield staging
            for name in check(out):
                _carry_over(target / name, staging / name)
            _swap(staging, target)
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror or error}). {_ELSEWHERE}") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _sweep(target: Path) -> None:
    """Remove what a killed deploy left."""
    for stale in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 12}.part"):
        with contextlib.suppress(OSError), locked(stale):
            shutil.rmtree(stale)


def _carry_over(old: Path, new: Path) -> None:
    if os.path.lexists(new):
        raise InputError(
            f"{old}: is not deploy's, and the new bundle has a file of that name. Move or delete it."
        )
    new.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(old, new, follow_symlinks=False)
    except OSError:
        shutil.copy2(old, new, follow_symlinks=False)


def _swap(new: Path, target: Path) -> None:
    """Afterwards ``new`` is the old bundle, or is gone."""
    if not target.exists():
        new.rename(target)
        return
    shutil.copymode(target, new)
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    if exchange and exchange(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(target), _RENAME_EXCHANGE) == 0:
        return
    old = new.with_suffix(".old")  # network and Windows file systems cannot exchange
    try:
        target.rename(old)
        new.rename(target)
    finally:
        if old.exists():
            old.rename(new if target.exists() else target)
