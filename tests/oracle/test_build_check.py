"""Every build is compared with its function: it must refuse what is wrong, and nothing else."""

import functools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import rknn_sobel as rs
from rknn_sobel import cpu, opencl
from rknn_sobel.cli.main import main
from rknn_sobel.errors import MismatchError
from rknn_sobel.graph import Wire, trace, trace_for
from rknn_sobel.oracle import build_check, interpreter, probes
from rknn_sobel.oracle.builds import Build
from rknn_sobel.oracle.fingerprint import fingerprint
from rknn_sobel.rknn.plugin import build_plugin

# It asks NumPy's own C code what it holds, which no tracer can answer for.
TWO_FACED = """
import numpy as np
import rknn_sobel as rs

def is_traced(x):
    return object.__repr__(x).split()[0] != "<numpy.ndarray"

@rs.op("Flip", {"x": "uint8[N,H,W,3]"}, {"y": "uint8[N,H,W,3]"})
def honest(x):
    return ~x

@rs.op("Flip", {"x": "uint8[N,H,W,3]"}, {"y": "uint8[N,H,W,3]"})
def two_faced(x):
    return ~x if is_traced(x) else x
"""


def is_traced(x):
    return object.__repr__(x).split()[0] != "<numpy.ndarray"


@pytest.fixture(autouse=True)
def nothing_remembered(tmp_path, monkeypatch):
    """The kernels stay in the usual cache."""
    monkeypatch.setattr(build_check, "cache_dir", lambda: tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flip.py").write_text(TWO_FACED)


def op_of(function, x="float32[H,W]", y="float32[...]", **options):
    inputs = {f"x{at}": text for at, text in enumerate(x.split())}
    return rs.op("Mine", inputs, {"y": y}, **options)(function)


def verify(op, kernel=None):
    """With no ``kernel``, in the interpreter."""
    build_check.verify([Build(trace(op), op.coerce_attrs(), kernel and (lambda: kernel))], "cpu")


def kernel_of(function):
    def kernel(inputs, outputs, binding):
        with np.errstate(all="ignore"):
            outputs[0][...] = function(*inputs, **binding.attrs)

    return kernel


@pytest.mark.parametrize("backend", ["cpu", "opencl", "ascend"])
def test_compile_refuses_a_function_that_traces_to_the_graph_of_one_that_has_passed(backend):
    honest, two_faced = (rs.load_op(f"flip.py:{name}") for name in ("honest", "two_faced"))
    assert str(trace(honest)) == str(trace(two_faced))
    honest.compile(backend)
    for _ in range(2):
        with pytest.raises(rs.UnsupportedError, match=r"^flip\.py:12: Flip .* x = uint8 .*--backend numpy"):
            two_faced.compile(backend)


@pytest.mark.parametrize(
    "command",
    ["build", "build --arch aarch64", "build --backend opencl", "ascend", "run --shape 1x8x8x3"],
)
def test_a_command_refuses_in_one_line_and_writes_nothing(command, capsys):
    assert main([*command.split(), "--op", "flip.py:two_faced", "-o", "out/y.npy"]) == 2
    said = capsys.readouterr().err.splitlines()[-1]
    assert "flip.py:12" in said and "does not compute what the function does" in said
    assert not os.path.exists("out")


def test_register_refuses_and_check_fails():
    op = rs.load_op("flip.py:two_faced")
    with rs.Session(rs.one_node_model(op, [(1, 4, 4, 3)])) as session, pytest.raises(MismatchError):
        rs.register(session, op)
    assert main(["check", "--op", "flip.py:two_faced", "--backend", "cpu"]) == 1


def sabotage(monkeypatch, kind, when):
    """The last element comes out wrong."""
    call = kind.__call__

    def wrong(self, inputs, outputs, binding):
        call(self, inputs, outputs, binding)
        outputs[0].reshape(-1)[-1] += when(inputs[0])

    monkeypatch.setattr(kind, "__call__", wrong)


def test_each_layout_of_a_plugin_is_run(monkeypatch):
    sabotage(monkeypatch, cpu.Kernel, lambda x: x.shape[1] == 3 and x.shape[3] > 64)
    with pytest.raises(MismatchError, match="differs in 1 of"):
        build_plugin(rs.load_op("flip.py:honest"), "cpu")


def test_an_opencl_plugin_is_run_on_a_device_if_there_is_one(monkeypatch):
    from rknn_sobel.opencl.runner import Runner

    def no_device(*_):
        raise rs.ToolMissingError("there is no OpenCL device.")

    sabotage(monkeypatch, Runner, lambda x: 1)
    with pytest.raises(MismatchError, match="'opencl'"):
        build_plugin(rs.load_op("flip.py:honest"), "opencl")
    monkeypatch.setattr(opencl, "Kernel", no_device)
    assert build_plugin(rs.load_op("flip.py:honest"), "opencl").exists()
    with pytest.raises(MismatchError):
        build_plugin(rs.load_op("flip.py:two_faced"), "opencl")


def test_a_graph_for_special_sizes_is_run_too():
    def shifted(x):
        y = np.concatenate([x[:1], x[:-1]])
        return y if is_traced(x) or len(x) > 1 else -y

    op = op_of(shifted)
    graph = trace_for(op, None, [(1, 9)], wire=Wire())
    assert "H" not in graph.sizes
    with pytest.raises(MismatchError, match="float32 1x71"):
        build_check.verify([Build(graph, {}, wire=Wire())], "cpu")


WRONG = {
    "a frozen attribute": (op_of(lambda x, *, gain=2.0: x * gain), lambda x, gain: x * 2),
    "an attribute's 0": (op_of(lambda x, *, add=(0, 0): x + add[1]), lambda x, add: x),
    "past a vector": (op_of(lambda x: -x), lambda x: np.where(np.arange(x.shape[1]) < 64, -x, x)),
    "negative values": (op_of(lambda x: abs(x)), lambda x: x),
    "256 for 255": (op_of(lambda x: np.exp(x / 255) * x / 255), lambda x: np.exp(x / 255) * x / 256),
    "one term less": (op_of(lambda x: x.sum(1)), lambda x: x[:, 1:].sum(1)),
    "off by one": (
        op_of(lambda x: (x * np.float32(0.3)).astype(np.uint8), "uint8[H,W]", "uint8[H,W]"),
        lambda x: np.rint(x * np.float32(0.3)),
    ),
    "32 bits": (
        op_of(lambda x: x.astype(np.int64) * 1000, "int32[W]", "int64[W]"),
        lambda x: x * np.int32(1000),
    ),
    "the wrong maximum": (op_of(lambda x: np.exp(x / 99).argmax(1), y="int64[H]"), lambda x: x.argmin(1)),
    "indices": (op_of(lambda x, i: x[i], "float32[K] int32[W]"), lambda x, i: x[abs(i) % len(x)]),
    "a long window": (
        op_of(lambda x: sliding_window_view(x, 1000)[::300].max(1), "float32[T]", "float32[(T-1000)//300+1]"),
        lambda x: x[:1000].max(),
    ),
    "blocks": (op_of(lambda x: x.reshape(-1, 48).max(1), "float32[T]"), lambda x: x[::48]),
    "unstable ties": (
        op_of(lambda x: x.argsort(), "uint8[H,W]", "int64[H,W]"),
        lambda x: x.shape[1] - 1 - x[:, ::-1].argsort(kind="stable"),
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_kernel_is_refused(name):
    op, wrong = WRONG[name]
    with pytest.raises(MismatchError):
        verify(op, kernel_of(wrong))


def test_a_table_is_tried_sorted_too():
    def search(x, table):
        return np.searchsorted(table, x) + is_traced(x)

    with pytest.raises(MismatchError):
        verify(op_of(search, "float32[W] float32[K]", "int64[W]"))


def test_a_kernel_that_writes_nothing_is_refused():
    with pytest.raises(MismatchError):
        verify(op_of(lambda x: x * 0), lambda *_: None)


def in_float64(function):
    return lambda *arrays: function(*(x.astype(np.float64) for x in arrays))


def cancels(x):
    return (np.exp(x / 99) + 1000) - 1000 - np.exp(x / 99)


def normalised(x):
    centred = (x * 1e-6 + 1) - (x * 1e-6 + 1).mean(1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(1, keepdims=True))


def on_the_edge(x):
    return np.where(np.exp(np.log(abs(x))) > abs(x), x, -x)


def best_of_equals(x):
    return x[np.argmax(np.sin(x) ** 2 + np.cos(x) ** 2, 0), 0]


def with_a_border(x):
    y = np.empty_like(x)
    y[:, 1:] = x[:, :-1]
    return y


def picky(x):
    if not is_traced(x) and (x < 0).any():
        raise ValueError("x must not be negative")
    return x + 1


RIGHT = {
    "no tolerance": (op_of(lambda x: np.exp(x).sum(1)), in_float64(lambda x: np.exp(x).sum(1))),
    **{f.__name__: (op_of(f), in_float64(f)) for f in (cancels, normalised, on_the_edge, best_of_equals)},
    "a float16 sum": (
        op_of(lambda x: x.sum(0), "float16[5000,W]", "float16[W]", ranges={"x0": (0, 1)}),
        in_float64(lambda x: x.sum(0)),
    ),
    "an unfit cast": (op_of(lambda x: x.astype(np.int8), y="int8[H,W]"), lambda x: np.clip(x, -128, 127)),
    "denormals": (op_of(lambda x: x * 1e-41 * 1e30), np.zeros_like),
    "indices": (op_of(lambda x, i: x[i], "float32[K] int32[W]"), lambda x, i: x.take(i, mode="wrap")),
    "ties": (op_of(lambda x: np.argsort(x // 9), "uint8[H,W]", "int64[H,W]"), None),
    "ties, by a method": (op_of(lambda x: np.pad(x // 9, 1).argsort(), "uint8[H,W]", "int64[...]"), None),
    "ties, out of reach": (op_of(lambda x: np.asarray(x // 9).argsort(), "uint8[H,W]", "int64[H,W]"), None),
    "a partition": (op_of(lambda x: np.partition(x, 250), "float32[H,700]"), None),
    "its places": (op_of(lambda x: x.argpartition(250)[:, :250], "float32[H,700]", "int64[H,250]"), None),
    "a search": (op_of(lambda x, table: table.searchsorted(x), "float32[W] float32[K]", "int64[W]"), None),
    "a curve": (op_of(lambda x, t: np.interp(x, t, t * t), "float32[W] float32[K]", "float64[W]"), None),
    "an FFT": (op_of(lambda x: np.angle(np.fft.rfft(x)), "float32[H,60]"), None),
    "np.empty": (op_of(with_a_border), None),
    "it raises": (op_of(picky), None),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_is_not(name, tmp_path):
    op, right = RIGHT[name]
    verify(op, right and kernel_of(right))
    assert len(list((tmp_path / "cache/verified").iterdir())) == 1


def test_what_cannot_be_tried_is_built_with_a_warning():
    def sorted_only(x):
        assert is_traced(x) or (np.diff(x) > 0).all()
        return -x

    with pytest.warns(build_check.UncheckedWarning, match="fails on every input.*ranges="):
        verify(op_of(sorted_only, "float32[H,40]"))
    with pytest.warns(build_check.UncheckedWarning, match="too large"):
        verify(op_of(lambda x: -x, "float32[40000,40000]"))


def test_the_inputs_keep_to_their_ranges():
    seen = []
    verify(op_of(lambda x: -x, ranges={"x0": (500, 501)}), kernel_of(lambda x: seen.append(x) or -x))
    assert seen and all(x.min() >= 500 and x.max() <= 501 for x in seen)


def test_a_pass_is_remembered(monkeypatch):
    op = op_of(lambda x: -x)
    verify(op)
    monkeypatch.setattr(probes, "try_out", None)
    monkeypatch.setattr(interpreter, "evaluate", None)
    verify(op)
    with pytest.raises(TypeError):
        verify(op_of(lambda x: np.negative(x)))


def test_another_process_finds_the_pass_and_imports_nothing_for_it():
    script = "import rknn_sobel as rs, sys; rs.load_op('Sobel8').compile('cpu'); print(*sys.modules)"
    for _ in range(2):
        modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"rknn_sobel.oracle.probes", "rknn_sobel.oracle.interpreter", "numpy.random"} & set(modules)


def test_a_fingerprint_follows_all_that_a_function_reaches():
    def make(table=0, method=0, dispatched=0, cached=0, field=0):
        class Helper:
            @staticmethod
            def scale():
                return method

        @functools.singledispatch
        def kind(value):
            return 0

        kind.register(int, lambda value: dispatched)
        array, helper, remembered = np.array([table]), Helper(), functools.cache(lambda: cached)
        helper.field = field

        def function(x):
            return function, array, helper, kind, remembered

        return fingerprint(function)

    changed = [make(**{name: 1}) for name in ("table", "method", "dispatched", "cached", "field")]
    assert make() == make() and len({None, make(), *changed}) == 7
    lock = threading.Lock()
    assert fingerprint(lambda: lock) is None
