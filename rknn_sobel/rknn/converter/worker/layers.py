"""Each layer's error in the simulator, and the tensors around the layers that run on the CPU.

The converter's own ``accuracy_analysis`` writes every tensor out as text, twice: gigabytes for a real model.
This follows the simulator layer by layer instead, and keeps a few thousand values of each tensor. That takes
three of the simulator's private methods, so with a toolkit that lacks them there is no analysis.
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

_PRIVATE = ("_infer_by_sess", "_fake_weight_bias", "_get_inputs")
_KEPT = 4096
Tensors = dict[str, np.ndarray]


def analyse(
    converter: Any, infer: Callable[[], list[np.ndarray]], own_errors: bool, capture: Collection[str]
) -> list[np.ndarray]:
    """Give the simulator's outputs. Write ``layers.json``, and ``float32.npz``: the outputs with no rounding.

    ``own_errors`` also runs each layer on exact inputs. Each layer named in ``capture`` is saved as a model
    of its own, with its tensors: see ``_Analysis._capture``.
    """
    if not all(hasattr(getattr(converter.rknn_base, "simulator", None), name) for name in _PRIVATE):
        return infer()
    analysis = _Analysis(converter, own_errors, capture)
    with np.errstate(all="ignore"):
        outputs = analysis.run_rounded(infer)
        np.savez("float32.npz", *analysis.run_exact(infer))
    Path("layers.json").write_text(json.dumps(analysis.rows))
    return outputs


class _Analysis:
    def __init__(self, converter: Any, own_errors: bool, capture: Collection[str]) -> None:
        self.converter, self.own_errors, self.capture = converter, own_errors, set(capture)
        self.simulator = converter.rknn_base.simulator
        self.sessions: dict[str, Any] = {}
        self.rounded: dict[str, tuple[np.ndarray, float]] = {}
        self.captured: dict[str, int] = {}
        self.rows: list[dict[str, Any]] = []

    def run_rounded(self, infer: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
        step = self.simulator._infer_by_sess

        def watched(session: Any, tensors: Tensors, *more: Any, **named: Any) -> None:
            step(session, tensors, *more, **named)
            self.sessions[session.node.name] = session
            for name in filter(tensors.__contains__, session.node.output):
                self.rounded[name] = arrays.some_values(tensors[name], _KEPT), _overflow(tensors[name])

        self.simulator._infer_by_sess = watched
        try:
            return infer()
        finally:
            del self.simulator._infer_by_sess

    def run_exact(self, infer: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
        """In a second simulator, which is told to round nothing."""
        if not self.own_errors:
            self.sessions.clear()
            self.simulator.sess_list.clear()  # they hold a copy of the weights, and are made again on demand
        self.converter.init_runtime()
        exact = self.converter.rknn_base.simulator
        step, get_inputs = exact._infer_by_sess, exact._get_inputs

        def watched(session: Any, tensors: Tensors, *_: Any, **__: Any) -> None:
            alone = {name: tensors[name] for name in session.node.input if name in tensors}
            step(session, tensors, fake=False)
            captured = self._capture(session.node, tensors) if session.node.name in self.capture else None
            if self.own_errors:
                self.simulator._infer_by_sess(self.sessions[session.node.name], alone)
            for name in filter(tensors.__contains__, session.node.output):
                self._measure(session.node, name, tensors[name], alone.get(name), captured)

        exact._infer_by_sess = watched
        exact._fake_weight_bias = lambda *_: {}  # the weights that it has rounded
        exact._get_inputs = lambda *given, **_: get_inputs(*given[:6], fake=False)
        try:
            return infer()
        finally:
            self.converter.rknn_base.simulator = self.simulator

    def _measure(
        self,
        node: onnx.NodeProto,
        name: str,
        exact: np.ndarray,
        alone: np.ndarray | None,
        captured: int | None,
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
                "own_error": None
                if alone is None
                else _relative_error(arrays.some_values(alone, _KEPT), wanted),
                "overflows": bool(overflow > _overflow(exact)),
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


def _overflow(array: np.ndarray) -> float:
    """How many values are NaN or +inf. An attention mask's -inf does what it should."""
    return float(np.count_nonzero(~(array < np.inf))) if array.dtype.kind == "f" else 0.0


def _relative_error(got: np.ndarray, wanted: np.ndarray) -> float:
    """The error's length over the values' length, among those that float16 holds."""
    if got.shape != wanted.shape:
        return 0.0
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    both = np.isfinite(got) & (np.abs(wanted) <= np.finfo(np.float16).max)
    error, length = np.linalg.norm((got - wanted)[both]), np.linalg.norm(wanted[both])
    return float(error / length) if length else float(error > 0)
