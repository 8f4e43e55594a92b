"""A bundle's ``manifest.json``. Needs only the standard library and NumPy, so a board reads it too.

The JSON mirrors these classes, field for field. Paths are relative to the bundle, with ``/``.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
import os
import types
import typing
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.spec.layout import FROM_PLANAR, TO_PLANAR
from rknn_sobel.spec.signature import Shape
from rknn_sobel.support.files import StrPath, read_bytes

FORMAT = 1
FILE_NAME = "manifest.json"
MODEL_FILE = "model.rknn"
EDGES_FILE = "lib/librs_edges.so"
MOST_BYTES = 64 << 20
_DEPLOY_AGAIN = "Copy the whole bundle again, or run rknn-sobel deploy again."


@dataclass(frozen=True)
class Tensor:
    """An input or an output. ``shapes`` and ``rknn_shapes`` have an entry for each of the model's sizes."""

    #: ``name``, ``dtype`` and ``shapes`` are the ONNX model's.
    name: str
    dtype: str
    shapes: tuple[Shape, ...]
    #: As ``model.rknn`` declares it. A 4-D shape is in the order NCHW.
    rknn_name: str
    rknn_shapes: tuple[Shape, ...]
    #: The ``type`` and ``fmt`` for ``rknn_inputs_set``. An output is read as float32, with ``want_float``.
    buffer_dtype: str = "float32"
    buffer_format: Literal["NHWC", "UNDEFINED"] = "UNDEFINED"
    #: Whether the buffer is the ONNX array with axis 1 moved to the end. If not, it is that array as it lies.
    move_channels_last: bool = False
    #: The runtime applies ``(x - mean) / std`` to each channel of such an input.
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    #: The same in words.
    how: str = ""
    #: Whether it may go through ``EDGES_FILE``, which is far quicker: see ``include/rs_edges.h``.
    pass_through: bool = False

    def to_buffer(self, array: np.ndarray) -> np.ndarray:
        """An input in its ONNX shape, as ``rknn_inputs_set`` takes it."""
        arranged = array.transpose(FROM_PLANAR) if self.move_channels_last else array
        return np.ascontiguousarray(arranged, self.buffer_dtype)

    def from_buffer(self, values: np.ndarray, size: int = 0) -> np.ndarray:
        """A flat buffer, in the ONNX shape of that size."""
        shape = self.shapes[size]
        values = values.ravel()[: math.prod(shape)]
        if self.move_channels_last:
            return values.reshape([shape[axis] for axis in FROM_PLANAR]).transpose(TO_PLANAR)
        return values.reshape(shape)


@dataclass(frozen=True)
class Plugin:
    file: str
    op_type: str
    backend: str
    #: The spec, for ``--op``.
    spec: str = ""
    #: Whether it computes on the NPU's own tensors, unless ``RKNN_SOBEL_NATIVE`` is 0.
    native: bool = False


@dataclass(frozen=True)
class Expected:
    """What the converter's simulator gave for an output: raw little-endian float32, in the ONNX order.

    A result passes if its cosine with these is at least ``min_cosine``, and no value is further off than
    ``max_difference``. ``compare`` is "sorted" where rounding may reorder the values, as after a TopK: both
    sides are sorted first. It is "none" where rounding may select other values altogether.
    """

    file: str
    compare: Literal["values", "sorted", "none"]
    min_cosine: float
    max_difference: float


@dataclass(frozen=True)
class Sample:
    """``inputs`` are raw little-endian buffers, each as its ``Tensor`` says, for the model's first size."""

    inputs: tuple[str, ...]
    outputs: tuple[Expected, ...]


@dataclass(frozen=True)
class Decision:
    """What became of a node of the ONNX model."""

    node: str
    op_type: str
    action: str
    reason: str = ""


