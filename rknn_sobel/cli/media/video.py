"""Video files, through OpenCV's FFmpeg, a frame at a time."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rknn_sobel.cli.media import files, pictures
from rknn_sobel.errors import InputError

DEFAULT_RATE = 25.0
_CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".avi": "MJPG", ".mkv": "FFV1", ".webm": "VP90"}


def _opencv() -> Any:
    # FFmpeg's decoder threads write to stderr between our calls too. Its playlists may name only files.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "protocol_whitelist;file")
    import cv2

    return cv2


def _plain_name(descriptor: int) -> str:
    """OpenCV crashes on a name that is not UTF-8, and FFmpeg gives meaning to ':' and '%' in one."""
    return f"/proc/self/fd/{descriptor}"


class Reader(contextlib.ExitStack):
    """Iterating gives RGB frames. ``count`` is the header's estimate, if it has one."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, cv2 = path, _opencv()
        with contextlib.ExitStack() as opening, files.quiet():
            file = opening.enter_context(files.open_input(path))
            if _is_truncated(file):
                raise InputError(f"{path}: is truncated: it is shorter than its header says. Copy it again.")
            self._capture = cv2.VideoCapture(_plain_name(file.fileno()), cv2.CAP_FFMPEG)
            opening.callback(self._capture.release)
            if not self._capture.isOpened():
                raise InputError(
                    f"{path}: is not a video that can be read, or is damaged. Export it as .mp4."
                )
            width, height = (
                int(self._capture.get(p)) for p in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
            )
            files.check_pixel_count(path, width, height)
            rate, count = self._capture.get(cv2.CAP_PROP_FPS), self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
            self.rate = rate if 0 < rate <= 1000 else DEFAULT_RATE
            self.count = int(count) if 0 < count < 1 << 31 else None
            self.push(opening.pop_all())

    def __iter__(self) -> Iterator[np.ndarray]:
        done = 0
        while (frame := self._next()) is not None:
            done += 1
            yield frame[..., ::-1]
        # A frame that cannot be decoded looks like the end, but for the frames that follow it.
        missing = min((self.count or 0) - done, 1000)
        if done == 0 or any(self._next() is not None for _ in range(missing)):
            raise InputError(f"{self.path}: is damaged: frame {done + 1} cannot be decoded. Export it again.")

    def _next(self) -> np.ndarray | None:
        with files.quiet():
            found, frame = self._capture.read()
        return frame if found else None


def _is_truncated(file: BinaryIO) -> bool:
    """Whether the container's outermost parts reach past the end. FFmpeg just stops there, with no error."""
    size, head = os.fstat(file.fileno()).st_size, file.read(64)
    if head.startswith(b"RIFF"):  # AVI; a streaming writer leaves the length at all ones
        return size < int.from_bytes(head[4:8], "little") + 8 < 1 << 32
    if (segment := head.find(b"\x18\x53\x80\x67\x01")) > 0:  # Matroska and WebM; likewise
        length = int.from_bytes(head[segment + 5 : segment + 12], "big")
        return length != (1 << 56) - 1 and segment + 12 + length > size
    position = 0
    while head[4:8] == b"ftyp" and position + 16 <= size:  # MP4 and QuickTime
        file.seek(position)
        box = file.read(16)
        length = int.from_bytes(box[:4], "big")
        length = int.from_bytes(box[8:], "big") if length == 1 else length
        if length < 8 or not box[4:8].isalnum():  # it runs to the end, or is a camera's own trailer
            break
        position += length
    return position > size


class Writer(contextlib.ExitStack):
    """Writes ``temporary`` in the format of ``path``, which messages name."""

    def __init__(self, path: Path, temporary: Path, rate: float, height: int, width: int) -> None:
        super().__init__()
        self.path, self._cv2 = path, _opencv()
        self._given = (height, width)
        # OpenCV would cut an odd last row or column off; we repeat it instead.
        self.height, self.width = height + height % 2, width + width % 2
        temporary.touch()
        with contextlib.ExitStack() as opening, files.quiet():
            folder = os.open(temporary.parent, os.O_PATH)
            opening.callback(os.close, folder)
            self._name = f"{_plain_name(folder)}/{temporary.name}"
            codec = self._cv2.VideoWriter_fourcc(*_CODECS[files.suffix(path)])
            self._writer = self._cv2.VideoWriter(
                self._name, self._cv2.CAP_FFMPEG, codec, rate, (self.width, self.height)
            )
            opening.callback(self._writer.release)
            if not self._writer.isOpened():
                raise InputError(
                    f"{path}: OpenCV cannot write {width}x{height} in this format. Try .mkv or .npy."
                )
            self.push(opening.pop_all())

    def write(self, pixels: np.ndarray) -> None:
        height, width = pixels.shape[:2]
        if (height, width) != self._given:
            raise InputError(f"{self.path}: the frames differ in size, and a video's cannot. Write a folder.")
        padding = ((0, self.height - height), (0, self.width - width), (0, 0))
        with files.quiet():
            self._writer.write(np.pad(pictures.with_channels(pixels, 3)[..., ::-1], padding, "edge"))

    def finish(self) -> None:
        """OpenCV does not report a full disk, so read back what it wrote."""
        with files.quiet():
            self._writer.release()
            capture = self._cv2.VideoCapture(self._name, self._cv2.CAP_FFMPEG)
            opened = capture.isOpened()
            capture.release()
        with open(self._name, "rb") as file:
            if not opened or _is_truncated(file):
                raise InputError(f"{self.path}: was not written whole. Check the free space, or try .mkv.")
