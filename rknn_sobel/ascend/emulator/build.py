"""Compiles a project for the emulator, in the same two steps as CANN.

The host code comes first, and is asked what it declares. From that comes the launcher, which gives the kernel
its tiling struct and calls it. Both are linked to the core, which is compiled once.
"""

from __future__ import annotations

import functools
import json
import re
import shutil
from pathlib import Path

from rknn_sobel.ascend.chips import Chip
from rknn_sobel.ascend.emulator.description import Description, describe
from rknn_sobel.ascend.emulator.process import Reply, ask
from rknn_sobel.ascend.naming import c_type
from rknn_sobel.errors import BuildError, InputError
from rknn_sobel.support import toolchain
from rknn_sobel.support.cache import cached
from rknn_sobel.support.files import digest_of, resource
from rknn_sobel.support.templates import render

_SOURCE_FOLDERS = ("op_host", "op_kernel", "common", "include")
_LANGUAGE = ("-std=c++17", "-g0", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-threadsafe-statics")
_LEAN = ("-fno-exceptions", "-fno-rtti")
# The core does the heavy work, so the project's code is not optimised: it compiles faster, and an endless
# loop stays one. The core has the handlers of these checks, which name the line.
_PROJECT_FLAGS = (
    "-O0",
    "-w",
    "-Wno-parentheses",  # `a < b < c` is an error only in a newer Clang than CANN's
    "-fno-builtin",
    "-ftrivial-auto-var-init=pattern",
    "-fstrict-flex-arrays=3",  # or a struct's last array goes unchecked
    "-fno-sanitize=undefined",
    "-fsanitize=signed-integer-overflow,integer-divide-by-zero,shift-exponent,array-bounds",
)
# Huawei's host headers bring these in, so an edited project may use them without saying so.
_STANDARD_HEADERS = ("algorithm", "cstring", "functional", "map", "memory", "string", "vector")
_PROGRAM = "emulator"
_DESCRIPTION = "description.json"


class ProjectBuild:
    """A project's compiled host code, with a copy of its sources, in the build cache.

    Of a project with several ops, it has the one of ``op_type``.
    """

    def __init__(self, folder: Path, patience: float, op_type: str | None = None) -> None:
        for needed in ("op_host", "op_kernel"):
            if not _sources(folder / needed):
                raise InputError(
                    f"{folder}: is not an Ascend C project: it has no {needed}/*.cpp. "
                    "Name a folder that `rknn-sobel ascend` wrote."
                )
        files = op_files(folder)
        if len(set(files.values())) > 1 and op_type not in files:
            raise InputError(f"{folder}: has the ops {', '.join(files)}. Name one as op_type.")
        self._others = sorted(set(files.values()) - {files[op_type]}) if op_type in files else []
        self._folder = folder
        self._patience = patience
        self._key = [_emulator_key(), *(digest_of([folder / name]) for name in _SOURCE_FOLDERS), self._others]
        self._host = cached("ascend-host", self._key, self._build_host)
        self.description: Description = describe(
            Reply(json.loads((self._host / _DESCRIPTION).read_text()), [], "")
        )

    def program(self, chip: Chip, variant: int) -> Path:
        """The program that runs the op on ``chip``, with one variant of the OpDef's dtypes."""
        build = functools.partial(self._build_program, chip, variant)
        return cached("ascend-kernel", [*self._key, chip.soc, chip.arch, variant], build) / _PROGRAM

    def _build_host(self, work: Path) -> None:
        for name in _SOURCE_FOLDERS:
            if (self._folder / name).is_dir():
                shutil.copytree(self._folder / name, work / name, copy_function=shutil.copyfile)
        for number, source in enumerate(_sources(work / "op_host")):
            if source.name not in self._others:
                self._compile_host(source, work / f"host{number}.o", work)
        self._link(sorted(work.glob("*.o")), work / _PROGRAM, work)
        (work / _DESCRIPTION).write_text(json.dumps(ask(work / _PROGRAM, [], self._patience).lines))
        (work / _PROGRAM).unlink()

    def _compile_host(self, source: Path, target: Path, root: Path) -> None:
        try:
            self._compile([*_LEAN, source], target, root)
        except BuildError:
            forced = [flag for header in _STANDARD_HEADERS for flag in ("-include", header)]
            self._compile([*forced, source], target, root)

    def _build_program(self, chip: Chip, variant: int, work: Path) -> None:
        op = self.description
        config = op.configs[chip.soc]
        kernel = f"op_kernel/{config.file}.cpp"
        if not (self._host / kernel).is_file():
            raise BuildError(
                f"{self._folder / kernel}: is missing. CANN looks for {op.op_type}'s kernel there."
            )
        launcher = work / "launcher.cpp"
        line = (self._host / kernel).read_bytes().rpartition(b"__global__")[0].count(b"\n") + 1
        context = {"kernel": kernel, "entry": config.entry, "line": line, "variant": variant}
        launcher.write_text(
            render(__package__, "launcher.cpp.j2", op=op, chip=chip, c_type=c_type, **context)
        )
        self._compile([*_LEAN, launcher], work / "kernel.o", self._host)
        self._link([work / "kernel.o", *sorted(self._host.glob("*.o"))], work / _PROGRAM, self._host)
        (work / "kernel.o").unlink()

    def _compile(self, arguments: list[str | Path], target: Path, root: Path) -> None:
        folders = [resource("csrc/ascend/include"), root, *(root / name for name in _SOURCE_FOLDERS)]
        includes = [f"-I{folder}" for folder in folders]
        self._cc([*_LANGUAGE, *_PROJECT_FLAGS, *includes, "-c", *arguments, "-o", target], root, cxx=True)

    def _link(self, objects: list[Path], target: Path, root: Path) -> None:
        arguments: list[str | Path] = ["-O2", "-s", *objects, _core(), "-lm", "-o", target]
        try:
            self._cc(arguments, root, cxx=False)
        except BuildError as error:
            # Zig builds the C++ library on first use, slowly, so only a project that needs it waits.
            if not any(sign in str(error) for sign in ("std::", "operator ", "__cxa", "__gxx", "_Unwind")):
                raise
            self._cc(arguments, root, cxx=True)

    def _cc(self, arguments: list[str | Path], root: Path, cxx: bool) -> None:
        try:
            toolchain.cc(arguments, cxx=cxx)
        except BuildError as error:
            raise BuildError(str(error).replace(str(root), str(self._folder))) from None


def op_files(folder: Path) -> dict[str, str]:
    """Each op type that a project registers, with the name of its file in op_host."""
    return {
        found.decode(): source.name
        for source in _sources(folder / "op_host")
        for found in re.findall(rb"(?m)^\s*OP_ADD\(\s*(\w+)", source.read_bytes())
    }


def _sources(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.suffix in (".cpp", ".cc"))


def _core() -> Path:
    def build(work: Path) -> None:
        source = resource("csrc/ascend")
        flags = [*_LANGUAGE, *_LEAN, *_cpu_flags(), "-O2", "-fno-math-errno", f"-I{source / 'include'}"]
        toolchain.cc([*flags, "-c", source / "core/core.cpp", "-o", work / "core.o"], cxx=True)

    return cached("ascend-core", _emulator_key(), build) / "core.o"


@functools.cache
def _emulator_key() -> tuple[object, ...]:
    sources = digest_of([resource("csrc/ascend"), Path(__file__), Path(__file__).with_name("templates")])
    return sources, toolchain.resolve_arch(), _cpu_flags()


def _cpu_flags() -> tuple[str, ...]:
    """Without F16C, each float16 operation on x86 is several library calls."""
    try:
        features = set(Path("/proc/cpuinfo").read_text().split())
    except OSError:
        return ()
    return ("-mcpu=x86_64+avx2+f16c",) if {"avx2", "f16c"} <= features else ()
