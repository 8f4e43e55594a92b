"""``build --standalone`` and ``rs.load_kernel``."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.cli.main import main
from rknn_sobel.rknn import board, standalone, standin
from rknn_sobel.rknn.plugin import build_plugin, compiled_plugin, variants
from rknn_sobel.rknn.standalone import build_standalone
from rknn_sobel.support import toolchain
from tests.rknn.bundle.common import mirror
from tests.rknn.plugin.common import gcc
from tests.rknn.specs import pixels

CALL = Path(__file__).with_name("call.c")
SOBEL = rs.load_op("Sobel8")
LETTERBOX = rs.load_op(Path(__file__).parents[3] / "examples/detect/letterbox.py")
X = pixels(45, 77, 3)


@rs.op(
    "Table",
    inputs={"class": "int16[H,W]", "options": "float16[W]"},
    outputs={"error": "float64[H,W]", "EOF": "bool[H]", "new": "int64[]"},
)
def awkward(
    x, bias=None, *, threads: int = 2, int8_t: tuple = (0.5, 1e30), mode: str = "*/ x", double: float = 1
):
    """Every name is one that C, C++ or the library's own files use."""
    y = x.astype(np.float64) * int8_t[0] + int8_t[1] * double
    y = y if bias is None else y + bias.astype(np.float64)
    return -y if mode == "negate" else y, x.max(axis=1) > 250, x.astype(np.int64).sum() + threads


def call(program, folder, machine=None):
    X.tofile(folder / "x.bin")
    words = [program, "45", "77", "x.bin", "edges.bin", "square.bin"]
    settings = {"LD_LIBRARY_PATH": str(folder)}
    command, environment = machine.launch(words, folder, settings) if machine else (words, settings)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert (folder / "edges.bin").read_bytes() == SOBEL(X[None]).tobytes()
    assert (folder / "square.bin").read_bytes() == LETTERBOX(X).tobytes()
    return done.stdout


@pytest.mark.parametrize("arch", ["aarch64", "armhf"])
def test_sobel8_and_the_letterbox_give_the_specs_bytes_from_c_under_qemu(tmp_path, arch):
    for op in ("Sobel8", str(LETTERBOX.source_file)):
        assert main(["build", "--standalone", "--op", op, "--arch", arch, "-o", str(tmp_path)]) == 0
    link = ["-I", tmp_path, "-L", tmp_path, "-lsobel8", "-lletterbox"]
    toolchain.cc(["-O1", "-s", CALL, *link, "-o", tmp_path / "call"], arch)
    call(tmp_path / "call", tmp_path, board.choose_machine(board.inspect_runtime(standin.library(arch))))


def test_misuse_gets_a_code_and_a_line_under_asan_and_ubsan(tmp_path):
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    for op in (SOBEL, LETTERBOX):
        (folder := tmp_path / op.name).mkdir()
        attrs = op.coerce_attrs()
        kernels = compiled_plugin.Plugin(op, "cpu", attrs, variants.on_own_dtypes(op, attrs, None))
        sources = standalone.write(op, attrs, kernels, folder)
        checks.append(f"-I{folder}/public")
        gcc(tmp_path / f"lib{op.name.lower()}.so", "-shared", "-fPIC", *checks, *sources)
    said = call(gcc(tmp_path / "call", *checks, CALL, "-L", tmp_path, "-lsobel8", "-lletterbox"), tmp_path)
    assert "the input is 45x77x4, but must be x: uint8[N,H,W,3].\n" in said
    assert "the input is 2x77x3, which gives an empty or too large an output.\n" in said
    assert "y is 2x75, but this input gives 1x1x43x75.\n" in said
    assert "y overlaps x. Give each output a buffer of its own.\n" in said


def test_from_python_with_only_cffi_and_numpy(tmp_path):
    np.save(tmp_path / "x.npy", X)
    script = """
import sys
sys.modules.update(dict.fromkeys(["ziglang", "jinja2", "filelock", "typing_extensions", "onnx"]))
import numpy as np, rknn_sobel as rs
x = np.load(sys.argv[1] + "/x.npy")
np.savez(sys.argv[1] + "/y", *(rs.load_kernel(path)(x) for path in sys.argv[2:]))
"""
    runtime, arch = os.environ.get("RKNN_SOBEL_RUNTIME"), "host"
    if runtime and (machine := board.choose_machine(board.inspect_runtime(runtime))).python:
        arch = machine.arch
    arguments = ["-c", script, tmp_path, *(build_standalone(op, arch).library for op in (SOBEL, LETTERBOX))]
    done = (
        subprocess.run([sys.executable, *arguments])
        if arch == "host"
        else board.run_python(arguments, runtime)
    )
    assert done.returncode == 0, done.stderr
    for found, wanted in zip(
        np.load(tmp_path / "y.npz").values(), (SOBEL(X[None]), LETTERBOX(X)), strict=True
    ):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_any_view_goes_in_and_out_and_threads_share_a_kernel():
    kernel, x = rs.load_kernel(build_standalone(mirror).library, threads=2), X.astype(np.float32)
    unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    views = [x, x[::-1, 3::2], x.transpose(1, 0, 2), np.broadcast_to(x[:1], x.shape), unaligned]
    with ThreadPoolExecutor(4) as pool:
        for view, found in zip(views * 9, pool.map(kernel, views * 9), strict=True):
            np.testing.assert_array_equal(found, mirror(view), strict=True)
    wanted = mirror(x)
    for out in (np.empty_like(x), np.empty_like(x, order="F"), x):
        assert kernel(x, out=out) is out
        np.testing.assert_array_equal(out, wanted)


