"""What one inference of a bundle costs the board's CPU, in Arm instructions, counted on any machine."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.rknn import manifest
from rknn_sobel.rknn.board import Board
from rknn_sobel.rknn.board.counter import Counts
from rknn_sobel.rknn.manifest import Manifest
from rknn_sobel.rknn.runtime import locate
from rknn_sobel.spec.layout import FROM_PLANAR, TO_PLANAR
from rknn_sobel.support.files import StrPath
from rknn_sobel.targets import BOARD_ARCHES
from rknn_sobel.verify.bench.instructions import NOT_A_TIME
from rknn_sobel.verify.report import text_table


@dataclass(frozen=True)
class ModelCount:
    """``npu_jobs`` are the runs of NPU layers. Between two of them lies a hand-over to the CPU."""

    folder: Path
    ran_on: str
    counts: Counts
    op_types: list[str]
    npu_jobs: int

    @property
    def hand_overs(self) -> int:
        return max(self.npu_jobs - 1, 0)

    def __str__(self) -> str:
        counts = self.counts
        parts = [
            ("inputs", counts.inputs),
            *((f"plugin {name}", count) for name, count in zip(self.op_types, counts.plugins, strict=True)),
            ("the runtime's CPU work", counts.runtime),
            ("outputs", counts.outputs),
            ("total", counts.total),
        ]
        rows = [(name, f"{count:,}", f"{count / counts.total:.0%}") for name, count in parts]
        notes = [f"{self.npu_jobs} NPU job(s), with {self.hand_overs} hand-over(s) to the CPU between them."]
        notes += ["The mock NPU's layers give zeros, and their own time is not in here."] * bool(
            self.npu_jobs
        )
        table = text_table([("What", "Instructions", "Share"), *rows])
        heading = f"{self.folder}: one inference on one thread, in {self.ran_on}"
        return "\n\n".join([heading, table, "\n".join([*notes, NOT_A_TIME])])

    def as_json(self) -> dict[str, Any]:
        counts = self.counts
        return {
            "model": str(self.folder),
            "ran_on": self.ran_on,
            "instructions": {
                "inputs": counts.inputs,
                "plugins": dict(zip(self.op_types, counts.plugins, strict=True)),
                "runtime": counts.runtime,
                "outputs": counts.outputs,
                "total": counts.total,
            },
            "npu_jobs": self.npu_jobs,
            "hand_overs": self.hand_overs,
        }


def count_model(folder: StrPath, runtime: StrPath | None = None, arch: str | None = None) -> ModelCount:
    """On the bundle's own sample, which goes in and comes out as in a ``Session``."""
    described = manifest.read(folder)
    if described.arch not in BOARD_ARCHES or arch not in (None, described.arch):
        wanted = arch or " or ".join(BOARD_ARCHES)
        raise InputError(
            f"{folder}: is built for {described.arch}. To count it, deploy with --arch {wanted}."
        )
    if described.sample is None:
        raise InputError(f"{folder}: has no sample to run. Run rknn-sobel deploy again.")
    manifest.check_files(folder, described, [*described.board_files, *described.sample.inputs])
    model, *plugins = (Path(folder, file) for file in described.board_files)
    shapes = [tensor.rknn_shapes[0] for tensor in described.inputs if described.size_count > 1]
    with Board(model, runtime or locate.find_runtime(), plugins, input_shapes=shapes, counts=True) as board:
        board.convert_edges(described)
        counts = board.count(*_sample(Path(folder), described))
        return ModelCount(Path(folder), board.description, counts, board.op_types, board.npu_jobs)


def _sample(folder: Path, described: Manifest) -> list[np.ndarray]:
    """As the converted model declares its inputs."""
    assert described.sample
    arrays = []
    for tensor, file in zip(described.inputs, described.sample.inputs, strict=True):
        values, shape = np.fromfile(folder / file, tensor.buffer_dtype), tensor.rknn_shapes[0]
        is_nhwc = tensor.buffer_format == "NHWC"
        stored = [shape[axis] for axis in FROM_PLANAR] if is_nhwc else shape
        arrays.append(values.reshape(stored).transpose(TO_PLANAR) if is_nhwc else values.reshape(stored))
    return arrays
