"""The suite runs on the runtime that RKNN_SOBEL_RUNTIME names, and without it on the stand-in."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest

from rknn_sobel.rknn import board, converter, standin
from rknn_sobel.support import toolchain
from rknn_sobel.support.files import resource
from tests.contract import models

HERE = Path(__file__).parent

# It compiles only if the op's own option and the forced ones all arrive.
KERNEL = """
#if !defined(OWN_OPTION) || !defined(__FAST_RELAXED_MATH__)
#error an option is missing
#endif
#if !defined(CL_DTYPE_half) && !defined(CL_DTYPE_float) /* by whether the device has cl_khr_fp16 */
#error an option is missing
#endif
kernel void probe(global float *y) { y[0] = 0; }
"""


@dataclass
class Trace:
    """What the driver and the probe reported, in order."""

    events: list
    crashed: bool
    log: str

    def __call__(self, kind):
        return [event for event in self.events if event["event"] == kind]

    def status(self, call):
        return [event["status"] for event in self(call)]

    @property
    def results(self):
        return [floats(event) for event in self("result")]


def floats(report):
    return np.frombuffer(bytes.fromhex(report["bytes"]), np.float32)


@pytest.fixture(scope="session")
def runtime():
    return board.inspect_runtime(os.environ.get("RKNN_SOBEL_RUNTIME") or standin.library())


@pytest.fixture(scope="session")
def real_runtime(runtime):
    if runtime.is_standin:
        pytest.skip("needs Rockchip's librknnrt.so: set RKNN_SOBEL_RUNTIME")
    return runtime


@pytest.fixture(scope="session")
def machine(runtime):
    return board.choose_machine(runtime)


@pytest.fixture(scope="session")
def gpu(machine):
    if machine.qemu and not machine.has_opencl:
        pytest.skip("Rockchip's runtime needs an arm64 root with OpenCL here: set RKNN_SOBEL_SYSROOT")


@pytest.fixture(scope="session")
def built(runtime, tmp_path_factory):
    """A folder with the driver, the probe and every model."""
    folder = tmp_path_factory.mktemp("contract")
    flags = ["-O1", "-s", "-Wall", "-Werror", "-I", resource("csrc/include"), "-ldl"]
    toolchain.cc([HERE / "driver.c", *flags, "-o", folder / "driver"], runtime.arch)
    toolchain.cc([HERE / "probe.c", *flags, "-shared", "-fPIC", "-o", folder / "probe.so"], runtime.arch)
    for name in models.MODELS:
        if runtime.is_standin:
            (folder / f"{name}.rknn").write_bytes(models.for_standin(name))
        else:
            onnx.save(models.for_converter(name), folder / f"{name}.onnx")
    if not runtime.is_standin:
        command = [converter.find_toolkit(), HERE / "toolkit_models.py", folder]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        assert len(list(folder.glob("*.rknn"))) == len(models.MODELS), done.stdout + done.stderr
    return folder


@pytest.fixture
def drive(runtime, machine, built, tmp_path):
    """``drive(model, steps, inputs, **settings)``: see driver.c for the steps, and probe.c for settings."""

    def drive(model, steps="register:cstProbe set run get destroy", inputs=None, **settings):
        if inputs is None:
            inputs = [np.arange(np.prod(t.shape), dtype=np.float32) for t in models.MODELS[model][0]]
        for index, array in enumerate(inputs):
            array.tofile(tmp_path / f"input{index}.bin")
        (tmp_path / "kernel.cl").write_text(KERNEL)
        variables = machine.inherited_environment()
        variables |= {f"PROBE_{name.upper()}": str(value) for name, value in settings.items()}
        words = [built / "driver", runtime.path, built / f"{model}.rknn", built / "probe.so", *steps.split()]
        command, environment = machine.launch(words, tmp_path, variables)
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, errors="replace", timeout=300
        )
        log = done.stdout + done.stderr
        print(log)  # pytest shows it if the test fails
        assert done.returncode <= 0
        events = [json.loads(line[2:]) for line in done.stderr.splitlines() if line.startswith("@ {")]
        return Trace(events, done.returncode < 0, log)

    return drive
