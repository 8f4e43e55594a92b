"""What ``run`` puts arrays through: one op on a backend, or a whole model in Rockchip's runtime."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rknn_sobel.deploy.running import LoadedBundle
from rknn_sobel.errors import InputError
from rknn_sobel.oracle import compare, inputs
from rknn_sobel.rknn import board
from rknn_sobel.rknn.plugin import build_plugin
from rknn_sobel.spec import Attrs, Dim, Op, Shape, TensorSpec, wire
from rknn_sobel.verify import runners

_SCENE_SIZE = (480, 640)
_MOST_IN_FLOAT32 = 2**25  # elements; a 4K picture in colour has fewer
_EXACT_IN_FLOAT32 = 2**24


class Engine(contextlib.ExitStack):
    """``warnings`` grows as it runs, and holds each warning once."""

    inputs: Sequence[TensorSpec]
    outputs: Sequence[TensorSpec]

    def __init__(self) -> None:
        super().__init__()
        self.warnings: dict[str, str] = {}
        self.description = ""

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        raise NotImplementedError

    def example_shapes(self) -> list[Shape]:
        """The shapes for a run with no input files."""
        raise NotImplementedError


class _SingleOpEngine(Engine):
    """Takes any layout that a plugin accepts."""

    def __init__(self, op: Op, attrs: Attrs) -> None:
        super().__init__()
        self.op, self.attrs = op, attrs
        self.inputs, self.outputs = op.inputs, op.outputs

    def example_shapes(self) -> list[Shape]:
        return self.op.example or inputs.shapes_near(self.op, self.attrs, *_SCENE_SIZE)

    def _arranged(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        fit = wire.fit(self.op, [array.shape for array in arrays], None, self.attrs)
        return fit.arrangement.load(self.inputs, arrays, fit.input_shapes)


class OpEngine(_SingleOpEngine):
    """An op in the stand-in runtime or the Ascend C emulator."""

    def __init__(self, runner: runners.Runner) -> None:
        super().__init__(runner.op, runner.attrs)
        self._runner = self.enter_context(runner)

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        arranged = self._arranged(arrays)
        runner = (
            self._runner.for_large_data if sum(a.size for a in arrays) > _MOST_IN_FLOAT32 else self._runner
        )
        results = runner(arranged)
        self.description = f"{self.op.name} ran as its {runner.title}, in {runner.place}."
        if not runner.is_plugin:
            return results
        self._warn_of_float32(arranged, results)
        return wire.in_dtypes(self.outputs, results)

    def _warn_of_float32(self, arrays: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> None:
        for tensor, array in zip(self.inputs, arrays, strict=False):
            self._warn_if_rounded("input", tensor, array)
        at_risk = [
            tensor.dtype == np.float64 or bool((np.abs(result) >= _EXACT_IN_FLOAT32).any())
            for tensor, result in zip(self.outputs, results, strict=True)
            if not np.can_cast(tensor.dtype, np.float32) and tensor.name not in self.warnings
        ]
        if any(at_risk):  # the plugin's results are rounded already; only the spec knows what they were
            exact = self.op.evaluate(compare.as_plugin_sees(self.op, arrays), self.attrs)
            for tensor, array in zip(self.outputs, exact, strict=True):
                self._warn_if_rounded("output", tensor, array)

    def _warn_if_rounded(self, side: str, tensor: TensorSpec, array: np.ndarray) -> None:
        if np.can_cast(tensor.dtype, np.float32):
            return
        carried = wire.from_float32(wire.to_float32(array), tensor.dtype)
        if count := np.count_nonzero((carried != array) & (array == array)):
            self.warnings.setdefault(
                tensor.name,
                f"the runtime's tensors are float32, which rounds {count:,} of the {array.size:,} "
                f"{tensor.dtype} values of {side} {tensor.name}. For exact values, use op.compile().",
            )


class ModelEngine(Engine):
    """``ops`` are the specs of the model's custom nodes, each with its attributes.

    ``backends`` is by op name, with the default under "".
    """

    def __init__(
        self, model: Path, runtime: Path, ops: Sequence[tuple[Op, Attrs]], backends: Mapping[str, str]
    ) -> None:
        super().__init__()
        arch = board.runtime_arch(runtime)
        # A plugin is built for the attributes that the model's nodes have, which only the runtime can tell.
        nodes = {
            op.name: board.list_nodes(model, runtime, op, attrs) if op.attrs else [] for op, attrs in ops
        }
        chosen = {op.name: backends.get(op.name) or backends.get("", "cpu") for op, _ in ops}
        plugins = [build_plugin(op, chosen[op.name], arch, attrs, nodes[op.name]) for op, attrs in ops]
        self._model = self.enter_context(board.Board(model, runtime, plugins))
        self.inputs = [
            _tensor(tensor.name, np.dtype(np.float32), tensor.shape) for tensor in self._model.inputs
        ]
        self.outputs = [
            _tensor(tensor.name, np.dtype(np.float32), tensor.shape) for tensor in self._model.outputs
        ]
        groups = {
            backend: [name for name in chosen if chosen[name] == backend] for backend in chosen.values()
        }
        kinds = [
            f"the {b} plugin{'s' * (len(names) > 1)} of {' and '.join(names)}" for b, names in groups.items()
        ]
        served = f" with {', and '.join(kinds)}" if ops else ""
        self.description = f"{model.name} ran{served}, in {self._model.description}."

        # Where the model's inputs and outputs are the op's, files have the spec's dtypes and shapes.
        self._fit: wire.Fit | None = None
        for op, attrs in ops if len(ops) == 1 else ():
            own_attrs = nodes[op.name][0].attrs if nodes[op.name] else attrs
            with contextlib.suppress(InputError):
                self._fit = wire.fit(op, self.example_shapes(), self._model.output_shapes, own_attrs)
                pairs = zip(self.inputs, op.inputs, strict=False)
                self.inputs = [dataclasses.replace(own, dtype=tensor.dtype) for own, tensor in pairs]
                self.outputs = op.outputs

    def example_shapes(self) -> list[Shape]:
        return self._model.input_shapes

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        results = self._model.run(*arrays)
        self.warnings.update((warning, warning) for warning in self._model.warnings)
        if self._fit is None:
            return results
        results = self._fit.arrangement.load(self.outputs, results, self._fit.output_shapes)
        narrowed = wire.in_dtypes(self.outputs, results)
        # A layer after the op may give values that its dtype cannot hold.
        pairs = zip(narrowed, results, strict=True)
        return [narrow if np.array_equal(narrow, wide, equal_nan=True) else wide for narrow, wide in pairs]


class BundleEngine(Engine):
    """Its inputs and outputs are the ONNX model's."""

    def __init__(self, bundle: LoadedBundle) -> None:
        super().__init__()
        self._bundle = self.enter_context(bundle)
        self.inputs, self.outputs = (
            [_tensor(tensor.name, np.dtype(tensor.dtype), tensor.shapes[0]) for tensor in side]
            for side in (bundle.manifest.inputs, bundle.manifest.outputs)
        )
        self.description = f"{bundle.folder} ran in {bundle.description}."

    def example_shapes(self) -> list[Shape]:
        return [tensor.shapes[0] for tensor in self._bundle.manifest.inputs]

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        results = self._bundle.run(*arrays)
        self.warnings.update((warning, warning) for warning in self._bundle.warnings)
        return results


class OneNodeEngine(_SingleOpEngine):
    """An op in Rockchip's runtime with no model given: each new shape is converted to a model of one node."""

    def __init__(self, op: Op, attrs: Attrs, runtime: Path, backend: str) -> None:
        super().__init__(op, attrs)
        self._runtime, self._backend = runtime, backend
        self._shapes: list[Shape] | None = None

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        from rknn_sobel.rknn import converter  # it imports onnx

        arranged = self._arranged(arrays)
        shapes = [array.shape for array in arranged]
        if shapes != self._shapes:
            self._shapes = None
            self.close()
            model = converter.one_node_rknn(self.op, shapes, self.attrs)
            ops = [(self.op, self.attrs)]
            self._model = self.enter_context(ModelEngine(model, self._runtime, ops, {"": self._backend}))
            self._shapes = shapes
        results = self._model(arranged)
        self.description, self.warnings = self._model.description, self._model.warnings
        return results


def _tensor(name: str, dtype: np.dtype, shape: Shape) -> TensorSpec:
    return TensorSpec(name, dtype, tuple(map(Dim.of, shape)), f"[{','.join(map(str, shape))}]")