def test_attributes_optional_inputs_several_outputs_and_awkward_names(tmp_path):
    built = build_standalone(awkward, attrs={"threads": 5})
    kernel, x, bias = rs.load_kernel(built.library), X[..., 0].astype(np.int16), X[0, :, 1].astype(np.float16)
    for arrays, attrs in [((x,), {}), ((x, bias), {"int8_t": (-3, 0.1), "double": 7, "threads": -(2**40)})]:
        for found, wanted in zip(
            kernel(*arrays, **attrs), awkward(*arrays, **{"threads": 5, **attrs}), strict=True
        ):
            np.testing.assert_array_equal(found, wanted, strict=True)
    for attrs, words in [
        ({"mode": "negate"}, "was built for mode='.*--attr mode=negate"),
        ({"int8_t": (1, 2, 3)}, "--attr int8_t=1.0,2.0,3.0"),
        ({"gain": 1}, "has no attribute 'gain'"),
    ]:
        with pytest.raises(rs.InputError, match=words):
            kernel(x, **attrs)

    shutil.copy(built.library, tmp_path)
    (tmp_path / "use.cc").write_text(
        f"""#include <stdio.h>
        #include "{built.header}"
        int main() {{
            int16_t x[2] = {{4, 300}}; double y[2]; bool any; int64_t sum;
            rs_array in = {{x, RS_INT16, 2, {{1, 2}}}}, a = {{y}}, b = {{&any}}, c = {{&sum}};
            table_options options = table_defaults();
            options.my_int8_t[1] = 3;
            if (table_shapes(&in, 0, &a, &b, &c, 0, 0)) return 1;
            if (table_run(&in, 0, &a, &b, &c, &options, 0)) return 1;
            printf("%g %g %d %d", y[0], y[1], any, (int)sum);
        }}"""
    )
    program = gcc(
        tmp_path / "use", "-Wall", "-Werror", "-pedantic", tmp_path / "use.cc", "-L", tmp_path, "-ltable"
    )
    assert subprocess.check_output([program], env={"LD_LIBRARY_PATH": tmp_path}) == b"5 153 1 309"


def test_bad_calls_and_files_are_named(tmp_path):
    kernel = rs.load_kernel(build_standalone(SOBEL).library)
    for arrays, options, words in [
        ([X.astype(np.int16)], {}, r"input x is int16, but must be uint8\[N,H,W,3\]"),
        ([X, X], {}, r"takes 1 input\(s\)"),
        ([X[..., :2]], {}, "the input is 45x77x2, but must be"),
        ([X[:0]], {}, "x is empty"),
        ([X.reshape(*[1] * 9, -1, 3)], {}, "x has rank 11"),
        ([X], {"out": X}, "out= for y must be a writable uint8 array of shape 1x1x43x75"),
    ]:
        with pytest.raises(rs.InputError, match=words):
            kernel(*arrays, **options)
    for path, words in [
        (build_plugin(mirror, "cpu"), "is not a standalone kernel"),
        (build_standalone(SOBEL, "aarch64").library, "is built for aarch64"),
        (build_standalone(SOBEL).header, "is not a shared library"),
        (tmp_path / "libnone.so", "cannot be read"),
    ]:
        with pytest.raises(rs.InputError, match=words):
            rs.load_kernel(path)


def test_the_command_builds_a_broadcast_on_request_and_a_new_build_is_loaded_anew(tmp_path, capsys):
    spec, x = tmp_path / "spec.py", np.arange(10, dtype=np.int32).reshape(2, 5)
    build = ["build", "--standalone", "--op", str(spec), "-o", str(tmp_path)]
    for sign, flags in [("+", []), ("-", ["--input-shape", "w=1x5", "--input-shape", "x=2x5"])]:
        spec.write_text(
            "import rknn_sobel as rs\n"
            "@rs.op('Weigh', {'x': 'int32[H,W]', 'w': 'int32[M,W]'}, {'y': 'int32[H,W]'})\n"
            f"def weigh(x, w): return x {sign} w\n"
        )
        assert main([*build, *flags]) == 0
        kernel = rs.load_kernel(tmp_path / "libweigh.so")
        np.testing.assert_array_equal(kernel(x, x * x), rs.load_op(spec)(x, x * x))
        if not flags:
            with pytest.raises(rs.InputError, match=r"2x5, 1x5, but this library needs .* --input-shape"):
                kernel(x, x[:1])
    np.testing.assert_array_equal(kernel(x, x[:1]), x - x[:1])

    (tmp_path / "weigh.h").write_text("// mine")
    for flags, words in [
        ([], "weigh.h: was not made by rknn-sobel, and is kept"),
        (["--input-shape", "x=2x5", "--input-shape", "z=5"], "names x, z, but Weigh takes x, w"),
        (["--backend", "opencl"], "Leave --backend opencl out"),
        (["-o", "x.so"], "Give -o a folder"),
    ]:
        assert main([*build, *flags]) == 2
        assert words in capsys.readouterr().err
    assert (tmp_path / "weigh.h").read_text() == "// mine"
