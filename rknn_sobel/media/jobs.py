"""From the paths on the command line to jobs: which files are read together, and where each result goes."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rknn_sobel.errors import InputError
from rknn_sobel.media import files
from rknn_sobel.spec import TensorSpec


@dataclass(frozen=True)
class Job:
    """``sources`` has a file for each input, or none for the test scene.

    ``targets`` has one file for all outputs, or one for each. With ``frame_suffix`` it is instead the folder
    that takes a video's frames as pictures.
    """

    sources: tuple[Path, ...]
    targets: tuple[Path, ...]
    frame_suffix: str | None = None

    @property
    def label(self) -> str:
        return ", ".join(map(str, self.sources)) or "the test scene"

    @property
    def has_video(self) -> bool:
        return _has_video(self.sources)


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    is_batch: bool
    skipped: int = 0  # entries of folders that are no image, array or video


def plan(
    given: Sequence[Path],
    out: Sequence[str],
    inputs: Sequence[TensorSpec],
    outputs: Sequence[TensorSpec],
    suffix: str | None = None,
    also_read: Iterable[Path] = (),
) -> Plan:
    """Raises before any work is done if a result has no place, or would replace a file that is read."""
    groups, skipped = _groups(given, inputs)
    is_batch = len(groups) > 1 or any(os.path.isdir(path) for path in given)
    for path in () if is_batch else groups[0]:  # a mistyped folder would otherwise be blamed on -o
        files.open_input(path).close()
    first = Path(out[0])
    names_folder = os.path.isdir(first) or out[0].endswith(os.sep)
    is_stream = _has_video(groups[0]) and not first.suffix
    if is_batch or names_folder or is_stream:
        if len(out) > 1 or (
            not names_folder and (files.suffix(first) in files.WRITABLE or os.path.lexists(first))
        ):
            raise InputError(f"{out[-1]}: several inputs give several files. Name one folder with -o.")
        if any(os.path.isdir(path) and _identity(path) == _identity(first) for path in given):
            raise InputError(f"{first}: is the input folder too. Name another folder with -o.")
        jobs = _in_folder(groups, first, suffix or (".npz" if len(outputs) > 1 else None), is_batch)
    else:
        jobs = [Job(groups[0], tuple(map(Path, out)))]
    for job in jobs:
        _check_formats(job, outputs)
    _check_nothing_is_lost(jobs, also_read)
    return Plan(jobs, is_batch, skipped)


def _groups(given: Sequence[Path], inputs: Sequence[TensorSpec]) -> tuple[list[tuple[Path, ...]], int]:
    """The files of each job. Folders for several inputs are paired by name; a plain file joins every pair."""
    if not given:
        return [()], 0
    listed = {path: _listing(path) for path in given if os.path.isdir(path)}
    skipped = sum(count for _, count in listed.values())
    columns = [listed[path][0] if path in listed else [path] for path in given]
    if len(inputs) == 1 or all(files.suffix(path) == ".npz" for column in columns for path in column):
        return [(path,) for path in dict.fromkeys(path for column in columns for path in column)], skipped
    if not sum(not tensor.optional for tensor in inputs) <= len(given) <= len(inputs):
        names = ", ".join(tensor.name for tensor in inputs)
        raise InputError(
            f"there are {len(inputs)} inputs ({names}), and {len(given)} file(s). Give one for each."
        )
    stems = {folder: [path.stem for path in paths] for folder, (paths, _) in listed.items()}
    if len({tuple(names) for names in stems.values()}) > 1:
        raise InputError(
            f"{', '.join(map(str, stems))}: do not hold the same names. Give each file a partner."
        )
    count = max(map(len, columns))
    return list(zip(*(column * (count // len(column)) for column in columns), strict=True)), skipped


def _listing(folder: Path) -> tuple[list[Path], int]:
    try:
        entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror}). Check its rights.") from None
    found = [path for path in entries if files.suffix(path) in files.READABLE and not os.path.isdir(path)]
    if not found:
        raise InputError(f"{folder}: holds no image, array or video. Name a folder that does.")
    return sorted(found, key=lambda path: (path.stem, path.name)), len(entries) - len(found)


def _in_folder(groups: list[tuple[Path, ...]], folder: Path, suffix: str | None, is_batch: bool) -> list[Job]:
    varying = next((column for column in zip(*groups, strict=True) if len(set(column)) > 1), None)
    leaders = varying or [sources[0] if sources else Path("scene.png") for sources in groups]
    suffixes = [suffix or _natural_suffix(sources, is_batch) for sources in groups]
    counts = collections.Counter(leader.stem + end for leader, end in zip(leaders, suffixes, strict=True))
    jobs = []
    for sources, leader, end in zip(groups, leaders, suffixes, strict=True):
        # a.jpg and a.bmp would both give a.png, so they give a.jpg.png and a.bmp.png.
        name = leader.stem if counts[leader.stem + end] == 1 else leader.name
        if _has_video(sources) and end in files.IMAGES:
            jobs.append(Job(sources, (folder / name if is_batch else folder,), end))
        else:
            jobs.append(Job(sources, (folder / (name + end),)))
    return jobs


def _has_video(sources: Iterable[Path]) -> bool:
    return any(files.suffix(path) in files.VIDEOS for path in sources)


def _natural_suffix(sources: Sequence[Path], is_batch: bool) -> str:
    if _has_video(sources):
        return ".mp4" if is_batch else ".png"
    return files.suffix(sources[0]) if sources and files.suffix(sources[0]) in files.ARRAYS else ".png"


def _check_formats(job: Job, outputs: Sequence[TensorSpec]) -> None:
    suffixes = [job.frame_suffix or files.suffix(target) for target in job.targets]
    if len(job.targets) != len(outputs) and suffixes != [".npz"]:
        names = ", ".join(tensor.name for tensor in outputs)
        raise InputError(
            f"{job.targets[-1]}: the result has {len(outputs)} output(s) ({names}). "
            "Write one .npz, or give -o once for each."
        )
    for target, suffix in zip(job.targets, suffixes, strict=True):
        if suffix not in files.WRITABLE:
            raise InputError(
                f"{target}: its suffix names no format. Use .png, .jpg, .npy, .bin, .npz or .mp4, or end a "
                "folder's name with '/'."
            )
        if job.has_video and suffix in files.IMAGES and not job.frame_suffix:
            raise InputError(
                f"{target}: holds one picture, and the input is a video. Write .mp4, .npy or a folder."
            )


def _check_nothing_is_lost(jobs: Sequence[Job], also_read: Iterable[Path]) -> None:
    read = {_identity(path) for path in (*also_read, *(path for job in jobs for path in job.sources))}
    written: dict[object, Job] = {}
    for job in jobs:
        for target in job.targets:
            place = os.path.realpath(target)
            if os.path.exists(place) and _identity(target) in read:
                raise InputError(
                    f"{target}: is an input, and would be overwritten. Name another file with -o."
                )
            if place in written:
                raise InputError(
                    f"{target}: would be written twice, for {written[place].label} first. Rename one."
                )
            written[place] = job


def _identity(path: Path) -> object:
    """Equal for all names of one file: relative, absolute, symbolic and hard links."""
    try:
        status = os.stat(os.path.realpath(path))
    except OSError:
        return path
    return status.st_dev, status.st_ino
