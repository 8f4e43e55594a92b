"""Asking the real converter, and a real runtime, what becomes of each node."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from rknn_sobel.errors import InputError, SpecError
from rknn_sobel.model import Finding, Model, Verdict, dtypes, preparation, scanning, vendor
from rknn_sobel.rknn import board
from rknn_sobel.rknn.converter import samples
from rknn_sobel.rknn.converter.job import Job, new_job, write_dataset
from rknn_sobel.rknn.converter.toolkit import ConverterError, Layer, Toolkit
from rknn_sobel.support.files import StrPath
from rknn_sobel.targets import DEFAULT_PLATFORM


def survey(
    model: Model,
    toolkit: Toolkit,
    platform: str = DEFAULT_PLATFORM,
    runtime: StrPath | None = None,
) -> list[Finding]:
    """``scan``, with the converter's word, and the runtime's, in place of the table's."""
    preparation.require_fixed_inputs(model)
    return _Survey(model, toolkit, platform, runtime).run()


def layer_verdict(layer: Layer) -> Verdict:
    if layer.is_custom:
        return Verdict.FAILS
    return Verdict.NPU if layer.target == "NPU" else scanning.cpu_layer_verdict(layer.op_type)


class _Survey:
    def __init__(self, model: Model, toolkit: Toolkit, platform: str, runtime: StrPath | None) -> None:
        self.model, self.toolkit, self.platform, self.runtime = model, toolkit, platform, runtime
        self.nodes = {node.name: node for node in model.graph}
        self.needs_int8 = False
        self.tried: dict[str, Finding] = {}

    def run(self) -> list[Finding]:
        """The tools show where a node runs, and not that its values are wrong there."""
        by_table = scanning.scan(self.model)
        wrong = {finding.name: finding for finding in by_table if finding.verdict is Verdict.WRONG}
        found = self._ask(by_table)
        return [wrong.get(each.name, each) if each.verdict is Verdict.CPU else each for each in found]

    def _ask(self, findings: list[Finding]) -> list[Finding]:
        ours = [f.name for f in findings if f.op and f.verdict in (Verdict.CUSTOM, Verdict.REFUSED)]
        try:
            prepared = preparation.prepare(self.model, ours)
            with new_job(prepared, self.platform) as job:
                layers = self._convert(job, prepared)
        except SpecError:
            raise
        except (ConverterError, InputError) as error:
            return self._find_the_culprits(findings, ours, error)
        findings = _read_layers(findings, ours, layers)
        if self.runtime is None:
            return findings
        on_cpu = (Verdict.CPU, Verdict.UNKNOWN, Verdict.FAILS, Verdict.CRASHES)
        return [self._alone(finding) if finding.verdict in on_cpu else finding for finding in findings]

    def _convert(self, job: Job, prepared: preparation.Prepared) -> list[Layer]:
        """Some chips have no float16. Noise is calibration enough to see where each layer runs."""
        if not self.needs_int8:
            try:
                return job.run(self.toolkit)
            except ConverterError as error:
                if "not support do_quantization = False" not in error.cause:
                    raise
        self.needs_int8 = True
        job.quantize(
            write_dataset(job.folder, [job.converted(samples.noise(prepared, samples.Normalisation()))]), {}
        )
        return job.run(self.toolkit)

    def _find_the_culprits(self, findings: list[Finding], ours: list[str], error: Exception) -> list[Finding]:
        """The converter stops at the first node that it refuses, so each node is converted by itself."""
        asked = [
            finding if finding.name in ours or finding.verdict is Verdict.FOLDED else self._alone(finding)
            for finding in findings
        ]
        refusals = (Verdict.CUSTOM, Verdict.REFUSED, Verdict.DATA_DEPENDENT)
        if not any(finding.verdict in refusals and finding.name not in ours for finding in asked):
            raise error
        return asked

    def _alone(self, finding: Finding) -> Finding:
        """The verdict on a model of this node alone. Nodes that differ only in name share one."""
        if finding.name not in self.nodes:
            return finding
        small = [value.tolist() for value in finding.constants.values() if value.dtype.kind != "f"]
        key = repr((finding.op_type, finding.attrs, [kind for _, kind in finding.inputs], small))
        if key not in self.tried:
            self.tried[key] = self._try(finding, self.nodes[finding.name])
        answer = self.tried[key]
        return replace(finding, verdict=answer.verdict, source=answer.source, detail=answer.detail)

    def _try(self, finding: Finding, node: ir.Node) -> Finding:
        alone = scanning.isolate(node)
        if alone is None:
            return finding
        try:
            prepared = preparation.prepare(alone, ())
        except InputError:
            return finding  # a dtype that only an input cannot have, or an opset that the table has judged
        with new_job(prepared, self.platform) as job:
            try:
                layers = self._convert(job, prepared)
            except ConverterError as error:
                return _refused(finding, error)
            # The converter wraps a lone node in Reshapes, which say nothing of where the node itself runs.
            inner = [
                layer
                for layer in layers
                if not layer.is_io and (layer.op_type != "Reshape" or finding.op_type == "Reshape")
            ]
            on_cpu = [layer for layer in inner if layer.target != "NPU"]
            if finding.source == "converter" and not on_cpu:
                return finding  # its neighbours keep it on the CPU, so running it alone would prove nothing
            verdict = _worst(inner)
            can_be_fed = not any(dtypes.takes_no_floats(each.converted) for each in prepared.inputs)
            if self.runtime is None or not on_cpu or not can_be_fed:
                return replace(finding, verdict=verdict, source="converter")
            ones = [np.ones(each.converted.shape or (1,), np.float32) for each in prepared.inputs]
            verdict, detail = _run(job.rknn_file, self.runtime, ones)
        if verdict is Verdict.CPU and finding.op_type in vendor.FAULTY_CPU_KERNEL:
            return replace(finding, detail="it ran once in this runtime, but its kernel corrupts memory")
        return replace(finding, verdict=verdict, source="runtime", detail=detail)


