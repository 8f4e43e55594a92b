"""Video files, through PyAV, a frame at a time. It is imported late, since most runs have no video."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.media import files, pictures

if TYPE_CHECKING:
    from av.container import InputContainer

DEFAULT_RATE = 25.0
_NO_COUNT = 1 << 30  # the frames in an AVI's header, if its writer could not seek back

_FINE = {"qmin": "3", "qmax": "3"}  # a fixed quantiser: the default bit rate blurs edges
# The codec, its pixel format and its options.
_ENCODINGS: dict[str, tuple[str, str, dict[str, str]]] = {
    **dict.fromkeys([".mp4", ".m4v", ".mov"], ("mpeg4", "yuv420p", _FINE)),
    ".avi": ("mjpeg", "yuvj420p", _FINE),
    ".mkv": ("ffv1", "bgr0", {}),
    ".webm": ("libvpx-vp9", "yuv420p", {"crf": "15", "b": "0"}),
}


class Reader(contextlib.ExitStack):
    """Iterating gives upright RGB frames. ``count`` is for progress bars: a file may hide some of them."""

    def __init__(self, path: Path) -> None:
        import av

        super().__init__()
        self.path = path
        with files.open_input(path) as file:
            try:
                self.count = _count_frames(path, file)
                self._container = self.enter_context(_open(file))
            except (av.FFmpegError, LookupError):
                raise InputError(
                    f"{path}: is not a video that can be read, or is truncated or damaged. "
                    "Copy it again, or export it as .mp4."
                ) from None
        stream = self._container.streams.video[0]
        stream.thread_type = "AUTO"
        rate = float(stream.average_rate or stream.guessed_rate or 0)
        self.rate = rate if 0 < rate <= 1000 else DEFAULT_RATE

    def __iter__(self) -> Iterator[np.ndarray]:
        import av

        done = 0
        with contextlib.suppress(av.FFmpegError):
            for frame in self._container.decode(video=0):
                # With several threads, the conversion's slices can write into each other's rows.
                pixels = frame.to_ndarray(format="rgb24", interpolation="BICUBIC", threads=1)
                yield np.rot90(pixels, round(frame.rotation / 90))
                done += 1
            if done:
                return
        raise InputError(f"{self.path}: is damaged: frame {done + 1} cannot be decoded. Export it again.")


def _open(file: BinaryIO) -> InputContainer:
    """FFmpeg gets no name, in which ':' and '%' would have a meaning. Its playlists may name only files."""
    import av

    name = f"/proc/self/fd/{file.fileno()}"
    return av.open(name, container_options={"protocol_whitelist": "file"}, metadata_errors="replace")


def _count_frames(path: Path, file: BinaryIO) -> int:
    """Go through the file without decoding it, so that one that is cut or too large costs no work."""
    import av

    size = os.fstat(file.fileno()).st_size
    av.logging.set_skip_repeated(False)
    av.logging.set_level(av.logging.ERROR)
    try:
        with av.logging.Capture() as log, _open(file) as container:
            stream, count, is_cut = container.streams.video[0], 0, False
            if stream.codec_context is None:
                raise LookupError("no decoder")
            files.check_pixel_count(path, stream.width, stream.height)
            # At a cut, FFmpeg stops with no error. It may mark the last packet; MP4's index points past the
            # end, AVI's duration is scaled down, and Matroska's reader logs it.
            for packet in (packet for packet in container.demux() if packet.size):
                count, is_cut = count + (packet.stream is stream), packet.is_corrupt
            is_cut |= any(entry.pos + entry.size > size for entry in stream.index_entries)
            is_cut |= container.format.name == "avi" and (stream.duration or 0) < stream.frames < _NO_COUNT
    finally:
        av.logging.set_level(None)  # a decoder's thread that logs can deadlock on the GIL
    if is_cut or any("ended prematurely" in line for *_, line in log):
        raise InputError(f"{path}: is truncated: it is shorter than its header says. Copy it again.")
    return count


@contextlib.contextmanager
def writer(
    path: Path, temporary: Path, rate: float, height: int, width: int
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that adds a frame to ``temporary``, in the format of ``path``, which messages name."""
    import av

    codec, pixel_format, options = _ENCODINGS[files.suffix(path)]
    numbers = itertools.count()

    def write(pixels: np.ndarray) -> None:
        if pixels.shape[:2] != (height, width):
            raise InputError(f"{path}: the frames differ in size, and a video's cannot. Write a folder.")
        even = np.pad(pictures.with_channels(pixels, 3), ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(even), "rgb24")
        frame.pts = next(numbers)
        container.mux(stream.encode(frame))

    try:
        with av.open(str(temporary.absolute()), "w") as container:
            period = Fraction(1 / rate).limit_denominator(65535)  # MPEG-4 has 16 bits for it
            stream = cast(av.VideoStream, container.add_stream(codec, 1 / period, dict(options)))
            stream.height, stream.width, stream.pix_fmt = height + height % 2, width + width % 2, pixel_format
            yield write
            container.mux(stream.encode(None))
    except av.FFmpegError as error:
        if isinstance(error, OSError):  # the disk's fault, not the format's
            raise
        raise InputError(f"{path}: this format cannot hold {width}x{height}. Try .mkv or .npy.") from None
