"""Runs a graph in a process of its own, on this CPU or an emulated one, with its tensors fenced."""

import io
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np

from rknn_sobel import cpu
from rknn_sobel.cpu import targets
from rknn_sobel.graph import trace_for
from rknn_sobel.support import toolchain
from rknn_sobel.support.cache import cached
from rknn_sobel.support.files import resource

SOURCE = Path(__file__).with_suffix(".c")

# The architecture, the emulator's command, and the level that the kernel must find there.
MACHINES = {
    "host": ("host", [], None),
    "host-avx2": ("host", [], None),  # qemu's masked loads touch the guard page, where a CPU's do not
    "sse41": ("x86_64", ["qemu-x86_64", "-cpu", "Nehalem"], 0),
    "avx2": ("x86_64", ["qemu-x86_64", "-cpu", "Haswell"], 1),
    "cortex-a53": ("aarch64", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a53"], 0),
    "cortex-a76": ("aarch64", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a76"], 1),
    "cortex-a7": ("armhf", ["qemu-arm", "-L", "/usr/arm-linux-gnueabihf", "-cpu", "cortex-a7"], 0),
}


def _program(graph, machine):
    arch = MACHINES[machine][0]
    flags = targets._host_flags() - ({"avx512vbmi"} if machine == "host-avx2" else set())
    with mock.patch.object(targets, "_host_flags", return_value=flags):
        objects = cpu.link_args([graph], arch, portable=arch != "host")

    def link(folder):
        toolchain.cc(["-O2", "-s", f"-I{resource('csrc/cpu')}", SOURCE, *objects, "-o", folder / "run"], arch)

    return cached("test", [objects, SOURCE.read_text()], link) / "run"


def run(op, calls, machine="host", **attrs):
    """The outputs for each list of inputs. The first call's graph must serve them all."""
    attrs = op.coerce_attrs(attrs)
    graph = trace_for(op, attrs, [array.shape for array in calls[0]])
    bindings = [graph.bind([array.shape for array in arrays], attrs) for arrays in calls]
    request, blanks = io.BytesIO(), []
    for arrays, binding in zip(calls, bindings, strict=True):
        blanks.append([np.empty(s, t.dtype) for t, s in zip(op.outputs, binding.output_shapes, strict=True)])
        request.write(np.int32([3, *binding.sizes.values()]).tobytes())
        for param in binding.params:
            request.write(param.astype(np.float64 if param.dtype.kind == "f" else np.int64).tobytes())
        request.write(np.int32([array.nbytes for array in (*arrays, *blanks[-1])]).tobytes())
        request.writelines(array.tobytes() for array in arrays)
    _, emulator, level = MACHINES[machine]
    done = subprocess.run(
        [*emulator, _program(graph, machine)], input=request.getvalue(), capture_output=True
    )
    assert done.returncode == 0, (done.returncode, done.stderr.decode())
    assert level in (None, done.stdout[0])
    reply = io.BytesIO(done.stdout[1:])
    return [[np.frombuffer(reply.read(y.nbytes), y.dtype).reshape(y.shape) for y in ys] for ys in blanks]


def wrong_outputs(op, calls, machine="host", **attrs):
    """A line for each output that differs from NumPy's."""
    lines = []
    for arrays, actual in zip(calls, run(op, calls, machine, **attrs), strict=True):
        expected = op.evaluate(arrays, op.coerce_attrs(attrs))
        for at, (want, got) in enumerate(zip(expected, actual, strict=True)):
            if (wrong := op.mismatches(want, got)).any():
                place = tuple(np.argwhere(wrong)[0].tolist())
                lines.append((at, [x.shape for x in arrays], place, want[place], got[place]))
    return lines
