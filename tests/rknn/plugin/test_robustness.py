"""Misuse, long use and threads do the host no harm."""

import os
import re
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn.plugin import BACKENDS, build_plugin, compiled_plugin, numpy_plugin, variants
from tests.rknn.plugin.common import HOSTS, SOBEL, build_host, gcc, tint
from tests.rknn.specs import rank

SANITIZERS = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
SHAPE = (1, 5, 7, 3)


def probe(host, plugin, **environment):
    model = host.with_name("model")
    model.write_bytes(rs.one_node_model(tint, [SHAPE], offset=16))
    done = subprocess.run([host, model, plugin], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def sanitized_plugin(backend, folder):
    attrs = tint.coerce_attrs()
    if backend == "numpy":
        arguments = numpy_plugin.write(tint, attrs, folder)
    else:
        chosen = variants.choose(tint, backend, attrs, (), None)
        arguments = compiled_plugin.Plugin(tint, backend, attrs, chosen).write(folder)
    return gcc(folder / "plugin.so", "-shared", "-fPIC", *SANITIZERS, *arguments)


@pytest.mark.parametrize("backend", BACKENDS)
def test_misuse_is_answered_under_asan_and_ubsan(tmp_path, backend):
    host = build_host(HOSTS / "misuse.c", tmp_path, *SANITIZERS)
    # Python and PoCL keep memory until the process ends.
    options = f"detect_leaks={int(backend == 'cpu')}"
    log = probe(host, sanitized_plugin(backend, tmp_path), ASAN_OPTIONS=options).stderr
    calls = re.findall(r"== (.*?)\n(.*?)-> (-?\d+)\n", log, re.DOTALL)
    assert len(calls) == 36
    for name, said, status in calls:
        if name.startswith("good"):
            assert (name, said, status) == (name, "", "0")
        else:
            # The runtime crashes after a GPU init that fails, so that one returns 0.
            assert (name, status) == (name, "0" if (name, backend) == ("failed init", "opencl") else "-1")
            assert re.fullmatch(r"cstTint[^\n]{15,}\n", said), name


@pytest.mark.parametrize(
    ("backend", "mali"), [("cpu", None), ("numpy", None), ("opencl", False), ("opencl", True)]
)
def test_10000_computes_and_1000_lives_leave_nothing(tmp_path, spy, backend, mali):
    preload = "" if mali is None else spy(mali)
    done = probe(build_host(HOSTS / "soak.c", tmp_path), build_plugin(tint, backend), LD_PRELOAD=preload)
    print(done.stdout)
    first, *later = np.loadtxt(done.stdout.splitlines(), int)
    for heap_bytes, resident_kib, files, objects in later - first:
        # The least that malloc hands out is 32 bytes, so one leak in each life would be 32,000.
        assert heap_bytes < 16_000
        assert resident_kib < 300
        assert (files, objects) == (0, 0)


def run_in_threads(folder, jobs, environment):
    """``jobs`` are ops with their attributes and plugins. Gives the host's last line."""
    x = np.arange(126, dtype=np.uint8).reshape(1, 6, 7, 3)
    command = [build_host(HOSTS / "threads.c", folder)]
    for number, (op, attrs, plugin) in enumerate(jobs):
        (folder / str(number)).write_bytes(rs.one_node_model(op, [x.shape], attrs))
        command += [folder / str(number), plugin]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    *sums, last = done.stdout.splitlines()
    assert Counter(sums) == {f"{at} {op(x, **attrs).sum()}": 4 for at, (op, attrs, _) in enumerate(jobs)}
    return last


def test_numpy_plugins_start_at_once_in_threads_and_leave_the_host_as_it_was(tmp_path):
    jobs = [(SOBEL, {}, build_plugin(SOBEL, "numpy")), (rank, {"shift": 5}, build_plugin(rank, "numpy"))]
    # A second copy has the same module name inside.
    jobs.append((rank, {}, shutil.copy(build_plugin(rank, "numpy"), tmp_path / "copy.so")))
    assert run_in_threads(tmp_path, jobs, {}) == "signals kept, locale C"


def test_compiled_plugins_serve_several_nodes_and_threads_at_once(tmp_path):
    jobs = [(tint, {"gain": gain}, build_plugin(tint, b)) for b in ("cpu", "opencl") for gain in (3, -4)]
    run_in_threads(tmp_path, jobs, os.environ)
