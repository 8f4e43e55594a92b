"""What we build for: a row for each CPU architecture, and a row for each Rockchip platform.

Only the standard library is imported, so a board and the numpy plugin read these too.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class InstructionSet:
    """What one schedule of a CPU kernel may use. csrc/cpu/level.c picks among them at run time."""

    name: str
    level: int  # what rs_cpu_level() must reach
    halide: str  # the architecture and its features, named as Halide's targets are
    vector_bytes: int
    native_half: bool = False
    flags: frozenset[str] = frozenset()  # as /proc/cpuinfo has them
    cpu: str = "baseline"  # Zig's -mcpu

    @property
    def is_x86(self) -> bool:
        return self.halide.startswith("x86")

    @property
    def is_armhf(self) -> bool:
        return self.halide.startswith("arm-32")

    @property
    def is_aarch64(self) -> bool:
        return self.halide.startswith("arm-64")

    @property
    def has_fma(self) -> bool:
        return "fma" in self.halide or self.is_aarch64

    @property
    def converts_half(self) -> bool:
        return self.native_half or "f16c" in self.halide

    @property
    def looks_up_bytes(self) -> bool:
        """Whether a few instructions look a vector up in a table of 256 bytes."""
        return "avx512vbmi" in self.flags or self.is_aarch64


@dataclass(frozen=True)
class Emulation:
    """How another machine runs an architecture's programs: under qemu, with Debian's cross libraries."""

    qemu: str
    sysroot: Path
    loader: str  # within a sysroot
    debian_arch: str


@dataclass(frozen=True)
class Arch:
    name: str
    zig: tuple[str, ...]  # the triple, then any flags. glibc 2.17 is older than that of any board's image
    multiarch: str
    kernel_names: tuple[str, ...]  # as `uname -m` prints them
    elf_machine: int
    pointer_bits: int
    instruction_sets: tuple[InstructionSet, ...]  # the first runs everywhere
    #: For kernels that may meet denormals, where those instruction sets flush them to zero.
    keeps_denormals: InstructionSet | None = None
    #: Whether CPUs that have only the first instruction set are common enough to get a fast schedule.
    tunes_baseline: bool = True
    #: None for an architecture that no board has.
    emulation: Emulation | None = None


@dataclass(frozen=True)
class Platform:
    """A chip, as Rockchip's converter names it."""

    name: str
    has_custom_ops: bool = True
    #: The channels in a block of the NPU's own NC1HWC2 tensors.
    c2_float16: int | None = None
    c2_int8: int | None = None
    #: The NPU's version register, by which the runtime knows the chip. The mock NPU answers with it.
    npu_version: int | None = None


_AVX2 = "x86-64-linux-sse41-avx-f16c-fma-avx2"
_AVX512 = f"{_AVX2}-avx512-avx512_skylake-avx512_cannonlake"
# AVX-512 is used only with VBMI, whose byte shuffles split RGB.
_AVX512_FLAGS = frozenset({"avx512vbmi", "avx512ifma", "avx512vl"})
_AVX512_CPU = "x86_64_v4+avx512vbmi-prefer_256_bit"

_ARCHES = (
    Arch(
        "x86_64",
        zig=("x86_64-linux-gnu.2.17",),
        multiarch="x86_64-linux-gnu",
        kernel_names=("x86_64",),
        elf_machine=62,
        pointer_bits=64,
        instruction_sets=(
            InstructionSet("sse41", 0, "x86-64-linux-sse41", 16, cpu="penryn"),
            InstructionSet("avx2", 1, _AVX2, 32, flags=frozenset({"avx2", "fma", "f16c"}), cpu="x86_64_v3"),
            InstructionSet("avx512", 2, _AVX512, 64, flags=_AVX512_FLAGS, cpu=_AVX512_CPU),
        ),
        tunes_baseline=False,
    ),
    Arch(
        "aarch64",
        zig=("aarch64-linux-gnu.2.17",),
        multiarch="aarch64-linux-gnu",
        kernel_names=("aarch64", "arm64"),
        elf_machine=183,
        pointer_bits=64,
        instruction_sets=(
            InstructionSet("neon", 0, "arm-64-linux", 16),
            InstructionSet(
                "fp16", 1, "arm-64-linux-arm_fp16", 16, True, frozenset({"asimdhp"}), "baseline+fullfp16"
            ),
        ),
        emulation=Emulation(
            "qemu-aarch64", Path("/usr/aarch64-linux-gnu"), "lib/ld-linux-aarch64.so.1", "arm64"
        ),
    ),
    Arch(
        "armhf",
        zig=("arm-linux-gnueabihf.2.17", "-mcpu=cortex_a7"),
        multiarch="arm-linux-gnueabihf",
        kernel_names=("armv7l", "armv8l"),
        elf_machine=40,
        pointer_bits=32,
        instruction_sets=(InstructionSet("neon", 0, "arm-32-linux", 16, cpu="cortex_a7"),),
        keeps_denormals=InstructionSet("vfp", 0, "arm-32-linux-no_neon", 16, cpu="cortex_a7-neon"),
        emulation=Emulation("qemu-arm", Path("/usr/arm-linux-gnueabihf"), "lib/ld-linux-armhf.so.3", "armhf"),
    ),
)
ARCHES = {arch.name: arch for arch in _ARCHES}
#: The architectures that boards have.
BOARD_ARCHES = {arch.name: arch.emulation for arch in _ARCHES if arch.emulation}
DEFAULT_BOARD_ARCH = "aarch64"

_PLATFORMS = (
    Platform("rk3562", c2_float16=8, c2_int8=16, npu_version=0x54524549),
    Platform("rk3566", c2_float16=4, c2_int8=8, npu_version=0),
    Platform("rk3568", c2_float16=4, c2_int8=8, npu_version=0),  # C2 is not measured: it has the RK3566's NPU
    Platform("rk3576", c2_float16=8, c2_int8=16, npu_version=0x46495247),
    Platform("rk3588", c2_float16=8, c2_int8=16, npu_version=0x46495245),
    Platform("rv1126b", c2_float16=8, c2_int8=16, npu_version=0x46495248),
    Platform("rv1103", has_custom_ops=False),
    Platform("rv1103b", has_custom_ops=False),
    Platform("rv1106", has_custom_ops=False),
    Platform("rv1106b", has_custom_ops=False),
    Platform("rk2118", has_custom_ops=False),
)
PLATFORMS = {platform.name: platform for platform in _PLATFORMS}
CUSTOM_OP_PLATFORMS = tuple(platform.name for platform in _PLATFORMS if platform.has_custom_ops)
DEFAULT_PLATFORM = "rk3588"
