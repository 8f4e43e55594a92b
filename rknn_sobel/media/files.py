"""What all readers and writers share: the kinds of file, opening one, and keeping codecs quiet."""

from __future__ import annotations

import contextlib
import stat
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from rknn_sobel.errors import InputError
from rknn_sobel.support.capture import captured_stderr

MOST_PIXELS = 1 << 28

IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".gif")
VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm")
ARRAYS = (".npy", ".npz", ".bin")
READABLE = (*IMAGES, *VIDEOS, *ARRAYS)
WRITABLE = READABLE


def suffix(path: Path) -> str:
    return path.suffix.lower()


def is_one_npz(paths: Sequence[Path]) -> bool:
    """Such a file holds all the inputs."""
    return [suffix(path) for path in paths] == [".npz"]


def open_input(path: Path) -> BinaryIO:
    """Open a plain file that holds something."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: is not a plain file. Save it as one first.")
        if status.st_size == 0:
            raise InputError(f"{path}: is empty. Copy or export it again.")
        return path.open("rb")
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the name.") from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot be read ({error.strerror}). Check the path and its rights."
        ) from None


def check_pixel_count(path: Path, width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(
            f"{path}: is too large: {width}x{height} is over the limit of 2^28 pixels. "
            "Scale it down or cut it up."
        )


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Hide what libtiff and libpng write to stderr themselves. We report each failure in one line."""
    with captured_stderr(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
