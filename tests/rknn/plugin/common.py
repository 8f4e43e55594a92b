"""Specs and hosts that the plugins' tests share."""

import subprocess
from pathlib import Path

import numpy as np

import rknn_sobel as rs
from rknn_sobel.rknn import standin
from rknn_sobel.support.files import resource

SOBEL = rs.load_op("SobelCustom")
HOSTS = Path(__file__).with_name("hosts")


@rs.op("Tint", inputs={"x": "uint8[N,H,W,3]"}, outputs={"y": "int16[N,H,W-1,3]"})
def tint(x, *, gain: int = 2):
    return x[:, :, 1:].astype(np.int16) * gain - x[:, :, :-1, ::-1]


def run(plugin, op, *arrays, attrs=None, outputs=None):
    """In the stand-in, in this process. With ``outputs``, the model may be one that the op does not fit."""
    with rs.Session(rs.one_node_model(op, [x.shape for x in arrays], attrs, outputs, offset=16)) as session:
        rs.register(session, plugin)
        return session.run(*arrays)


def run_node(plugin, op, x, attrs):
    """A node with these attributes and no others, whose output has its input's shape."""
    sides = [standin.Tensor("x", x.shape)], [standin.Tensor("y", x.shape)]
    with rs.Session(standin.build_model(*sides, [standin.Node(op.op_type, "n", *sides, attrs)])) as session:
        rs.register(session, plugin)
        return session.run(x)[0]


def gcc(output, *arguments):
    subprocess.run(["gcc", "-g", *arguments, "-o", output], check=True)
    return output


def build_host(source, folder, *flags):
    """A C program, linked to the stand-in."""
    runtime = standin.library()
    link = [runtime, f"-Wl,-rpath,{runtime.parent}", "-ldl", "-lpthread"]
    return gcc(
        folder / source.stem, "-Wall", "-Werror", *flags, source, "-I", resource("csrc/include"), *link
    )
