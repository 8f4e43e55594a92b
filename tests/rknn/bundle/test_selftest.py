"""selftest on the stand-in. tests/contract/test_bundle.py has it in Rockchip's runtime."""

import dataclasses
import json
import subprocess

import numpy as np
import pytest

from rknn_sobel.rknn import manifest, standin
from rknn_sobel.support.files import resource
from tests.rknn.bundle.common import DAMAGES, SHAPE, make_bundle, rewrite
from tests.rknn.plugin.common import gcc


def selftest(bundle, *arguments, runtime=None, **options):
    command = [bundle / "selftest", f"--runtime={runtime or standin.library()}", *arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, cwd="/", env={}, errors="replace", timeout=60, **options)


def report(bundle, **options):
    done = selftest(bundle, "--json", **options)
    found = json.loads(done.stdout)
    assert done.returncode == {"pass": 0, "fail": 1, "inconclusive": 3}[found["verdict"]]
    return found


def expect(bundle, values, compare="values", min_cosine=0.999, max_difference=0.01):
    np.asarray(values, np.float32).tofile(bundle / "sample/output0.bin")
    expected = manifest.Expected("sample/output0.bin", compare, min_cosine, max_difference)
    rewrite(bundle, sample=manifest.Sample(("sample/input0.bin",), (expected,)))


def library(path, source, *flags):
    path.with_suffix(".c").write_text(
        f'#include <stdio.h>\n#include <stdlib.h>\n#include "rknn_abi.h"\n{source}'
    )
    return gcc(path, "-shared", "-fPIC", "-I", resource("csrc/include"), path.with_suffix(".c"), *flags)


def test_the_text_has_versions_times_and_a_verdict(bundle):
    done = selftest(bundle, "--runs", "2")
    assert (done.returncode, done.stderr) == (0, "")
    heads = [line.split(":")[0].split(",")[0] for line in done.stdout.splitlines() if line]
    assert heads[:7] == [
        f"Bundle   {bundle}",
        "Runtime  stand-in",
        "Driver   none",
        "Float32 path (this bundle has no other)",
        '  output  édges "1"',
        "  plugin  cstRaise",
        "  plugin  cstMirror",
    ]
    assert done.stdout.endswith(
        "the mean of 2\n\nVerdict: pass: 1 of 1 output(s) were compared, and match.\n"
    )


@pytest.mark.parametrize(
    ("change", "limits", "verdict"),
    [
        (lambda y: y + 0.25, {"max_difference": 0.25}, "pass"),
        (lambda y: y + 0.5, {"max_difference": 0.25}, "fail"),
        (lambda y: y[::-1], {"max_difference": 1e9}, "fail"),
        (lambda y: y[::-1], {"compare": "sorted"}, "pass"),
        (lambda y: y[::-1] + 1, {"compare": "sorted"}, "fail"),
        (lambda y: y * 0, {"max_difference": 1e9}, "fail"),
        (lambda y: np.append(y[:-1], np.nan), {"max_difference": 1e9, "min_cosine": 0}, "fail"),
        (lambda y: np.append(y, 1), {}, "fail"),
        (lambda y: y, {"compare": "none"}, "inconclusive"),
    ],
)
def test_outputs_are_compared_as_the_manifest_says(bundle, change, limits, verdict):
    expect(bundle, change(np.fromfile(bundle / "sample/output0.bin", np.float32)), **limits)
    assert report(bundle)["verdict"] == verdict


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_bundle_fails_by_name(bundle, damage):
    spoil, words = DAMAGES[damage]
    spoil(bundle)
    found = report(bundle)
    assert found["verdict"] == "fail"
    assert words in found["reason"]


def test_an_altered_sample_fails_and_a_bundle_with_none_proves_nothing(bundle):
    (bundle / "sample/input0.bin").write_bytes(bytes(240))
    assert "sample/input0.bin: is not the file" in report(bundle)["reason"]
    rewrite(bundle, sample=None)
    assert report(bundle)["verdict"] == "inconclusive"


def test_the_sample_is_for_the_first_of_several_sizes(tmp_path):
    assert report(make_bundle(tmp_path / "b", shapes=(SHAPE, (2, 7, 3), (9, 2, 3))))["verdict"] == "pass"


