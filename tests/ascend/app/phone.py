"""Builds an app with its own CMakeLists.txt, against the stubs, and calls it as the page does."""

import contextlib
import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from rknn_sobel.ascend.app.project import source_files

STUB = Path(__file__).with_name("stub")
NATIVE = "entry/src/main/cpp"
FLAGS = ["-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def write_sources(folder, op, shapes, attrs=None):
    """Only what changed is written, so that a second app in one folder builds quickly."""
    for name, data in source_files(op, "kirinx90", attrs, shapes).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_bytes() != data:
            path.write_bytes(data)
    return folder / NATIVE


class Sdk:
    """The program `phone` holds all the stubs. The libraries that the app links to are there, and empty."""

    def __init__(self, folder):
        self.folder, self.phone = folder, folder / "phone"
        both = f'#include "{STUB}/phone.cpp"\n#undef CHECK\n#include "{STUB}/nncore.cpp"\n'
        run("g++", "-std=c++17", *FLAGS, f"-I{STUB}", "-rdynamic", "-xc++", "-", "-o", self.phone, input=both)
        for library in ("ace_napi.z", "hilog_ndk.z", "neural_network_core", "hiai_foundation"):
            (folder / f"lib{library}.a").write_text("!<arch>\n")

    def build(self, op, shapes, attrs=None):
        sources, build = write_sources(self.folder / "app", op, shapes, attrs), self.folder / "build"
        flags = f"-DCMAKE_CXX_FLAGS={' '.join(FLAGS)} -I{STUB} -L{self.folder}"
        run("cmake", "-S", sources, "-B", build, flags, f"-DCMAKE_LIBRARY_PATH={self.folder}")
        run("cmake", "--build", build)
        return (build / "libentry.so").rename(self.folder / f"{op.name}.so")

    @contextlib.contextmanager
    def start(self, library, folder, **environment):
        with subprocess.Popen(
            [self.phone, library],
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            yield Page(process, folder)
        assert process.returncode == 0, "a sanitizer has found a fault or a leak"


class Page:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def call(self, function, *arguments, failing=0):
        """Bytes become an ArrayBuffer. The stubs' call number ``failing`` fails."""
        words = [failing, function]
        for number, argument in enumerate(arguments):
            if isinstance(argument, bytes):
                (self.folder / f"argument{number}").write_bytes(argument)
            words.append(f"argument{number}" if isinstance(argument, bytes) else argument)
        print(*words, file=self.process.stdin, flush=True)
        answer = SimpleNamespace(**json.loads(self.process.stdout.readline()))
        answer.calls = answer.calls.split()
        if hasattr(answer, "width"):
            answer.rgba = np.fromfile(self.folder / "rgba", np.uint8).reshape(answer.height, answer.width, 4)
        return answer

    def show(self, function, rgba, failing=0):
        return self.call(function, rgba.tobytes(), rgba.shape[1], rgba.shape[0], failing=failing)

    def npu_will_give(self, *outputs):
        for number, output in enumerate(outputs):
            output.tofile(self.folder / f"output{number}")

    def npu_got(self, number):
        return (self.folder / f"input{number}").read_bytes()


def model(inputs, outputs):
    """The stub's kind of .omc, for these arrays."""
    tensors = [("in", array) for array in inputs] + [("out", array) for array in outputs]
    lines = [" ".join(map(str, [side, array.nbytes, *array.shape])) for side, array in tensors]
    return "\n".join(["omc", *lines]).encode()
