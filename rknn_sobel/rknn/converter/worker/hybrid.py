"""Keeping some tensors of an int8 model in float16, between the converter's two quantisation steps."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "exMatMul")


def keep_in_float16(
    model_file: str, config_file: str, nodes: Mapping[str, Sequence[str]], tensors: Sequence[str]
) -> None:
    """Name the outputs of these nodes in the configuration, and what leads to their exact inputs.

    ``nodes`` says of each input whether it holds "coordinates", "integers" or other "values". ``tensors`` are
    named too, and those that are named already stay so.
    """
    from ruamel.yaml import YAML

    graph = onnx.load(model_file, format="protobuf").graph  # after the converter's fusions and renamings
    writers = {name: node for node in graph.node for name in node.output if node.op_type != "exDataConvert"}
    kept = writers.keys() & {*tensors, *(name.removesuffix("_int8") for name in tensors)}
    for node in graph.node:
        kept.update(node.output if node.name in nodes else ())
        for name, content in zip(node.input, nodes.get(node.name, ()), strict=False):
            path = _path_to(name, writers)
            # What a layer with weights computes was never exact integers, and may as well be int8.
            is_computed = any(writers[tensor].op_type in WEIGHTED for tensor in path)
            if content == "coordinates" or (content == "integers" and not is_computed):
                kept |= path
    # The scales stay as they are written: the converter refuses one whose last digit a round trip changed.
    text = Path(config_file).read_text()
    config, scales = YAML(typ="safe").load(text), "".join(text.partition("quantize_parameters:")[1:])
    layers = dict(config["custom_quantize_layers"] or {})
    layers |= {name: "float16" for name in sorted(kept) if name in config["quantize_parameters"]}
    Path(config_file).write_text(f"custom_quantize_layers: {json.dumps(layers)}\n{scales}")


def _path_to(end: str, writers: Mapping[str, onnx.NodeProto]) -> set[str]:
    """The tensors that lead to this one, back to the model's inputs or the outputs of layers with weights."""
    path: set[str] = set()
    waiting = [end]
    while waiting:
        name = waiting.pop()
        if name in writers and name not in path:
            path.add(name)
            waiting += [] if writers[name].op_type in WEIGHTED else writers[name].input
    return path
