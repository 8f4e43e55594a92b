"""Whether a node gets a kernel on the NPU's own buffers, or converts them and runs the float32 one."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rknn_sobel import cpu
from rknn_sobel.errors import BuildError, InputError, RunError
from rknn_sobel.graph import Binding, Graph, Reduce, Wire, trace_for
from rknn_sobel.graph.ir import calls_in
from rknn_sobel.graph.passes.native_types import quantization_attrs
from rknn_sobel.oracle import inputs
from rknn_sobel.rknn.board.kernel_count import can_count, count_kernel
from rknn_sobel.rknn.plugin.native_graph import NativeKernel, fit_of, is_self_contained, native_graph
from rknn_sobel.spec import Attrs, Op, wire
from rknn_sobel.spec.layout import DECLARED, Layout
from rknn_sobel.spec.native import INT8, NativeTensor, Quantization
from rknn_sobel.support import toolchain
from rknn_sobel.support.cache import cached
from rknn_sobel.support.files import digest_of
from rknn_sobel.targets import ARCHES, DEFAULT_BOARD_ARCH

# Below this, a kernel would save less than a hand-over itself costs.
_LEAST_ELEMENTS = 8192
# aarch64 instructions an element in csrc/convert, dense and in blocks.
_CONVERSION_COST = {"float16": (0.6, 1.0), "int8": (1.6, 2.0), "int64": (4.5, 4.5), "float32": (0, 0)}


@dataclass(frozen=True)
class Choice:
    """With no ``kernel``, the node converts. ``reason`` is for the report."""

    kernel: NativeKernel | None
    reason: str


def choose(
    op: Op, attrs: Attrs, tensors: Sequence[NativeTensor], arch: str, layout: Layout = DECLARED
) -> Choice:
    """``tensors`` are the inputs, then the outputs. A kernel is kept only if it agrees with the other way."""
    if sum(math.prod(x.shape) for x in tensors if x.dtype != np.float32) < _LEAST_ELEMENTS:
        return Choice(None, "its tensors are small")
    try:
        trial = _Trial(op, attrs, tensors, layout, arch)
        if obstacle := trial.obstacle():
            return Choice(None, obstacle)
        key = [str(trial.native), str(trial.float32), attrs, trial.arch, cpu.fingerprint(), _CONVERSION_COST]
        folder = cached("native", [*key, digest_of([Path(__file__)])], trial.run)
    except (InputError, BuildError, RunError) as error:
        return Choice(None, f"no native kernel could be made: {error}")
    agrees, native, converted = json.loads((folder / "result.json").read_text())
    if not agrees:
        return Choice(None, "a native kernel would give other values")
    kernel = NativeKernel(trial.native, tensors, layout)
    if not trial.arch:
        is_plain = _reads_whole_blocks(trial.native)
        return Choice(kernel if is_plain else None, f"it reads {'whole' if is_plain else 'across'} blocks")
    reason = f"a native kernel takes {native:,} {trial.arch} instructions, and converting about {converted:,}"
    return Choice(kernel if native < converted else None, reason)


def _reads_whole_blocks(graph: Graph) -> bool:
    """The guess where nothing can count."""
    roots = [root for stage in graph.all_stages for root in stage.roots]
    return not any(call.function in ("floordiv", "mod") for call in calls_in(*roots))


class _Trial:
    """Both kernels on made-up inputs: under qemu as ``arch``, or if that is empty on this machine."""

    def __init__(
        self, op: Op, attrs: Attrs, tensors: Sequence[NativeTensor], layout: Layout, arch: str
    ) -> None:
        self.op, self.attrs, fit = op, attrs, fit_of(op, attrs, tensors, layout)
        self.inputs, self.outputs = tensors[: len(fit.input_shapes)], tensors[len(fit.input_shapes) :]
        self.native = native_graph(op, attrs, tensors, layout)
        self.float32 = trace_for(op, attrs, fit.input_shapes, wire=Wire(arrangement=fit.arrangement))
        self.shapes = fit.arrangement.stored_shapes(op.inputs, fit.input_shapes)
        row = ARCHES[toolchain.resolve_arch(arch)]
        twin = DEFAULT_BOARD_ARCH if row.is_android else row.name
        self.arch = twin if can_count(twin) else ""

    def obstacle(self) -> str:
        if not is_self_contained(self.native):
            return "its kernel needs numbers from the host"
        if self.op.atol or self.op.rtol:
            return ""
        if any(_is_float_sum(stage) for stage in (*self.native.all_stages, *self.float32.all_stages)):
            return "its spec has no tolerance, and a native kernel adds in another order"
        if any(
            all(x.fused_part) and x.fused_part != (x.shape[1], math.prod(x.shape[2:])) for x in self.inputs
        ):
            return "its spec has no tolerance, and the runtime dequantises parts of its input differently"
        return ""

    def run(self, folder: Path) -> None:
        stored, pairs = self._sample()
        loaded = map(NativeTensor.load, self.inputs, stored, pairs)
        values = [x.reshape(shape) for x, shape in zip(loaded, self.shapes, strict=True)]
        converted, expected = self._call(self.float32, values, self.float32.bind(self.shapes, self.attrs))
        pairs += map(_spanning, expected)
        stored = [
            x.reshape([size.offset for size in like.shape])
            for x, like in zip(stored, self.native.inputs, strict=True)
        ]
        binding = self.native.bind([x.shape for x in stored], quantization_attrs(pairs))
        native, results = self._call(self.native, stored, binding)
        agrees = all(map(self._agrees, self.outputs, pairs[len(stored) :], expected, results))
        converted += sum(
            round(math.prod(x.stored_shape) * _CONVERSION_COST[x.dtype.name][bool(x.block)])
            for x in (*self.inputs, *self.outputs)
        )
        (folder / "result.json").write_text(json.dumps([agrees, native, converted]))

    def _sample(self) -> tuple[list[np.ndarray], list[Quantization]]:
        """The spare lanes hold NaN, or the largest int8."""
        generator, stored, pairs = np.random.default_rng(0), [], []
        for declared, x in zip(self.op.inputs, self.inputs, strict=False):
            is_index = declared.dtype.kind in "iu" and declared.dtype.itemsize > 1
            within = self.op.ranges.get(declared.name, (0, 15) if is_index else None)
            values = inputs.values(x.shape, declared.dtype, "noise", generator, gentle=True, within=within)
            pairs.append(_spanning(values := wire.to_float32(values)))
            stored.append(x.store(values, pairs[-1], filler=0x7F))
        return stored, pairs

    def _call(self, graph: Graph, arrays: list[np.ndarray], binding: Binding) -> tuple[int, list[np.ndarray]]:
        if self.arch:
            return count_kernel(graph, arrays, binding, self.arch)
        shapes = zip(graph.outputs, binding.output_shapes, strict=True)
        results = [np.zeros(shape, stage.dtype) for stage, shape in shapes]
        cpu.Kernel(graph)(list(map(np.ascontiguousarray, arrays)), results, binding)
        return 0, results

    def _agrees(self, y: NativeTensor, pair: Quantization, expected: np.ndarray, result: np.ndarray) -> bool:
        """Whether ``result`` is what the values within the spec's tolerance of ``expected`` round to."""
        if y.block:
            planes = result.reshape(*y.stored_shape[:2], -1, y.block).swapaxes(2, 3)
            result = planes.reshape(y.shape[0], -1, planes.shape[-1])[:, : y.shape[1]]
        rounded = functools.partial(NativeTensor((expected.size,), y.dtype).store, quantization=pair)
        result, expected = result.ravel(), expected.ravel()
        slack = np.where(
            np.isfinite(expected), self.op.atol + self.op.rtol * np.abs(np.nan_to_num(expected)), 0
        )
        is_near = (rounded(expected - slack) <= result) & (result <= rounded(expected + slack))
        return bool((is_near | (np.isnan(expected) & np.isnan(result))).all())


def _is_float_sum(stage: object) -> bool:
    return isinstance(stage, Reduce) and stage.dtype.kind == "f" and stage.op in ("add", "mul")


def _spanning(values: np.ndarray) -> Quantization:
    """As a calibration on them would be."""
    finite = values[np.isfinite(values)].astype(np.float64)
    low, high = finite.min(initial=0), finite.max(initial=0)
    scale = float(np.float32(max((high - low) / 255, 1e-12)))
    return Quantization(scale, int(np.iinfo(INT8).min - round(low / scale)))