def _run(model: StrPath, runtime: StrPath, arrays: list[np.ndarray]) -> tuple[Verdict, str]:
    try:
        board.run_model(model, runtime, [], arrays)
    except board.BoardError as error:
        if error.stage in ("start", "runtime") or (error.stage == "model" and not error.crashed):
            raise  # this says nothing of the node
        return Verdict.CRASHES if error.crashed else Verdict.FAILS, f"the full log is {error.log}"
    return Verdict.CPU, ""


def _refused(finding: Finding, error: ConverterError) -> Finding:
    if "dynamic graph" in error.cause:
        return replace(
            finding, verdict=Verdict.DATA_DEPENDENT, source="converter", op=None, detail=error.cause
        )
    if finding.verdict is Verdict.CUSTOM:
        return replace(finding, source="converter")
    return replace(finding, verdict=Verdict.REFUSED, source="converter", detail=error.cause)


def _worst(layers: Sequence[Layer]) -> Verdict:
    """A node with no layer of its own was fused into a neighbour on the NPU."""
    return max(map(layer_verdict, layers), key=list(Verdict).index, default=Verdict.NPU)


def _read_layers(findings: list[Finding], ours: list[str], layers: list[Layer]) -> list[Finding]:
    owned: dict[str, list[Layer]] = {finding.name: [] for finding in findings}
    strays = []
    for layer in layers:
        if layer.is_io:
            continue
        # The converter numbers a node that it has rewritten, and lowering prefixes the parts of one.
        stem = re.sub(r"(#\d+)+$", "", layer.name)
        named = [name for name in (layer.name, stem, stem.rpartition("/")[0]) if name in owned]
        live = [finding for finding in findings if finding.verdict is not Verdict.FOLDED]
        alike = [f.name for f in live if f.op_type == layer.op_type and layer.target != "NPU"]
        for name in named[:1] or alike:
            owned[name].append(layer)
        if not named and not alike and layer_verdict(layer).is_trouble:
            detail = "the converter made this layer, of nodes that it does not name"
            verdict = layer_verdict(layer)
            strays.append(
                Finding(layer.name, layer.op_type, verdict, "converter", None, "", [], [], {}, {}, detail)
            )
    return [
        finding
        if finding.name in ours or (finding.verdict is Verdict.FOLDED and not owned[finding.name])
        else replace(finding, verdict=_worst(owned[finding.name]), source="converter")
        for finding in findings
    ] + strays
