"""Test vectors made under NumPy 2, which prove that a spec means the same where it runs under NumPy 1."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError, SpecError
from rknn_sobel.spec import numpy2, value_ranges
from rknn_sobel.spec.attributes import Attrs
from rknn_sobel.spec.definition import Op
from rknn_sobel.spec.signature import Shape


def make(op: Op, attrs: Attrs | None = None, shapes: list[Shape] | None = None) -> bytes:
    """Inputs and their results, as an ``.npz``. Inputs that the spec itself rejects are left out."""
    generator = np.random.default_rng(0)
    arrays: dict[str, Any] = {}
    for case, spread in enumerate((None, 8.0, 0.5)):
        try:
            inputs = [
                value_ranges.draw(generator, shape, tensor.dtype, op.ranges[tensor.name])
                if tensor.name in op.ranges
                else _noise(generator, shape, tensor.dtype, spread)
                for tensor, shape in zip(op.inputs, shapes or op.example_shapes(attrs), strict=False)
            ]
            outputs = op.evaluate(inputs, attrs)
        except InputError:
            continue
        for tensor, array in [*zip(op.inputs, inputs, strict=False), *zip(op.outputs, outputs, strict=True)]:
            arrays[f"{case}.{tensor.name}"] = array
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def verify(op: Op, vectors: bytes, attrs: Attrs | None = None) -> None:
    """Under NumPy 1, raise unless the spec reproduces the vectors that ``make`` gave for these attributes."""
    if not numpy2.IS_NUMPY_1:
        return
    with np.load(io.BytesIO(vectors), allow_pickle=False) as arrays:
        for case in sorted({key.partition(".")[0] for key in arrays.files}):
            inputs = [arrays[key] for tensor in op.inputs if (key := f"{case}.{tensor.name}") in arrays.files]
            for tensor, result in zip(op.outputs, op.evaluate(inputs, attrs), strict=True):
                if op.mismatches(arrays[f"{case}.{tensor.name}"], result).any():
                    raise SpecError(
                        f"{op.location}: {op.name} computes other values under NumPy {np.__version__} than "
                        "under NumPy 2. Give its scalars a dtype (np.float32(0.5)), or install NumPy 2."
                    )


def _noise(generator: np.random.Generator, shape: Shape, dtype: np.dtype, spread: float | None) -> np.ndarray:
    if dtype.kind == "f":
        return np.asarray(generator.standard_normal(shape) * (spread or 100)).astype(dtype)
    if dtype.kind == "b":
        return generator.integers(0, 2, shape).astype(dtype)
    limits = np.iinfo(dtype)
    low, high = (limits.min, limits.max) if spread is None else (0, int(spread))
    return generator.integers(low, high, shape, dtype, endpoint=True)
