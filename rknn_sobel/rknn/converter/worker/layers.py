"""Each layer's error in the simulator, and the tensors around the layers that run on the CPU.

The converter's own ``accuracy_analysis`` writes every tensor out as text, twice: gigabytes for a real model.
This follows the simulator layer by layer instead, and keeps a few thousand values of each tensor. That takes
some of the simulator's private parts, so with a toolkit that lacks them there is no analysis.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rknn_sobel.rknn.converter.worker import arrays
from rknn_sobel.support import memory

_PRIVATE = ("_infer_by_sess", "_fake_weight_bias", "_get_inputs", "infer_once", "quant_tab")
_KEPT = 4096
Tensors = dict[str, np.ndarray]


def analyse(
    converter: Any, infer: Callable[[], list[np.ndarray]], capture: Collection[str]
) -> list[np.ndarray]:
    """Give the simulator's outputs. Write ``layers.json``, and ``float32.npz``: the outputs with no rounding.

    Each layer named in ``capture`` is saved as a model of its own, with its tensors.
    """
    simulator = getattr(converter.rknn_base, "simulator", None)
    if not all(hasattr(simulator, name) for name in _PRIVATE):
        return infer()
    analysis = _Analysis(converter, capture)
    try:
        with np.errstate(all="ignore"):
            outputs = analysis.run(infer, is_exact=False)
            np.savez("float32.npz", *analysis.run(infer, is_exact=True))
    finally:
        converter.rknn_base.simulator = simulator
    Path("layers.json").write_text(json.dumps(analysis.rows))
    return outputs


class _Analysis:
    def __init__(self, converter: Any, capture: Collection[str]) -> None:
        self.converter, self.capture = converter, set(capture)
        self.rounded: dict[str, tuple[np.ndarray, int]] = {}
        self.captured: dict[str, int] = {}
        self.rows: list[dict[str, Any]] = []

    def run(self, infer: Callable[[], list[np.ndarray]], is_exact: bool) -> list[np.ndarray]:
        """In a simulator of its own. The exact one rounds nothing, and is compared with the one before."""
        self.converter.init_runtime()
        simulator = self.converter.rknn_base.simulator
        step, get_inputs = simulator._infer_by_sess, simulator._get_inputs

        def watched(session: Any, tensors: Tensors, *_: Any, **__: Any) -> None:
            node = session.node
            step(session, tensors, fake=not is_exact)
            captured = self._capture(node, tensors) if is_exact and node.name in self.capture else None
            for name in filter(tensors.__contains__, node.output):
                if is_exact:
                    self._measure(node, name, tensors[name], simulator.quant_tab.get(name, {}), captured)
                else:
                    self.rounded[name] = arrays.some_values(tensors[name], _KEPT), _overflow(tensors[name])

        simulator._infer_by_sess = watched
        simulator.infer_once = True  # or each layer keeps its buffers: every tensor of the model at once
        if is_exact:
            simulator._fake_weight_bias = lambda *_: {}  # the weights that it has rounded
            simulator._get_inputs = lambda *given, **_: get_inputs(*given[:6], fake=False)
        try:
            return infer()
        finally:
            vars(simulator).clear()
            memory.give_back()

    def _measure(
        self, node: onnx.NodeProto, name: str, exact: np.ndarray, form: dict[str, Any], captured: int | None
    ) -> None:
        some, overflow = self.rounded[name]
        wanted = arrays.some_values(exact, _KEPT)
        self.rows.append(
            {
                "name": node.name,
                "op_type": node.op_type,
                "reads": list(node.input),
                "tensor": name,
                "summary": arrays.summary(exact),
                "error": _relative_error(some, wanted),
                "own_error": _relative_error(_in_int8(wanted, form), wanted),
                "overflows": overflow > _overflow(exact),
                "captured": captured,
            }
        )

    def _capture(self, node: onnx.NodeProto, tensors: Tensors) -> int:
        """Save the node with its constants as ``layer-N.onnx``, and its tensors as ``layer-N.npz``; give N.

        Nodes that differ in their names and values alone share one.
        """
        model = self.converter.rknn_base.ir.model
        fed = [name for name in dict.fromkeys(node.input) if name in tensors]
        constants = [
            tensor for tensor in model.graph.initializer if tensor.name in set(node.input) - set(fed)
        ]
        key = repr(
            [node.op_type, list(node.attribute), [(tensors[name].dtype, tensors[name].shape) for name in fed]]
            + [
                array.tolist() if array.size < 16 else array.shape
                for array in map(numpy_helper.to_array, constants)
            ]
        )
        if key not in self.captured:
            number = self.captured[key] = len(self.captured)
            written = [name for name in node.output if name in tensors]
            inputs, outputs = (
                [helper.make_empty_tensor_value_info(n) for n in side] for side in (fed, written)
            )
            graph = helper.make_graph([node], "layer", inputs, outputs, constants)
            onnx.save(helper.make_model(graph, opset_imports=model.opset_import), f"layer-{number}.onnx")
            np.savez(f"layer-{number}.npz", *(tensors[name] for name in fed + written))
        return self.captured[key]


def _in_int8(values: np.ndarray, form: dict[str, Any]) -> np.ndarray:
    """``form`` is the converter's for a tensor. One that is not int8 is left as it is."""
    if form.get("dtype") != "int8" or not len(form.get("scale", ())):
        return values
    scale, zero = float(form["scale"][0]), float(form["zero_point"][0])
    return (np.clip(np.rint(values / scale) + zero, -128, 127) - zero) * scale


def _overflow(array: np.ndarray) -> int:
    """How many values are NaN or +inf. An attention mask's -inf does what it should."""
    return int(array.size - np.count_nonzero(array < np.inf)) if array.dtype.kind == "f" else 0


def _relative_error(got: np.ndarray, wanted: np.ndarray) -> float:
    """The error's length over the values' length, among those that float16 holds."""
    if got.shape != wanted.shape:
        return 0.0
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    both = np.isfinite(got) & (np.abs(wanted) <= np.finfo(np.float16).max)
    error, length = np.linalg.norm((got - wanted)[both]), np.linalg.norm(wanted[both])
    return float(error / length) if length else float(error > 0)
