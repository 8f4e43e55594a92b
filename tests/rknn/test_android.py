"""What we build for Android. With RKNN_SOBEL_ANDROID_ROOT, a folder with its /system, it runs too."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel import api
from rknn_sobel.rknn import board, bundle_tools, elf
from rknn_sobel.rknn.plugin import build_plugin
from rknn_sobel.rknn.standalone import build_standalone
from rknn_sobel.support import android, toolchain
from rknn_sobel.support.files import resource
from tests.rknn.bundle.common import APP, frames, make_bundle, mirror, truth
from tests.rknn.specs import GOLDEN, golden_input, sha256_as_uint8

ARCH = "android-arm64"
PRODUCTS = {
    "plugin": lambda: build_plugin(mirror, "cpu", ARCH),
    "native plugin": lambda: build_plugin(mirror, "cpu", ARCH, native=[]),
    "edges": lambda: bundle_tools.edges(ARCH),
    "loader": lambda: bundle_tools.loader(ARCH),
    "selftest": lambda: bundle_tools.selftest(ARCH),
    "standalone": lambda: build_standalone(mirror, ARCH).library,
}


def readelf(*arguments):
    return subprocess.check_output(["readelf", "--wide", *arguments], text=True)


@pytest.mark.parametrize("product", PRODUCTS)
def test_it_imports_only_from_bionic_and_suits_16_kb_pages(product):
    path = PRODUCTS[product]()
    assert elf.library_arch(path.read_bytes(), "", "") == ARCH
    table = readelf("--dyn-syms", "--dynamic", "--segments", path)
    needed = re.findall(r"Shared library: \[(.*)\]", table)
    allowed = {name for library in needed for name in android.imports()[library]}
    assert {"memcpy" if product == "edges" else "free"} <= set(re.findall(r" UND (\S+)", table)) <= allowed
    assert set(re.findall(r"^  LOAD .* (0x\w+)$", table, re.MULTILINE)) == {"0x4000"}
    start, size = re.search(r"GNU_RELRO +\S+ (\S+) \S+ \S+ (\S+)", table).groups()
    assert (int(start, 16) + int(size, 16)) % 16384 == 0
    assert not re.search(r"^  TLS ", table, re.MULTILINE)  # bionic has had it only since Android 10
    assert ("/system/bin/linker64" in table) == (product == "selftest")


def test_any_other_import_fails_the_link(tmp_path):
    (tmp_path / "a.c").write_text("#include <unistd.h>\nlong f(void) { return sysconf(_SC_PAGESIZE); }\n")
    with pytest.raises(rs.BuildError, match="undefined symbol: sysconf"):
        toolchain.cc(["-shared", "-fPIC", "-O2", "-s", tmp_path / "a.c", "-o", tmp_path / "a.so"], ARCH)


@pytest.mark.parametrize("arch", [ARCH, "aarch64"])
def test_x18_is_left_to_androids_shadow_call_stack(tmp_path, arch):
    loads, stores = (
        " ".join(form.format(n) for n in range(29)) for form in ("long a{0} = p[{0}];", "p[{0}] = a{0};")
    )
    (tmp_path / "a.c").write_text(f"void f(volatile long *p) {{ {loads} {stores} }}")
    toolchain.cc(
        ["-O2", "-mcpu=baseline+fullfp16", "-c", "-S", tmp_path / "a.c", "-o", tmp_path / "a.s"], arch
    )
    assert bool(re.search(r"\bx18\b", (tmp_path / "a.s").read_text())) == (arch != ARCH)


@pytest.mark.parametrize("backend", ["numpy", "opencl"])
def test_only_the_cpu_backend_is_offered(backend):
    with pytest.raises(rs.InputError, match=f"no {backend} plugin for Android. Use --backend cpu"):
        build_plugin(mirror, backend, ARCH)


@pytest.mark.long
@pytest.mark.parametrize("name", sorted(api.builtin_ops()))
def test_every_built_in_op_links(name):
    assert build_plugin(rs.load_op(name), "cpu", ARCH, verify=False).stat().st_size


class TestOnARealBionic:
    @pytest.fixture
    def root(self):
        if not (named := os.environ.get("RKNN_SOBEL_ANDROID_ROOT")):
            pytest.skip("needs Android's own libraries: set RKNN_SOBEL_ANDROID_ROOT")
        return Path(named)

    @pytest.fixture
    def run(self, root, tmp_path):
        """In a folder that has the stand-in. Only Python's errors need its thread-local variables."""
        flags = [*toolchain.SHARED, "-Wl,-soname,librknnrt.so", "-D_Thread_local="]
        shutil.copy(toolchain.build("standin", "librknnrt.so", ARCH, flags), tmp_path)

        def run(*words, **variables):
            variables["LD_LIBRARY_PATH"] = f"{tmp_path}:{tmp_path}/b/lib"
            settings = [word for pair in variables.items() for word in ("-E", "=".join(map(str, pair)))]
            command = [board.machine.find_qemu("aarch64"), "-L", root, *settings, *words]
            done = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True, timeout=120)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        return run

    def build_app(self, folder, flags):
        paths = ["-I", folder / "b/include", "-L", folder / "b/lib", "-L", folder]
        toolchain.cc(["-O1", "-s", APP, *paths, *flags.split(), "-o", folder / "app"], ARCH)
        return folder / "app"

    def test_it_exports_all_that_we_may_import(self, root):
        for library, names in android.imports().items():
            exported = re.findall(
                r" (\w+)@@LIBC(?:_N|_O)?$", readelf("--dyn-syms", root / "system/lib64" / library), re.M
            )
            assert set(names) - set(exported) == set()

    def test_selftest_passes(self, run, tmp_path):
        report = json.loads(run(make_bundle(tmp_path / "b", ARCH) / "selftest", "--json"))
        assert (report["verdict"], report["arch"]) == ("pass", ARCH)

    @pytest.mark.parametrize(
        "flags",
        [
            "-DCALLS_LOADER -lrs_bundle -lrknnrt",
            "-DCALLS_LOADER -lrknnrt -lrs_bundle",
            "-lrknnrt",
            "-DOPENS_RUNTIME",
        ],
    )
    def test_three_contexts_by_the_call_or_the_preload(self, run, tmp_path, flags):
        bundle, x = make_bundle(tmp_path / "b", ARCH), frames(300)
        x.tofile(tmp_path / "x.bin")
        words = [self.build_app(tmp_path, flags), bundle / "model.rknn", "3", "2", "x.bin", "y.bin"]
        if "CALLS_LOADER" in flags:
            run(*words, bundle)
        else:
            run(*words, LD_PRELOAD=bundle / "lib/librs_bundle.so", RKNN_SOBEL_BUNDLE=bundle)
        np.testing.assert_array_equal(
            np.fromfile(tmp_path / "y.bin", np.float32), np.ravel(list(map(truth, x)))
        )

    def test_the_golden_hash_on_several_threads(self, run, tmp_path):
        sobel, x = rs.load_op("SobelCustom"), golden_input()
        (tmp_path / "model").write_bytes(rs.one_node_model(sobel, [x.shape]))
        x.tofile(tmp_path / "x.bin")
        sources = [
            APP.parents[3] / "examples/host.c",
            "-I",
            resource("csrc/include"),
            tmp_path / "librknnrt.so",
        ]
        toolchain.cc(["-O1", "-s", *sources, "-o", tmp_path / "host"], ARCH)
        run(
            tmp_path / "host",
            "model",
            build_plugin(sobel, "cpu", ARCH),
            "x.bin",
            "y.bin",
            RKNN_SOBEL_THREADS=3,
        )
        assert sha256_as_uint8(np.fromfile(tmp_path / "y.bin", np.float32)) == GOLDEN
