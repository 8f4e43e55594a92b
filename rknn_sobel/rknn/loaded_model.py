"""The one interface through which a model runs, wherever it is loaded."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.rknn.model_tensor import ModelTensor
from rknn_sobel.spec import Shape

_Self = TypeVar("_Self")


class LoadedModel(abc.ABC):
    """A ``Session``, a ``Board`` or a ``Simulator``. Use it as a context manager."""

    #: What runs the model, and where, in words.
    description: str
    inputs: list[ModelTensor]
    outputs: list[ModelTensor]
    #: Why the results so far may not be true, each reason once.
    warnings: list[str]

    @property
    def input_shapes(self) -> list[Shape]:
        """The shapes that ``run`` takes: those of the ONNX model."""
        return [tensor.shape for tensor in self.inputs]

    @property
    def output_shapes(self) -> list[Shape]:
        return [tensor.shape for tensor in self.outputs]

    def run(self, *arrays: Any) -> list[np.ndarray]:
        """Run the model on an array for each input, in any shape that ``ModelTensor.fit`` takes."""
        given = self._arrays(arrays)
        return self._run([tensor.fit(array) for tensor, array in zip(self.inputs, given, strict=True)])

    def _arrays(self, arrays: Sequence[Any]) -> list[np.ndarray]:
        if len(arrays) != len(self.inputs):
            names = ", ".join(tensor.name for tensor in self.inputs)
            raise InputError(f"the model takes {len(self.inputs)} input(s) ({names}), but got {len(arrays)}.")
        try:
            return [np.asarray(array) for array in arrays]
        except ValueError:
            raise InputError("an input is a ragged list. Give an array.") from None

    @abc.abstractmethod
    def _run(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """New arrays of ``output_shapes``, from arrays of ``input_shapes``."""

    @abc.abstractmethod
    def close(self) -> object:
        """Closing again does nothing."""

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None = None, *_: object) -> None:
        self.close()
