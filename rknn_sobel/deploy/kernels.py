"""Trying a model's CPU layers in the runtime, each on the values that it gets in the model.

Under emulation NPU layers are not computed, so a run of the whole model says nothing of these layers' values.
They are put side by side in a model of their own, and compared with the simulator there.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from rknn_sobel.deploy.accuracy import LayerError
from rknn_sobel.model import TensorType, layout, protos
from rknn_sobel.rknn import board
from rknn_sobel.rknn.board.runner import NPU_WARNING
from rknn_sobel.rknn.converter.job import Job, scratch_folder
from rknn_sobel.rknn.converter.precision import Comparison
from rknn_sobel.rknn.converter.toolkit import ConverterError, Layer, Toolkit
from rknn_sobel.rknn.converter.worker.arrays import load_arrays
from rknn_sobel.support import toolchain

COPY = "cstRsCopy"
_TOLERANCE = 0.02
_NPU_SHAPE = (1, 8, 4, 4)


class Result(enum.Enum):
    RIGHT = "gives the simulator's values"
    WRONG = "gives wrong values"
    FAILS = "fails or crashes"
    UNKNOWN = "could not be run without the NPU"


@dataclass(frozen=True)
class KernelCheck:
    """``layers`` differ only in their values; the first was tried."""

    layers: list[LayerError]
    result: Result


def worth_trying(layers: Sequence[Layer]) -> list[str]:
    return [
        each.name for each in layers if each.target != "NPU" and not each.is_io and each.op_type != "Reshape"
    ]


def check(
    job: Job,
    layers: Sequence[LayerError],
    toolkit: Toolkit,
    runtime: board.RuntimeInfo,
    plugins: Sequence[Path],
) -> list[KernelCheck]:
    """``job`` is the one whose analysis captured the layers."""
    groups: dict[int, list[LayerError]] = {}
    for layer in {layer.name: layer for layer in layers}.values():
        if layer.captured is not None:
            groups.setdefault(layer.captured, []).append(layer)
    if not groups:
        return []
    copy = toolchain.build("board/copy_op.c", "librkcst_rscopy.so", runtime.arch, toolchain.SHARED)
    trial = _Trial(job, toolkit, runtime, [*plugins, copy])
    together = trial.run(list(groups))
    # Only a run of its own can blame a layer.
    results = [
        result if result is Result.RIGHT or len(groups) == 1 else trial.run([number])[0]
        for number, result in zip(groups, together, strict=True)
    ]
    return list(map(KernelCheck, groups.values(), results))


class _Trial:
    def __init__(
        self, source: Job, toolkit: Toolkit, runtime: board.RuntimeInfo, plugins: list[Path]
    ) -> None:
        self.source, self.toolkit, self.runtime, self.plugins = source, toolkit, runtime, plugins

    def run(self, numbers: Sequence[int], with_npu_layer: bool = False) -> list[Result]:
        probes = [_Probe(self.source.folder, number) for number in numbers]
        inputs = [array for probe in probes for array in probe.inputs]
        inputs += [np.zeros(_NPU_SHAPE, np.float32)] * with_npu_layer
        try:
            with scratch_folder() as folder:
                job = self._job(folder, probes, with_npu_layer)
                try:
                    job.run(self.toolkit)
                    simulated = job.simulate(self.toolkit, inputs)
                finally:
                    self.toolkit.end_simulation()
                ran = board.run_model(job.rknn_file, self.runtime.path, self.plugins, inputs)
        except (ConverterError, board.BoardError) as error:
            error.log.unlink(missing_ok=True)
            stage = error.stage if isinstance(error, board.BoardError) else "convert"
            if stage == "model" and not with_npu_layer:  # ArgMax and others crash in a model that has none
                return self.run(numbers, with_npu_layer=True)
            return [Result.FAILS if stage == "run" else Result.UNKNOWN] * len(probes)
        wrong = Result.UNKNOWN if NPU_WARNING in ran.warnings else Result.WRONG
        pairs = zip(ran.outputs, simulated, strict=True)
        return [
            Result.RIGHT if probe.agrees([next(pairs) for _ in probe.outputs]) else wrong for probe in probes
        ]

    def _job(self, folder: Path, probes: Sequence[_Probe], with_npu_layer: bool) -> Job:
        graph = onnx.GraphProto(name="cpu_layers")
        for probe in probes:
            graph.MergeFrom(probe.graph)
        if with_npu_layer:
            graph.node.append(helper.make_node("Tanh", ["aside"], ["unused"], "on_the_npu"))
            graph.input.append(TensorType(layout.FLOAT32, _NPU_SHAPE).value_info("aside"))
            graph.output.append(TensorType(layout.FLOAT32, _NPU_SHAPE).value_info("unused"))
        job = Job(folder, self.source.config["target_platform"])
        onnx.save(helper.make_model(graph, opset_imports=probes[0].opsets, ir_version=8), job.onnx_file)
        for entry in self.source.settings["ops"]:
            job.settings["ops"].append({**entry, "checks": []})
        job.settings |= {"simulate": True, "copy_op": COPY}
        own = [probe.node for probe in probes if not probe.node.op_type.startswith("cst")]
        job.config |= {"optimization_level": 0, "op_target": {node.output[0]: "cpu" for node in own}}
        return job


class _Probe:
    """A layer between copies. Its ends are flat float32 or int64, which meet none of the runtime's traps."""

    def __init__(self, folder: Path, number: int) -> None:
        model = onnx.compose.add_prefix(onnx.load(folder / f"layer-{number}.onnx"), f"layer{number}_")
        self.graph, self.opsets, self.node = model.graph, model.opset_import, model.graph.node.pop()
        arrays, count = load_arrays(folder / f"layer-{number}.npz"), len(self.graph.input)
        self.given, self.outputs = arrays[:count], arrays[count:]
        self.inputs = [_flat(array) for array in self.given]
        for value, array in zip(self.graph.input, self.given, strict=True):
            self._copy(self._flatten(value, array), value.name.removesuffix("_flat"), np.atleast_1d(array))
        self.graph.node.append(self.node)
        for value, array in zip(self.graph.output, self.outputs, strict=True):
            self._copy(value.name, self._flatten(value, array), _flat(array))

    @staticmethod
    def _flatten(value: onnx.ValueInfoProto, array: np.ndarray) -> str:
        value.CopyFrom(
            TensorType(layout.carrier(array.dtype), (array.size,)).value_info(f"{value.name}_flat")
        )
        return value.name

    def _copy(self, source: str, target: str, like: np.ndarray) -> None:
        node = helper.make_node(COPY, [source], [target], f"{target}_copy")
        node.attribute.append(
            helper.make_attribute(layout.OUTPUTS_ATTR, repr([(str(like.dtype), like.shape)]))
        )
        self.graph.node.append(node)

    def agrees(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> bool:
        """``pairs`` has each output from the runtime and from the simulator."""
        if self.node.op_type == "TopK" and len(pairs) == 2:  # among equal scores, any index is right
            axis, indices = protos.attributes_of(self.node).get("axis", -1), pairs[1][0].astype(np.int64)
            if not ((indices >= 0) & (indices < self.given[0].shape[axis])).all():
                return False
            picked = np.take_along_axis(self.given[0], indices.reshape(self.outputs[1].shape), axis)
            pairs = [pairs[0], (picked, pairs[0][1])]
        views = [Comparison("", got.ravel(), wanted.ravel()) for got, wanted in pairs]
        return not any(view.overflows or view.relative_error > _TOLERANCE for view in views)


def _flat(array: np.ndarray) -> np.ndarray:
    return array.astype(layout.carrier(array.dtype)).ravel()
