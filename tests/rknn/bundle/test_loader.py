"""librs_bundle.so, built with sanitizers. tests/contract/test_bundle.py has the ways of loading it."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from rknn_sobel.rknn import board, bundle_tools, standin
from rknn_sobel.support import toolchain
from rknn_sobel.support.files import resource
from tests.rknn.bundle.common import APP, DAMAGES, frames, make_bundle, truth
from tests.rknn.plugin.common import build_host, gcc

ASAN = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
TSAN = ("-fsanitize=thread",)


def build_app(folder, sanitizers):
    sources = [file for name in ("loader", "bundle") for file in resource(f"csrc/{name}").glob("*.c")]
    flags = [*toolchain.SHARED, "-O2", bundle_tools.arch_flag("host"), "-I", resource("csrc/include")]
    loader = gcc(folder / "librs_bundle.so", *flags, *sanitizers, *sources)
    return build_host(APP, folder, "-DCALLS_LOADER", *sanitizers, "-Wl,--no-as-needed", loader)


@pytest.fixture(scope="module")
def checked_app(tmp_path_factory):
    return build_app(tmp_path_factory.mktemp("asan"), ASAN)


def run(app, bundle, x, contexts=3, lives=1, preloads=False, before=()):
    files = [bundle.with_name("x.bin"), bundle.with_name("y.bin")]
    x.tofile(files[0])
    command = [
        *before,
        app,
        bundle / "model.rknn",
        str(contexts),
        str(lives),
        *files,
        *[bundle] * (not preloads),
    ]
    environment = os.environ | ({"RKNN_SOBEL_BUNDLE": str(bundle)} if preloads else {})
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    if done.returncode == 0:
        assert done.stderr == ""
        np.testing.assert_array_equal(np.fromfile(files[1], np.float32).reshape(x.shape), list(map(truth, x)))
    return done


@pytest.mark.parametrize("preloads", [False, True])
def test_it_is_clean_under_asan_and_ubsan(checked_app, bundle, preloads):
    assert run(checked_app, bundle, frames(300), lives=5, preloads=preloads).returncode == 0


def test_it_is_clean_under_tsan_when_threads_open_and_close_at_once(bundle, tmp_path):
    build_app(tmp_path, TSAN)
    loader = tmp_path / "librs_bundle.so"
    host = build_host(APP.with_name("racing.c"), tmp_path, *TSAN, "-Wl,--no-as-needed", loader)
    # GCC 12's TSan cannot cope with the wider address randomisation of newer kernels.
    done = subprocess.run(["setarch", "-R", host, bundle], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "ThreadSanitizer" not in done.stderr
    assert run(tmp_path / "app", bundle, frames(300), before=["setarch", "-R"]).returncode == 0


def test_10000_frames_and_1000_lives_leave_nothing(bundle, tmp_path):
    loader = bundle_tools.loader()
    app = build_host(
        APP, tmp_path, "-DCALLS_LOADER", "-Wl,--no-as-needed", loader, f"-Wl,-rpath,{loader.parent}"
    )
    done = run(app, bundle, frames(10), lives=1000)
    heap, files = np.loadtxt(done.stdout.splitlines()[20:], int, usecols=(1, 2)).T
    assert len(heap) == 980
    # The least that malloc hands out is 32 bytes, so one leak in each life would be 32,000.
    assert heap[-1] - heap[0] < 16_000
    assert len(set(files)) == 1


@pytest.mark.parametrize("preloads", [False, True])
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_bundle_is_refused_by_name(checked_app, bundle, damage, preloads):
    spoil, words = DAMAGES[damage]
    spoil(bundle)
    done = run(checked_app, bundle, frames(1), preloads=preloads)
    ours, apps = done.stderr.splitlines()
    assert ours.startswith(f"rs_bundle: {bundle}")
    assert words in ours
    assert apps == f"app: {'rknn_init' if preloads else 'rs_register_bundle'} returned -6"


def test_a_manifest_may_be_saved_in_any_style_and_the_board_needs_few_files(checked_app, bundle):
    fields = json.loads((bundle / "manifest.json").read_bytes())
    fields = {"later": [{"files": {}, "format": 9}, 1e-7, None, '\\"}]'], **fields}
    (bundle / "plugins/librkcst_raise.so").rename(bundle / "plugins/é😀图.so")
    text = json.dumps(fields, indent="\t").replace("librkcst_raise", json.dumps("é😀图")[1:-1])
    (bundle / "manifest.json").write_text(text.replace("/", "\\/"), "utf-8-sig", newline="\r\n")
    (bundle / "plugins/._librkcst_mirror.so").write_text("as macOS leaves on a memory stick")
    shutil.rmtree(bundle / "sample")
    assert run(checked_app, bundle, frames(3)).returncode == 0


def test_no_manifest_however_cut_or_garbled_harms_the_host(bundle, tmp_path):
    sources = list(resource("csrc/bundle").glob("*.c"))
    flags = [*ASAN, "-O1", bundle_tools.arch_flag("host"), "-I", resource("csrc")]
    host = build_host(APP.with_name("garble.c"), tmp_path, *flags, "-Wno-format-truncation", *sources)
    done = subprocess.run([host, bundle], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    opened, refused = map(int, done.stdout.split())
    assert min(opened, refused) > 500


def test_a_plugin_that_was_replaced_under_a_running_process_is_refused(bundle, tmp_path):
    """In a process of its own, since the loader stays in one for good."""
    script = """
