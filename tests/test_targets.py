import subprocess
import sys

import pytest

from rknn_sobel import targets
from rknn_sobel.rknn import elf
from rknn_sobel.support import toolchain
from rknn_sobel.support.files import PACKAGE


@pytest.mark.parametrize("arch", targets.ARCHES.values(), ids=targets.ARCHES)
def test_a_row_describes_what_its_compiler_makes(arch, tmp_path):
    source = tmp_path / "empty.c"
    source.write_text(f'_Static_assert(8 * sizeof(void *) == {arch.pointer_bits}, "pointer_bits");\n')
    toolchain.cc(["-shared", "-O2", "-s", source, "-o", tmp_path / "empty.so"], arch.name)
    assert elf.library_arch((tmp_path / "empty.so").read_bytes(), "empty.so", "") == arch.name
    assert [each.level for each in arch.instruction_sets] == list(range(len(arch.instruction_sets)))


@pytest.mark.parametrize(("kernel_name", "arch"), [("arm64", "aarch64"), ("armv8l", "armhf")])
def test_the_host_is_known_by_its_kernels_name(monkeypatch, kernel_name, arch):
    monkeypatch.setattr("platform.machine", lambda: kernel_name)
    assert toolchain.resolve_arch() == arch


@pytest.mark.parametrize("name", targets.CUSTOM_OP_PLATFORMS)
def test_a_platform_with_custom_ops_can_be_mocked_and_has_blocks_of_one_size(name):
    platform = targets.PLATFORMS[name]
    assert platform.npu_version is not None
    assert platform.c2_int8 == 2 * platform.c2_float16


def test_the_tables_need_only_the_standard_library():
    subprocess.run([sys.executable, "-S", "-c", "import rknn_sobel.targets"], cwd=PACKAGE.parent, check=True)
