"""A converted model in the toolkit's simulator, which computes NPU layers and custom ops on any PC."""

from __future__ import annotations

import math

import numpy as np

from rknn_sobel.rknn.abi import FORMAT_UNDEFINED
from rknn_sobel.rknn.converter.job import Job
from rknn_sobel.rknn.converter.toolkit import Toolkit
from rknn_sobel.rknn.loaded_model import LoadedModel
from rknn_sobel.rknn.model_tensor import ModelTensor


class Simulator(LoadedModel):
    """Converts the job's model: the simulator cannot load a ``.rknn`` file. ``toolkit`` is busy until closed.

    The results have the simulator's own dtypes.
    """

    def __init__(self, job: Job, toolkit: Toolkit) -> None:
        self._job, self._toolkit = job, toolkit
        self.description, self.warnings = f"the simulator of {toolkit}", []
        inputs = [(each.name, each.original) for each in job.inputs]
        self.inputs, self.outputs = (
            [ModelTensor(name, tensor.shape or (), FORMAT_UNDEFINED) for name, tensor in side]
            for side in (inputs, job.outputs)
        )
        job.settings["simulate"] = True
        self.layers = job.run(toolkit)

    def _run(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        results = self._job.simulate(self._toolkit, self._job.converted(arrays))
        # An ONNX model need not declare its outputs' shapes.
        pairs = zip(results, self.output_shapes, strict=False)
        return [
            result.reshape(shape) if result.size == math.prod(shape) else result for result, shape in pairs
        ]

    def close(self) -> None:
        self._toolkit.end_simulation()
