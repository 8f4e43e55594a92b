"""Files as inputs for an ONNX model: the calibration set and the sample."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.media import arrays, files, images, pictures
from rknn_sobel.model import TensorType
from rknn_sobel.spec import Shape, TensorSpec, format_shape
from rknn_sobel.support.files import StrPath

#: A sample: one .npz or array; or a file or an array for each input, in order or by name.
Given = StrPath | np.ndarray | Sequence[Any] | Mapping[str, Any]
Shapes = Mapping[str, Sequence[Shape]]

_CHANNELS = (1, 3, 4)
_SUFFIXES = (*files.IMAGES, ".npy", ".npz")
_MOST_LIST_BYTES = 16 << 20
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|(\S+)""")


def calibration_files(source: Path, inputs: Mapping[str, TensorType]) -> list[tuple[Path, ...]]:
    """The files of each sample, from a folder or a list of paths.

    Several inputs have one ``.npz`` for each sample, or a folder each, whose files are paired in name order.
    """
    if source.is_file():
        return [(source,)] if files.suffix(source) in _SUFFIXES else _listed(source, len(inputs))
    folders = [source / name.replace("/", "_") for name in inputs]
    if len(inputs) == 1 or (not any(path.is_dir() for path in folders) and any(source.glob("*.npz"))):
        return [(path,) for path in _listing(source)]
    if not all(path.is_dir() for path in folders):
        names = ", ".join(path.name for path in folders)
        raise InputError(
            f"{source}: the model has several inputs, so a sample is one .npz. Give each a folder in there: "
            f"{names}."
            if source.is_dir()
            else f"{source}: no such file or folder. Name a folder of samples, or a list of them."
        )
    columns = [_listing(path) for path in folders]
    if len(set(map(len, columns))) > 1:
        raise InputError(
            f"{source}: its folders hold different numbers of files. Give every input a file for each sample."
        )
    return list(zip(*columns, strict=True))


def _listing(folder: Path) -> list[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be listed ({error.strerror}). Name a folder of samples, or a list of them."
        ) from None
    if usable := [path for path in paths if files.suffix(path) in _SUFFIXES]:
        return usable
    raise InputError(f"{folder}: holds no images or .npy files. Put some typical inputs in it.")


def _listed(listing: Path, count: int) -> list[tuple[Path, ...]]:
    """Rockchip's ``dataset.txt``: a sample a line, with spaces between the paths of several inputs."""
    with files.open_input(listing) as file:
        data = file.read(_MOST_LIST_BYTES + 1)
    if len(data) > _MOST_LIST_BYTES:
        raise InputError(f"{listing}: is over the limit of 16 MiB. A few hundred samples are enough.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"{listing}: is not text in UTF-8. Save it as UTF-8, with a sample's path on each line."
        )
    samples = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line:
            continue
        is_one_path = line[0] not in "'\"" and (count == 1 or line.lower().endswith(".npz"))
        words = [line] if is_one_path else ["".join(match) for match in _WORD.findall(line)]
        paths = tuple(listing.parent / os.path.expanduser(word) for word in words)
        where = f"{listing}, line {number}"
        if len(paths) != count and not files.is_one_npz(paths):
            raise InputError(
                f"{where}: names {len(paths)} file(s) for {count} input(s). Quote a path with spaces."
            )
        if missing := [path for path in paths if not os.path.isfile(path)]:
            fix = "Write paths with /" if "\\" in line else "A path counts from the list's own folder"
            raise InputError(f"{where}: {missing[0]}: no such file. {fix}.")
        samples.append(paths)
    if not samples:
        raise InputError(f"{listing}: lists no files. Give a sample's path on each line.")
    return samples


def read(paths: Sequence[Path], inputs: Mapping[str, TensorType]) -> list[np.ndarray]:
    """One sample, from one ``.npz`` or a file for each input."""
    sample = read_given(paths, inputs, {name: [tensor.shape or ()] for name, tensor in inputs.items()})
    check_finite(", ".join(map(str, paths)), sample)
    return sample


