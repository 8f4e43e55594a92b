"""``Bundle``: what ``deploy`` wrote, and what it found."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rknn_sobel.deploy.outputs import OutputCheck
from rknn_sobel.rknn.converter.toolkit import Layer
from rknn_sobel.rknn.manifest import Decision, Manifest, Tensor


@dataclass(frozen=True)
class Findings:
    """``checks`` has the simulator's outputs beside ONNX Runtime's, on what ``sample`` names.

    ``runtime`` says what ran in Rockchip's runtime, if one was at hand.
    """

    sample: str
    checks: list[OutputCheck]
    layers: list[Layer]
    runtime: str | None
    repairs: list[str]
    notes: list[str]
    unchecked: list[str]

    @property
    def npu_runs(self) -> int:
        """Between two of them, the NPU hands over to the CPU and back."""
        targets = ["CPU", *(layer.target for layer in self.layers if layer.op_type != "Reshape")]
        return sum(before != "NPU" == target for before, target in itertools.pairwise(targets))


@dataclass(frozen=True, repr=False)
class Bundle(Findings):
    """It stands for its folder wherever a path does."""

    path: Path
    manifest: Manifest

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __repr__(self) -> str:
        return f"<Bundle {os.fspath(self.path)!r} for {self.manifest.platform}>"

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return self.manifest.inputs

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self.manifest.outputs

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return self.manifest.decisions

    @property
    def plugins(self) -> list[Path]:
        return [self.path / plugin.file for plugin in self.manifest.plugins]

    def as_json(self) -> dict[str, Any]:
        """The manifest, and the findings."""
        checks = [
            {
                "output": check.name,
                "compared": "sorted" if check.comparison is not check.by_value else "values",
                "cosine": check.comparison.cosine,
                "largest_difference": check.comparison.largest_difference,
                "is_finite": not check.by_value.overflows,
            }
            for check in self.checks
        ]
        return self.manifest.to_json() | {
            "path": os.fspath(self.path),
            "compared_on": self.sample,
            "checks": checks,
            "npu_runs": self.npu_runs,
            "runtime": self.runtime,
            "repairs": self.repairs,
            "notes": self.notes,
            "unchecked": self.unchecked,
        }
