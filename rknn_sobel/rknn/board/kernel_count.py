"""One CPU kernel under qemu, with no runtime around it: its results, and its instructions."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rknn_sobel import cpu
from rknn_sobel.errors import RunError, ToolMissingError
from rknn_sobel.graph import Binding, Graph
from rknn_sobel.rknn.board import counter
from rknn_sobel.rknn.board.machine import find_qemu, find_root
from rknn_sobel.support import toolchain
from rknn_sobel.support.files import resource
from rknn_sobel.targets import BOARD_ARCHES


def can_count(arch: str) -> bool:
    """Whether this machine has the qemu and the libraries for it."""
    if arch not in BOARD_ARCHES:
        return False
    try:
        counter.qemu_options(find_qemu(arch), arch)
        find_root(arch, needs_cxx=False)
    except ToolMissingError:
        return False
    return True


def count_kernel(
    graph: Graph, inputs: Sequence[np.ndarray], binding: Binding, arch: str
) -> tuple[int, list[np.ndarray]]:
    """The instructions of a call on one thread, and its outputs."""
    qemu, root = find_qemu(arch), find_root(arch, needs_cxx=False)
    flags = [f"-I{resource('csrc/cpu')}", *cpu.link_args([graph], arch)]
    program = toolchain.build("board/run_kernel.c", "run_kernel", arch, flags)
    shapes = zip(graph.outputs, binding.output_shapes, strict=True)
    outputs = [np.zeros(shape, stage.dtype) for stage, shape in shapes]
    params = (p.astype(np.float64 if p.dtype.kind == "f" else np.int64).tobytes() for p in binding.params)
    contents = [np.array(list(binding.sizes.values()), np.int32).tobytes(), b"".join(params)]
    contents += [array.tobytes() for array in (*inputs, *outputs)]
    with tempfile.TemporaryDirectory(prefix="rknn-sobel-") as name:
        files = [Path(name, str(number)) for number in range(len(contents))]
        for file, data in zip(files, contents, strict=True):
            file.write_bytes(data)
        command = [qemu, "-L", root, *counter.qemu_options(qemu, arch), program, *files]
        done = subprocess.run(
            list(map(str, command)), cwd=name, env={}, capture_output=True, text=True, check=False
        )
        if done.returncode:
            said = " ".join((done.stdout + done.stderr).split()) or f"exit status {done.returncode}"
            raise RunError(f"{graph.op.name}: its {arch} kernel failed under {qemu.name}: {said}")
        written = zip(files[-len(outputs) :], outputs, strict=True)
        results = [np.fromfile(file, like.dtype).reshape(like.shape) for file, like in written]
        return counter.read_counts(Path(name), 1).plugins[0], results