import ctypes, shutil, sys
from tests.rknn.bundle.common import *
from rknn_sobel.rknn import standin
bundle = Path(sys.argv[1])
runtime, loader = ctypes.CDLL(str(standin.library())), ctypes.CDLL(str(bundle / "lib/librs_bundle.so"))
context, line = ctypes.c_size_t(), ctypes.create_string_buffer(999)
runtime.rknn_init(ctypes.byref(context), bytes(bundle / "model.rknn"), 0, 0, None)
print(*(loader.rs_register_bundle(context, folder) for folder in (bytes(bundle), bytes(bundle), None)))
(bundle / "plugins/librkcst_raise.so").unlink()
swap_in_a_wrong_plugin(bundle)
rewrite(bundle)
print(loader.rs_register_bundle(context, bytes(bundle)))
loader.rs_bundle_error(line, len(line))
print(line.value.decode())
"""
    said = subprocess.check_output([sys.executable, "-c", script, bundle], text=True, cwd=APP.parents[3])
    assert said.startswith(f"0 0 -5\n-6\n{bundle}/plugins/librkcst_raise.so: was replaced after")


def test_preloading_it_changes_nothing_for_other_programs(bundle):
    """The mock finds fopen with RTLD_NEXT, which goes by who asks."""
    preload = f"{board.machine.mock_library('host')}:{bundle_tools.loader()}"
    script = "import ctypes; print(ctypes.CDLL('libm.so.6').ilogb(ctypes.c_double(9)))"
    environment = os.environ | {"LD_PRELOAD": preload, "RKNN_SOBEL_BUNDLE": "/no/such/bundle"}
    for command in ([sys.executable, "-c", script], ["awk", "BEGIN { print 3 }"]):
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, "3\n", "")


@pytest.mark.parametrize("arch", ["host", "aarch64"])
def test_sha256_at_every_length_round_a_block_and_a_chunk(tmp_path, arch):
    """On aarch64 it uses the CPU's own instructions."""
    (tmp_path / "hash.c").write_text(
        '#include <stdio.h>\n#include "sha256.c"\n'
        "int main(int n, char **paths) { while (*++paths) puts(rs_digest_of_file(*paths).hex); }"
    )
    toolchain.cc(
        ["-O2", "-s", tmp_path / "hash.c", "-I", resource("csrc/bundle"), "-o", tmp_path / "hash"], arch
    )
    contents = [os.urandom(size) for size in (*range(130), 16383, 16384, 16385, 100_000)]
    for data in contents:
        (tmp_path / str(len(data))).write_bytes(data)
    machine = board.choose_machine(board.inspect_runtime(standin.library(arch)))
    command, _ = machine.launch([tmp_path / "hash", *(str(len(data)) for data in contents)], tmp_path, {})
    said = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert said.split() == [hashlib.sha256(data).hexdigest() for data in contents]


@pytest.mark.long
@pytest.mark.parametrize("backend", ["numpy", "opencl"])
def test_the_other_backends_plugins_serve_three_contexts_too(tmp_path, backend):
    bundle = make_bundle(tmp_path / "b", backend=backend)
    link = ["-Wl,--no-as-needed", bundle / "lib/librs_bundle.so", f"-Wl,-rpath,{bundle}/lib"]
    assert run(build_host(APP, tmp_path, "-DCALLS_LOADER", *link), bundle, frames(30)).returncode == 0
    assert subprocess.run([bundle / "selftest", "--runtime", standin.library()]).returncode == 0
