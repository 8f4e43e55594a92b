"""``rknn-sobel doctor``: what this machine can do, and the command that fixes each lack."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import importlib.metadata
import importlib.util
import json
import platform
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from rknn_sobel import __version__, targets
from rknn_sobel.cli import progress
from rknn_sobel.errors import Error, ToolMissingError
from rknn_sobel.rknn.board import inspect_runtime, machine
from rknn_sobel.rknn.runtime import locate
from rknn_sobel.support import toolchain
from rknn_sobel.support.cache import cache_dir

# The module that each distribution is imported as.
_PACKAGES = {
    "numpy": "numpy",
    "av": "av",
    "cffi": "cffi",
    "filelock": "filelock",
    "jinja2": "jinja2",
    "onnx": "onnx",
    "opencv-python-headless": "cv2",
    "pillow": "PIL",
    "platformdirs": "platformdirs",
    "tqdm": "tqdm",
}


@dataclasses.dataclass(frozen=True)
class Probe:
    """``look`` says what is there, or raises an ``Error`` that says how to get it."""

    name: str
    needed_for: str
    look: Callable[[], str]
    is_essential: bool = False


@dataclasses.dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    essential: bool
    needed_for: str
    detail: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--runtime", type=Path, metavar="LIB", help=f"a librknnrt.so (default: ${locate.RUNTIME_VARIABLE})")
    add("--toolkit-python", metavar="PYTHON", help="the converter's interpreter, as for convert")
    add("--json", action="store_true", help="print the findings as JSON")


def run(args: argparse.Namespace) -> int:
    """Most machines lack something, so the status is 1 only where even the numpy plugin cannot be built."""
    probes, findings = _probes(args), []
    with progress.bar(len(probes), "check") as step:
        for probe in probes:
            findings.append(_examine(probe))
            step()
    if args.json:
        print(json.dumps([dataclasses.asdict(finding) for finding in findings], indent=2))
    else:
        _print_table(findings)
    return int(any(finding.essential and not finding.ok for finding in findings))


def _probes(args: argparse.Namespace) -> list[Probe]:
    return [
        Probe(
            "Python packages",
            "the commands; rs.Session and rs.register need only numpy and cffi",
            _packages,
            is_essential=True,
        ),
        Probe(
            "C compiler", "every plugin, the stand-in and the Ascend emulator", _compiler, is_essential=True
        ),
        Probe("libpython", "running the numpy plugin here", _libpython),
        Probe("OpenCL devices", "running the opencl backend here", _opencl_devices),
        Probe(
            "RKNN toolkit", "convert, and asking the converter in scan", lambda: _toolkit(args.toolkit_python)
        ),
        Probe("RKNN runtime", "run --model, and asking the runtime in scan", lambda: _runtime(args.runtime)),
        *(
            Probe(f"qemu, {arch}", f"running {arch} code here", functools.partial(_qemu, arch))
            for arch in targets.BOARD_ARCHES
        ),
        Probe("arm64 root", "the numpy and opencl plugins in Rockchip's runtime under qemu", _arm64_root),
        Probe("Board", "true results from NPU layers", _board),
    ]


def _examine(probe: Probe) -> Finding:
    ok = False
    try:
        detail, ok = probe.look(), True
    except Error as error:
        detail = str(error)
    except ImportError as error:
        detail = f"a package cannot be imported ({error}). Install rknn-sobel again, with pip."
    return Finding(probe.name, ok, probe.is_essential, probe.needed_for, detail)


def _print_table(findings: list[Finding]) -> None:
    system = f"{platform.system()} {platform.machine()}"
    print(f"rknn-sobel {__version__}, Python {platform.python_version()}, {system}\n")
    width = max(len(finding.name) for finding in findings)
    for finding in findings:
        lines = finding.detail.splitlines() + ([] if finding.ok else [f"Needed for {finding.needed_for}."])
        heads = [f"{'ok' if finding.ok else 'missing':7}  {finding.name:{width}}"]
        heads += [" " * len(heads[0])] * (len(lines) - 1)
        for head, line in zip(heads, lines, strict=True):
            print(f"{head}  {line}".encode(errors="backslashreplace").decode())


def _version(distribution: str) -> str:
    try:
        return f"{distribution} {importlib.metadata.version(distribution)}"
    except importlib.metadata.PackageNotFoundError:  # on the path, but not installed by pip
        return distribution


def _packages() -> str:
    if missing := [name for name, module in _PACKAGES.items() if importlib.util.find_spec(module) is None]:
        raise ToolMissingError(f"not all are installed. Run: pip install {' '.join(missing)}")
    return ", ".join(map(_version, ("numpy", "cffi", "onnx")))


def _compiler() -> str:
    """Building the stand-in and loading it shows that the compiler and the cache both work."""
    from rknn_sobel.rknn import standin
    from rknn_sobel.rknn.runtime import ffi

    toolchain.zig_path()
    ffi.load_runtime(standin.library())
    return f"{_version('ziglang')}, for {', '.join(toolchain.ARCHES)}\nIts cache is {cache_dir()}."


def _libpython() -> str:
    """Where csrc/numpy_plugin/find_python.c looks."""
    version, multiarch = sysconfig.get_python_version(), sysconfig.get_config_var("MULTIARCH")
    for folder in ("lib", f"lib/{multiarch}", "lib64"):
        if (library := Path(sys.base_prefix, folder, f"libpython{version}.so.1.0")).exists():
            return str(library)
    raise ToolMissingError(
        f"this Python has no shared library. Run: sudo apt install libpython{version}, or use a Python built "
        "with --enable-shared"
    )


def _opencl_devices() -> str:
    from rknn_sobel.opencl import devices

    default = devices.choose_device()
    return "\n".join(
        f"{number}: {devices.describe(device)}{' (the default)' * (device == default)}"
        for number, device in enumerate(devices.list_devices())
    )


def _toolkit(python: str | None) -> str:
    from rknn_sobel.rknn.converter import Toolkit

    with Toolkit(python) as toolkit:
        return f"{toolkit}, in {toolkit.python}"


def _runtime(path: Path | None) -> str:
    runtime = inspect_runtime(path or locate.find_runtime())
    return f"{runtime} ({runtime.arch}), {runtime.path}\nIt runs {machine.choose_machine(runtime)}."


def _qemu(arch: str) -> str:
    if toolchain.resolve_arch() == arch:
        return "not needed: this machine runs such code itself"
    return f"{machine.find_qemu(arch)}, with the libraries in {machine.find_root(arch)}"


def _arm64_root() -> str:
    if toolchain.resolve_arch() == "aarch64":
        return "not needed: this machine is arm64"
    guest = machine.Machine("aarch64", root=machine.named_root("aarch64"))
    if not guest.python:
        raise ToolMissingError(f"there is none with Python. {machine.MAKE_A_SYSROOT}")
    return f"{guest.root}, with Python {'and' if guest.has_opencl else 'but no'} OpenCL"


def _board() -> str:
    if not machine.has_npu():
        raise ToolMissingError("this machine has no Rockchip NPU. Under qemu, a mock takes its place.")
    return f"the NPU of {machine.board_chip() or 'a chip that the device tree does not name'}"