@dataclass(frozen=True)
class Manifest:
    platform: str
    arch: str
    inputs: tuple[Tensor, ...]
    #: The ONNX model's outputs in its order, then any that ``deploy`` added.
    outputs: tuple[Tensor, ...]
    plugins: tuple[Plugin, ...] = ()
    sample: Sample | None = None
    #: With none, the model gives true values under the mock NPU too.
    npu_layers: int = 0
    quantized: bool = False
    #: False under ``--no-native``.
    allow_native: bool = True
    #: The tools that made and checked the bundle, by name.
    versions: dict[str, str] = field(default_factory=dict)
    #: What the converter was told, so that the simulator can convert the model again.
    converter: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    decisions: tuple[Decision, ...] = ()
    #: The sha256 of every file but the manifest.
    files: dict[str, str] = field(default_factory=dict)

    @property
    def size_count(self) -> int:
        """With several sizes, the runtime aborts unless ``rknn_set_input_shapes`` is called before a run."""
        return max((len(tensor.shapes) for tensor in self.inputs), default=1)

    @property
    def converts_edges(self) -> bool:
        """Whether a tensor goes through ``EDGES_FILE`` in this process."""
        is_allowed = os.environ.get("RKNN_SOBEL_NATIVE") != "0"
        return is_allowed and any(tensor.pass_through for tensor in (*self.inputs, *self.outputs))

    @property
    def board_files(self) -> list[str]:
        """What running the model takes."""
        return [MODEL_FILE, *(plugin.file for plugin in self.plugins)]

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **dataclasses.asdict(self)}


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def write(folder: Path, manifest: Manifest) -> Manifest:
    """Write it, with the hash of every file that ``folder`` holds by now."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / FILE_NAME)
    hashed = dataclasses.replace(
        manifest, files={p.relative_to(folder).as_posix(): sha256_of(p) for p in paths}
    )
    text = json.dumps(hashed.to_json(), indent=1, ensure_ascii=False, allow_nan=False)
    (folder / FILE_NAME).write_text(f"{text}\n", encoding="utf-8")
    return hashed


def read(folder: StrPath) -> Manifest:
    """The manifest of a bundle. ``check_files`` looks at the other files."""
    path = Path(folder) / FILE_NAME
    if not path.is_file():
        raise InputError(
            f"{folder}: is not a bundle, as it has no {FILE_NAME}. Make one with: rknn-sobel deploy"
        )
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: is over the limit of {MOST_BYTES >> 20} MiB. {_DEPLOY_AGAIN}")
    data = read_bytes(path, _DEPLOY_AGAIN)
    try:
        fields = json.loads(data)
        version = _build(int, _build(dict[str, Any], fields, "it").get("format"), "format")
        manifest = _build(Manifest, fields, "") if version == FORMAT else None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is damaged, or not a bundle's ({error}). {_DEPLOY_AGAIN}") from None
    if manifest is None:
        raise InputError(
            f"{path}: has format {version}, and this rknn-sobel reads {FORMAT}. Upgrade rknn-sobel."
        )
    sample = manifest.sample or Sample((), ())
    for name in [*manifest.files, *manifest.board_files, *sample.inputs, *(e.file for e in sample.outputs)]:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\0" in name:
            raise InputError(f"{path}: names {name!r}, which is outside the bundle. {_DEPLOY_AGAIN}")
    counts = {
        len(shapes) for t in (*manifest.inputs, *manifest.outputs) for shapes in (t.shapes, t.rknn_shapes)
    }
    if len(counts) != 1 or counts == {0}:
        raise InputError(f"{path}: is damaged: a tensor lacks a shape. {_DEPLOY_AGAIN}")
    return manifest


def check_files(folder: StrPath, manifest: Manifest, names: Iterable[str]) -> None:
    """Raise unless each of these files is as ``deploy`` wrote it."""
    for name in names:
        path = Path(folder) / name
        try:
            is_intact = sha256_of(path) == manifest.files.get(name)
        except OSError as error:
            raise InputError(f"{path}: cannot be read ({error.strerror}). {_DEPLOY_AGAIN}") from None
        if not is_intact:
            raise InputError(f"{path}: is not the file that {FILE_NAME} lists. {_DEPLOY_AGAIN}")


def _build(kind: Any, value: Any, where: str) -> Any:
    """A JSON value as the annotated type. Fields that a later release of this format adds are skipped."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _build(arguments[0], value, where)
    if origin is tuple and isinstance(value, list):
        return tuple(_build(arguments[0], item, where) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _build(arguments[1], item, where) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        hints = typing.get_type_hints(kind)
        required = [f.name for f in dataclasses.fields(kind) if f.default is f.default_factory]
        names = {*required, *(hints.keys() & value.keys())}
        return kind(
            **{name: _build(hints[name], value.get(name), f"{where} {name}".strip()) for name in names}
        )
    if kind is Any or type(value) is kind or (origin is Literal and value in arguments):
        return value
    if kind is float and type(value) is int:
        return float(value)
    raise ValueError(f"{where} is missing or wrong")
