"""A job's input files as a stream of arrays: one item for still inputs, and one for each frame of a video."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.media import arrays, files, images, pictures, video
from rknn_sobel.oracle import inputs
from rknn_sobel.spec import Shape, TensorSpec, format_shape
from rknn_sobel.support.scene import scene


class Source(contextlib.ExitStack):
    """``rate`` and ``count`` are those of the first video. ``shapes`` serve the ``.bin`` files in turn."""

    def __init__(
        self,
        paths: Sequence[Path],
        tensors: Sequence[TensorSpec],
        shapes: Sequence[Shape],
        levels: pictures.Levels,
    ) -> None:
        super().__init__()
        self._paths, self._tensors, self._levels = paths, tensors, levels
        raw = [path for path in paths if files.suffix(path) == ".bin"]
        if raw and len(shapes) not in (0, 1, len(raw)):
            raise InputError(
                f"{raw[0]}: --shape is given {len(shapes)} times for {len(raw)} .bin file(s). "
                "Give one for each."
            )
        self._shapes: Iterator[Shape | None] = itertools.cycle(shapes or [None])
        self._videos: list[video.Reader] = []
        self.rate: float | None = None
        self.count: int | None = None

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        if files.is_one_npz(self._paths):
            yield arrays.read_npz(self._paths[0], self._tensors)
            return
        opened = [self._open(path, tensor) for path, tensor in zip(self._paths, self._tensors, strict=False)]
        if not self._videos:
            yield [next(iter(frames)) for frames in opened]
            return
        self.rate, self.count = self._videos[0].rate, self._videos[0].count
        for frames in itertools.zip_longest(*opened):
            ended = [path for path, frame in zip(self._paths, frames, strict=True) if frame is None]
            if len(ended) == len(self._videos):
                return
            if ended:
                raise InputError(
                    f"{ended[0]}: has fewer frames than the other video. Cut them to one length."
                )
            yield list(frames)

    def _open(self, path: Path, tensor: TensorSpec) -> Iterable[np.ndarray]:
        suffix = files.suffix(path)
        if suffix in files.VIDEOS:
            self._videos.append(self.enter_context(video.Reader(path)))
            return (self._as_tensor(path, frame, tensor) for frame in self._videos[-1])
        if suffix == ".npy":
            return itertools.repeat(arrays.read_npy(path, tensor))
        if suffix == ".npz":
            return itertools.repeat(arrays.read_npz(path, [tensor])[0])
        if suffix == ".bin":
            return itertools.repeat(arrays.read_bin(path, tensor, next(self._shapes)))
        return itertools.repeat(self._as_tensor(path, images.read(path), tensor))

    def _as_tensor(self, path: Path, pixels: np.ndarray, tensor: TensorSpec) -> np.ndarray:
        try:
            return pictures.to_tensor(pixels, tensor, self._levels)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def made_up(tensor: TensorSpec, shape: Shape, levels: pictures.Levels) -> np.ndarray:
    """The test scene at this shape. An input that takes no picture gets small random values."""
    if math.prod(shape) > 4 * files.MOST_PIXELS:
        raise InputError(f"--shape {format_shape(shape)} is too large. Keep it within 2^28 pixels.")
    try:
        _, height, width, _ = pictures.from_tensor(np.broadcast_to(0, shape), tensor).shape
        samples = 2 if height * width < 1 << 20 else 1
        return np.broadcast_to(pictures.to_tensor(scene(height, width, samples), tensor, levels), shape)
    except ValueError:
        return inputs.values(shape, tensor.dtype, "small values", np.random.default_rng(0))
