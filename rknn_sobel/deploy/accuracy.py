"""Where accuracy goes: the layer that overflows float16 or loses most, and what would fix it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import Model, graphs, inference, vendor
from rknn_sobel.model.graphs import name_of
from rknn_sobel.rknn.converter.reference import Reference, Summary
from rknn_sobel.rknn.converter.worker.hybrid import WEIGHTED

FLOAT16_MAX = 65504.0
# A mask's huge negative values become -inf, which gives the same weights of 0.
_PASS_A_MASK_ON = vendor.names(
    "Add Cast Clip Concat Expand Identity Max Min Mul Reshape Slice Squeeze Sub Tile Transpose Unsqueeze Where"
)
_TAKE_A_MASK = vendor.names("Softmax Attention Sigmoid Exp Equal Less Greater")


@dataclass(frozen=True)
class LayerError:
    """An output of one of the converter's layers, as ``worker/layers.py`` measured it.

    The errors are relative, against the same layer with nothing rounded. ``error`` has all that came before
    in it; ``own_error`` is what int8 does to this tensor alone.
    """

    name: str
    op_type: str
    reads: Sequence[str]
    tensor: str
    summary: Summary
    error: float
    own_error: float
    overflows: bool
    captured: int | None
    #: Whether it comes from a node such as TopK, which selects by rounded values.
    selects: bool


def read_layer_errors(folder: Path, selects: Callable[[str, str], bool]) -> list[LayerError]:
    """In running order. Empty if the toolkit allows no analysis. ``selects`` takes a layer's name and output."""
    rows = json.loads((folder / "layers.json").read_text()) if (folder / "layers.json").exists() else []
    return [
        LayerError(
            **row | {"summary": Summary(**row["summary"])}, selects=selects(row["name"], row["tensor"])
        )
        for row in rows
    ]


def before_selections(layers: Sequence[LayerError]) -> list[LayerError]:
    """After a TopK or an NMS, a layer's error is mostly that of another order."""
    after: set[str] = set()
    for layer in layers:
        if layer.selects or after.intersection(layer.reads):
            after.add(layer.tensor)
    return [layer for layer in layers if layer.tensor not in after]


def scores_error(layers: Sequence[LayerError]) -> float:
    """The largest error in what a first selection reads."""
    read = {name for layer in layers if layer.selects for name in layer.reads}
    scores = [layer for layer in before_selections(layers) if layer.tensor in read and layer.summary.is_float]
    return max((np.inf if layer.overflows else layer.error for layer in scores), default=0.0)


def losses(layers: Sequence[LayerError]) -> list[tuple[LayerError, float]]:
    """Each layer with the error that it adds, the largest first.

    That is its own rounding, or more where it magnifies the rounding of its inputs: int8 keeps a tensor's
    outliers well, and the loss of its small values shows only in the layer that needs them.
    """
    errors = {layer.tensor: layer.error for layer in layers}
    found = []
    for layer in before_selections(layers):
        inherited = max((errors.get(name, 0.0) for name in layer.reads), default=0.0)
        added = max(layer.error**2 - inherited**2, 0.0) ** 0.5
        found.append((layer, max(added, min(layer.own_error, layer.error))))
    return sorted(found, key=lambda pair: -pair[1])


def first_changed(layers: Sequence[LayerError], reference: Reference) -> LayerError | None:
    """The first layer that differs from the ONNX model's tensor of the same name, with nothing rounded."""
    for layer in layers:
        if (wanted := reference.tensors.get(layer.tensor)) and list(wanted.shape) == list(
            layer.summary.shape
        ):
            got, true = np.nan_to_num(layer.summary.some), np.nan_to_num(wanted.some)
            if np.abs(got - true).max(initial=0) > 0.02 * wanted.peak + 1e-6:
                return layer
    return None


@dataclass(frozen=True)
class Overflow:
    """A tensor of the ONNX model that float16 cannot hold, and the nodes that write and read it."""

    tensor: str
    peak: float
    writer: str
    readers: list[str]
    is_output: bool

    def __str__(self) -> str:
        where = f"node {self.writer} overflows float16: its output" if self.writer else "input"
        return f"{where} {self.tensor} reaches {self.peak:.3g}, and float16 ends at {FLOAT16_MAX:.0f}"


def overflows(model: Model, reference: Reference) -> list[Overflow]:
    """In running order. Constants and attention masks aside."""
    values = {name_of(value): value for value in graphs.values_of(model.graph)}
    large = {
        values[name]: each
        for name, each in reference.tensors.items()
        if each.is_float and each.peak > FLOAT16_MAX and name in values
    }
    masks: set[ir.Value] = set()
    for value in reversed(large):
        ends = [
            node.op_type in _TAKE_A_MASK
            or (node.op_type in _PASS_A_MASK_ON and masks.issuperset(large.keys() & set(node.outputs)))
            for node in value.consumers()
        ]
        if large[value].high <= FLOAT16_MAX and ends and all(ends):
            masks.add(value)
    return [
        Overflow(
            name_of(v), each.peak, name_of(v.producer()), [*map(name_of, v.consumers())], v.is_graph_output()
        )
        for v, each in large.items()
        if v not in masks and not inference.is_constant(v)
    ]


def islands(found: Sequence[Overflow]) -> list[set[str]]:
    """The groups of nodes between which such tensors pass. One that a model's input or output is in has no fix."""
    groups: list[tuple[set[str], bool]] = []
    for overflow in found:
        nodes, is_inner = (
            {overflow.writer, *overflow.readers},
            bool(overflow.writer) and not overflow.is_output,
        )
        joined = [group for group in groups if group[0] & nodes]
        groups = [group for group in groups if group not in joined]
        groups.append(
            (nodes.union(*(names for names, _ in joined)), is_inner and all(ok for _, ok in joined))
        )
    return [nodes for nodes, is_inner in groups if is_inner]


def to_keep_in_float16(layers: Sequence[LayerError], share_left: float) -> list[LayerError]:
    """The layers that lose most, until the others make ``share_left`` of the squared error.

    With one that magnifies the rounding of its inputs go those before it, back to the last with weights. The
    readers of them all go too, since one that stayed int8 would round the tensor again.
    """
    ranked, writers = losses(layers), {layer.tensor: layer for layer in layers}
    left = sum(loss**2 for _, loss in ranked)
    limit, kept, waiting = share_left * left, set[str](), list[str]()
    for layer, loss in ranked:
        if left <= limit:
            break
        left -= loss**2
        kept.add(layer.tensor)
        waiting += layer.reads if loss > 2 * layer.own_error else ()
    seen: set[str] = set()
    while waiting:
        if (name := waiting.pop()) in writers and name not in seen:
            seen.add(name)
            waiting += () if writers[name].op_type in WEIGHTED else writers[name].reads
    kept |= seen
    kept |= {layer.tensor for layer in layers if layer.op_type == "exDataConvert" and kept & set(layer.reads)}
    return [layer for layer in layers if layer.tensor in kept or kept.intersection(layer.reads)]
