"""Where results go. A sink takes one result or a stream of them, and its file appears whole or not at all."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from rknn_sobel.errors import InputError
from rknn_sobel.media import files, images, pictures, video
from rknn_sobel.spec import Shape, TensorSpec
from rknn_sobel.support import leftovers
from rknn_sobel.support.files import atomic_path


class Sink(contextlib.ExitStack):
    """``notes`` says what was done to the values to make them fit the format."""

    def __init__(self, path: Path, tensors: Sequence[TensorSpec]) -> None:
        super().__init__()
        self.path, self.tensors = path, tensors
        self.notes: list[str] = []
        self._levels: pictures.Levels | None = None

    def write(self, results: Sequence[np.ndarray]) -> None:
        """Take one array for each of ``tensors``."""
        raise NotImplementedError

    def finish(self) -> None:
        """Complete the temporary file. Leaving the ``with`` block then renames it."""

    def _frames(self, array: np.ndarray, keep_16_bits: bool = False) -> np.ndarray:
        try:
            frames = pictures.from_tensor(array, self.tensors[0])
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        if frames.dtype == np.uint8 or (frames.dtype == np.uint16 and keep_16_bits):
            return frames
        # The first frame with any contrast sets the levels for all, or a video would flicker.
        levels = self._levels or pictures.levels_of(frames)
        if self._levels is None and (frames != frames.flat[0]).any():
            self._levels = levels
            if frames.dtype.kind == "f" or (levels != pictures.BYTE_LEVELS and frames.dtype.kind != "b"):
                self.notes.append(
                    f"black is {levels[0]:.6g} and white is {levels[1]:.6g}; .npy keeps the values"
                )
        return pictures.to_bytes(frames, levels)


class ImageSink(Sink):
    def write(self, results: Sequence[np.ndarray]) -> None:
        frames = self._frames(results[0], files.suffix(self.path) in images.HOLD_16_BITS)
        if len(frames) > 1:
            raise InputError(
                f"{self.path}: output {self.tensors[0].name} holds {len(frames)} pictures, and this file "
                "holds one. Write .npy or a video."
            )
        data = images.encode(frames[0], self.path)
        self.enter_context(atomic_path(self.path)).write_bytes(data)


class VideoSink(Sink):
    def __init__(self, path: Path, tensors: Sequence[TensorSpec], rate: float) -> None:
        super().__init__(path, tensors)
        self._rate = rate
        self._write: Callable[[np.ndarray], None] | None = None

    def write(self, results: Sequence[np.ndarray]) -> None:
        for frame in self._frames(results[0]):
            if self._write is None:
                temporary = self.enter_context(atomic_path(self.path))
                height, width = frame.shape[:2]
                self._write = self.enter_context(
                    video.writer(self.path, temporary, self._rate, height, width)
                )
                if height % 2 or width % 2:
                    self.notes.append("the last row or column is repeated, since video needs even sizes")
            self._write(frame)


class FramesSink(Sink):
    """A folder of numbered pictures. They wait in a hidden folder until the last one is done."""

    def __init__(self, path: Path, tensors: Sequence[TensorSpec], stem: str, suffix: str) -> None:
        super().__init__(path, tensors)
        self._stem, self._suffix = stem, suffix
        self._waiting: list[Path] = []
        self._folder: Path | None = None

    def write(self, results: Sequence[np.ndarray]) -> None:
        for frame in self._frames(results[0], self._suffix in images.HOLD_16_BITS):
            if self._folder is None:
                self._folder = self.enter_context(self._hidden_folder())
            file = self._folder / f"{self._stem}_{len(self._waiting):06}{self._suffix}"
            file.write_bytes(images.encode(frame, self.path / file.name))
            self._waiting.append(file)

    @contextlib.contextmanager
    def _hidden_folder(self) -> Iterator[Path]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with leftovers.unfinished(self.path, is_folder=True) as folder:
                yield folder
                for file in self._waiting:
                    file.replace(self.path / file.name)
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot be written ({error.strerror}). Choose another path."
            ) from None


class ArraySink(Sink):
    """``.npy``, ``.bin`` or ``.npz``. A stream is spooled to disk, so that a long video needs no memory."""

    def __init__(self, path: Path, tensors: Sequence[TensorSpec], stream: bool) -> None:
        super().__init__(path, tensors)
        self._stream, self._count = stream, 0
        self._forms: list[tuple[Shape, np.dtype]] = []
        self._spools: list[IO[bytes]] = []

    def write(self, results: Sequence[np.ndarray]) -> None:
        forms = [(result.shape, result.dtype) for result in results]
        if not self._count:
            self._temporary = self.enter_context(atomic_path(self.path))
            self._forms = forms
            self._spools = [self.enter_context(self._spool()) for _ in results]
        if forms != self._forms:
            raise InputError(
                f"{self.path}: the frames differ in size, and an array's cannot. Write a folder."
            )
        for spool, result in zip(self._spools, results, strict=True):
            spool.write(result.tobytes())
        self._count += 1

    def finish(self) -> None:
        if files.suffix(self.path) != ".npz":
            with self._temporary.open("wb") as file:
                self._copy(0, file)
            return
        with zipfile.ZipFile(self._temporary, "w") as archive:
            for position, tensor in enumerate(self.tensors):
                with archive.open(f"{tensor.name}.npy", "w", force_zip64=True) as member:
                    self._copy(position, member)

    def _spool(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self.path.parent)  # /tmp may be memory

    def _copy(self, position: int, file: IO[bytes]) -> None:
        shape, dtype = self._forms[position]
        if self._stream:  # the frames take the place of a batch of one
            shape = (self._count, *(shape[1:] if shape[:1] == (1,) else shape))
        if files.suffix(self.path) != ".bin":
            header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
            npy.write_array_header_1_0(file, header)
        self._spools[position].seek(0)
        shutil.copyfileobj(self._spools[position], file)


def for_file(path: Path, tensors: Sequence[TensorSpec], rate: float | None) -> Sink:
    """The sink that the suffix asks for. ``rate`` is a stream's frames a second; None for one result."""
    if files.suffix(path) in files.IMAGES:
        return ImageSink(path, tensors)
    if files.suffix(path) in files.VIDEOS:
        return VideoSink(path, tensors, rate or video.DEFAULT_RATE)
    return ArraySink(path, tensors, stream=rate is not None)
