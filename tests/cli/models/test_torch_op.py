import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import rknn_sobel as rs
from rknn_sobel.model import protos
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.rknn import board, converter
from tests.cli.models import torch_specs

OPS = [torch_specs.scale, torch_specs.best, torch_specs.darken]
FLAGS = " ".join(f"--op {torch_specs.__file__}:{op.name}" for op in OPS)


def custom_nodes(path):
    """Each one's type, attributes, number of inputs, and its outputs' dtypes and shapes."""
    graph = onnx.load(path).graph
    types = {value.name: TensorType.of(value.type) for value in (*graph.value_info, *graph.output)}
    return [
        (
            node.op_type,
            protos.attributes_of(node),
            len(node.input),
            [(str(types[name].dtype), types[name].dims) for name in node.output],
        )
        for node in graph.node
        if node.op_type.startswith("cst")
    ]


def test_both_exporters_write_nodes_that_scan_and_convert_take(command, toolkit):
    """One test, since importing PyTorch is most of the time."""
    packages = toolkit.python.parents[1] / "lib/python{}.{}/site-packages".format(*sys.version_info)
    if not packages.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("the converter has another Python")
    subprocess.run([sys.executable, Path(__file__).with_name("export_custom_ops.py"), packages], check=True)

    scaled = [("float32", (1, 4, 8, 8))]
    for name in ("script", "dynamo"):
        assert custom_nodes(f"{name}.onnx") == [
            ("cstScale", {"step": 2, "gains": (2, 0.5), "mode": "abs", "level": 0.25}, 1, scaled),
            ("cstScale", {"step": 1, "gains": (1, 0), "mode": "plain", "level": 0.25}, 2, scaled),
            ("cstBest", {"k": 3}, 1, [("float32", (1, 2, 8, 3)), ("int64", (1, 2, 8))]),
            ("cstDarken", {"by": 9}, 1, [("uint8", (1, 3, 10, 18))]),
        ]
        assert custom_nodes(f"{name}-free.onnx")[0][2:] == (1, [("float32", (1, 3, 10, None))])
        assert "covered by the spec Darken" in command(f"scan {name}.onnx {FLAGS}")
        done = converter.convert(f"{name}.onnx", "m.rknn", OPS, sample=[np.load("x.npy")], toolkit=toolkit)
        assert set(board.inspect_model("m.rknn").op_types) == {op.op_type for op in OPS}
        values, _, darker = np.load("y.npz").values()
        np.testing.assert_allclose(done.comparisons[0].simulated, values, atol=0.02)
        np.testing.assert_allclose(done.comparisons[2].simulated, darker, atol=1)


def test_without_pytorch_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(rs.ToolMissingError, match="pip install torch"):
        rs.torch_op("Sobel8")