def read_given(given: Given, inputs: Mapping[str, TensorType], shapes: Shapes) -> list[np.ndarray]:
    """One sample, as Python callers give it too. An array may have any of its input's ``shapes``."""
    if isinstance(given, Mapping):
        if missing := [name for name in inputs if name not in given]:
            raise InputError(
                f"the sample has no {missing[0]!r}. The model's inputs are: {', '.join(inputs)}."
            )
        given = [given[name] for name in inputs]
    items = [given] if isinstance(given, str | os.PathLike | np.ndarray) else list(given)
    paths = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    specs = [TensorSpec(name, t.dtype or np.dtype(np.float32), (), str(t)) for name, t in inputs.items()]
    if len(items) == 1 and files.is_one_npz(paths):
        labelled = [(str(paths[0]), array) for array in arrays.read_npz(paths[0], specs)]
    elif len(items) == len(inputs):
        labelled = [_read(item, spec, inputs[spec.name]) for item, spec in zip(items, specs, strict=True)]
    else:
        raise InputError(
            f"the model's inputs are: {', '.join(inputs)}. Give --sample a file for each, or one .npz."
        )
    return [
        _fitted(*pair, name, inputs[name], shapes[name]) for pair, name in zip(labelled, inputs, strict=True)
    ]


def _read(item: Any, spec: TensorSpec, tensor: TensorType) -> tuple[str, np.ndarray]:
    if not isinstance(item, str | os.PathLike):
        if (array := np.asarray(item)).dtype.kind not in "biuf":
            raise InputError(f"the sample for {spec.name} holds {array.dtype} values. Give {spec.dtype}.")
        return "the sample", arrays.converted("the sample", array, spec)
    path = Path(item)
    if files.suffix(path) == ".npz":
        return str(path), arrays.read_npz(path, [spec])[0]
    if files.suffix(path) == ".npy":
        return str(path), arrays.read_npy(path, spec)
    return str(path), _picture(path, spec.name, tensor).astype(spec.dtype)


def _fitted(
    label: str, array: np.ndarray, name: str, tensor: TensorType, shapes: Sequence[Shape]
) -> np.ndarray:
    shape = next((shape for shape in shapes if shape in (array.shape, (1, *array.shape))), None)
    if shape is None:
        raise InputError(
            f"{label}: has shape {format_shape(array.shape)}, but input {name} is {tensor}. Reshape it."
        )
    return array.reshape(shape)


def check_finite(label: object, sample: Sequence[np.ndarray]) -> None:
    if not all(np.isfinite(array).all() for array in sample):
        raise InputError(f"{label}: holds NaN or infinity, which no range can be taken from. Leave it out.")


def _picture(path: Path, name: str, tensor: TensorType) -> np.ndarray:
    """RGB from 0 to 255, stretched to the input's size, and repeated for each item of its batch."""
    import cv2

    shape = tensor.shape or ()
    item = (1, *shape) if len(shape) == 2 else shape[-3:]
    if len(shape) not in (2, 3, 4) or (item[0] not in _CHANNELS and item[2] not in _CHANNELS):
        raise InputError(f"{path}: is a picture, but input {name} is {tensor}. Give .npy files.")
    is_planar = item[0] in _CHANNELS and (item[2] not in _CHANNELS or item[0] <= item[2])
    channels, height, width = item if is_planar else (item[2], *item[:2])
    pixels = pictures.with_channels(pictures.unit_floats_as_16_bits(images.read(path)), channels)
    pixels = pixels >> 8 if pixels.dtype == np.uint16 else pixels
    resized = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA).reshape(
        height, width, channels
    )
    arranged = resized.transpose(2, 0, 1) if is_planar else resized
    return np.broadcast_to(arranged.reshape(shape[-3:]), shape)
