"""Files as inputs for an ONNX model: the calibration folder and the sample of ``convert``."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from rknn_sobel.cli import progress
from rknn_sobel.cli.media import arrays, files, images, pictures
from rknn_sobel.errors import InputError
from rknn_sobel.model import TensorType
from rknn_sobel.spec import TensorSpec, format_shape

_CHANNELS = (1, 3, 4)


def calibration_files(folder: Path, inputs: Mapping[str, TensorType]) -> list[tuple[Path, ...]]:
    """One file for each input, for each sample. Several inputs have a folder each, paired in name order."""
    if len(inputs) == 1:
        return [(path,) for path in _listing(folder)]
    folders = [folder / name.replace("/", "_") for name in inputs]
    if not all(path.is_dir() for path in folders):
        names = ", ".join(path.name for path in folders)
        raise InputError(f"{folder}: the model has several inputs. Give each a folder in there: {names}.")
    columns = [_listing(path) for path in folders]
    if len(set(map(len, columns))) > 1:
        raise InputError(
            f"{folder}: its folders hold different numbers of files. Give every input a file for each sample."
        )
    return list(zip(*columns, strict=True))


def _listing(folder: Path) -> list[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be listed ({error.strerror}). Name a folder of samples."
        ) from None
    if usable := [path for path in paths if files.suffix(path) in (*files.IMAGES, ".npy")]:
        return usable
    raise InputError(f"{folder}: holds no images or .npy files. Put some typical inputs in it.")


def read_all(
    samples: Sequence[Sequence[Path]], inputs: Mapping[str, TensorType]
) -> Iterator[list[np.ndarray]]:
    with progress.bar(len(samples), "sample", "calibration") as step:
        for paths in samples:
            yield read(paths, inputs)
            step()


def read(paths: Sequence[Path], inputs: Mapping[str, TensorType]) -> list[np.ndarray]:
    """One sample, from a file for each input."""
    if len(paths) != len(inputs):
        raise InputError(f"the model's inputs are: {', '.join(inputs)}. Give --sample a file for each.")
    return [_read(path, name, inputs[name]) for path, name in zip(paths, inputs, strict=True)]


def _read(path: Path, name: str, tensor: TensorType) -> np.ndarray:
    dtype, shape = tensor.dtype or np.dtype(np.float32), tensor.shape or ()
    if files.suffix(path) != ".npy":
        return _picture(path, name, tensor).astype(dtype)
    array = arrays.read_npy(path, TensorSpec(name, dtype, (), str(tensor)))
    if shape not in (array.shape, (1, *array.shape)):
        raise InputError(
            f"{path}: has shape {format_shape(array.shape)}, but input {name} is {tensor}. Reshape it."
        )
    if not np.isfinite(array).all():
        raise InputError(f"{path}: holds NaN or infinity, which no range can be taken from. Leave it out.")
    return array.reshape(shape)


def _picture(path: Path, name: str, tensor: TensorType) -> np.ndarray:
    """RGB from 0 to 255, stretched to the input's size, and repeated for each item of its batch."""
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