_MIRROR = """
typedef rknn_custom_op_tensor tensor;
static int mirror(rknn_custom_op_context *node, tensor *in, uint32_t n, tensor *out, uint32_t m) {
    const void *x = (char *)in->mem.virt_addr + in->mem.offset;
    float *y = (float *)((char *)out->mem.virt_addr + out->mem.offset);
    for (int i = 0; i < 60; i++) {
        const int at = i - 6 * (i / 3 % 5) + 12;
        y[i] = 2 * (in->attr.type == RKNN_TENSOR_FLOAT16 ? ((_Float16 *)x)[at] : ((float *)x)[at]);
    }
    return 0;
}
static int native(rknn_custom_op_context *node, tensor *in, uint32_t n, tensor *out, uint32_t m) {
    printf("native \\"\\xff\\t");
    return NATIVE;
}
rknn_custom_op *get_rknn_custom_op(void) {
    static rknn_custom_op op = {.target = 1, .op_type = "cstMirror", .compute = mirror};
    if (*getenv("RKNN_SOBEL_NATIVE") != '0') op.compute_native = native;
    return &op;
}
"""


@pytest.mark.parametrize(
    ("native", "reason"),
    [
        ("mirror(node, in, n, out, m)", "1 of 1 output(s) were compared, and match."),
        ("0", """output 'édges "1"' differs from the stored result on the native path."""),
        ("(abort(), 0)", "the runtime or a plugin crashed in rknn_run (Aborted)."),
    ],
)
def test_a_bundle_with_a_native_plugin_runs_both_ways(bundle, native, reason):
    library(bundle / "plugins/librkcst_mirror.so", _MIRROR, f"-DNATIVE={native}")
    first, second = manifest.read(bundle).plugins
    rewrite(bundle, plugins=(first, dataclasses.replace(second, native=True)))
    found = report(bundle)
    assert found["reason"] == reason
    assert [path["path"] for path in found["paths"]] == ["native", "float32"]
    assert found["paths"][0]["log"].startswith('native "\ufffd\t')
    assert (found["paths"][1]["log"], found["paths"][1]["outputs"][0]["outcome"]) == ("", "matches")


@pytest.mark.parametrize(
    ("log", "has_custom_ops", "reason"),
    [
        ("", False, "the runtime is too old for this model: it has no rknn_"),
        (
            "but current librknnrt.so is support model version <= 4",
            True,
            "the runtime is too old for this model",
        ),
        ("", True, "Runtime 1.4.0 may be too old for this model, which was checked in 2.3.2"),
    ],
)
def test_an_old_runtime_is_called_that(bundle, tmp_path, log, has_custom_ops, reason):
    source = f"""
        const char *version = "librknnrt version: 1.4.0 (a10f100eb)";
        int rknn_init(rknn_context *c, void *m, uint32_t s, uint32_t f, void *e) {{
            return puts("{log}"), -6;
        }}
    """
    rest = ["-Wl,--no-as-needed", standin.library(), f"-Wl,-rpath,{standin.library().parent}"]
    rewrite(bundle, versions={"librknnrt": "2.3.2"})
    found = report(bundle, runtime=library(tmp_path / "old.so", source, *rest * has_custom_ops))
    assert (found["verdict"], found["runtime"]) == ("fail", "1.4.0 (a10f100eb)")
    assert reason in found["reason"]


def test_bad_arguments_a_missing_runtime_and_a_full_disk_get_one_line(bundle):
    for arguments in (["--runs", "0"], ["--runs=2x"], ["--jsno"], ["--runtime"], ["a", "b"]):
        done = selftest(bundle, *arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "Name librknnrt.so with --runtime" in report(bundle, runtime="/no/librknnrt.so")["reason"]
    assert "/no/bundle: is not a bundle" in selftest(bundle, "/no/bundle").stdout
    with open("/dev/full", "w") as full:
        done = selftest(bundle, stdout=full)
    assert (done.returncode, done.stderr) == (
        1,
        "selftest: the report cannot be written (No space left on device).\n",
    )
