"""Functions that could tell a stand-in from the real thing. Each gives NumPy's result, or is refused."""

import collections.abc
import contextlib
import copy
import functools
import json
import math
import numbers
import pickle

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.errors import InputError, UnsupportedError
from rknn_sobel.graph import trace
from rknn_sobel.graph.tracer import state
from tests.conformance.random_specs.traced import compile_graph

X = np.random.default_rng(0).integers(1, 99, (7, 7)).astype(np.float32)


class Library:
    """Its methods are not copied, so they have the real ``np`` and the real builtins."""

    def kinds(self, value):
        classes = (np.ndarray, np.generic, np.floating, np.float32, np.integer, float, int, bool)
        abstract = (numbers.Number, numbers.Integral, collections.abc.Sized, collections.abc.Iterable)
        answers = [isinstance(value, kind) for kind in (*classes, *abstract)]
        answers += [hasattr(value, name) for name in ("__len__", "shape", "__array__", "detach")]
        return sum(answer << at for at, answer in enumerate([*answers, np.isscalar(value)]))

    def is_exactly_an_array(self, value):
        return type(value) is np.ndarray

    def matched(self, value):
        match value:
            case np.ndarray():
                return 1
            case np.floating():
                return 2
            case float():
                return 3
        return 4


@functools.singledispatch
def dispatched(value):
    return 1


dispatched.register(np.ndarray, lambda value: 2)
dispatched.register(numbers.Real, lambda value: 3)


CALLS = 0


def count_call():
    global CALLS
    CALLS += 1


def as_op(body):
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    source = "def spec(x, *, gain: float = 1.5, k: int = 3):\n    y = x * 2\n    n = len(x)\n"
    source += f"{lines}    return y\n"
    scope = dict(globals(), contextlib=contextlib, copy=copy, json=json, math=math, pickle=pickle)
    scope["count_call"] = type(count_call)(count_call.__code__, scope)
    exec(compile(source, "spec.py", "exec"), scope)
    return rs.op("Trap", inputs={"x": "float32[S,S]"}, outputs={"y": "float32[...]"})(scope["spec"])


VALUES = (
    *(
        "x",
        "x.max()",
        "x[0, 0]",
        "x.argmax()",
        "np.array(x.max())",
        "x[0, 0, ...]",
        "gain",
        "k",
        "n",
        "n / 2",
    ),
    *(
        "n > 2",
        "np.float32(gain)",
        "np.where(x.max() > 0, 1, 2)",
        "x.max().astype(int)",
        "np.asarray(k).copy()",
    ),
)
RIGHT = [
    *(f"v = {v}; y += Library().kinds(v) * 16 + Library().matched(v) * 4 + dispatched(v)" for v in VALUES),
    "y += isinstance(x.sum(), np.float32) + 2 * np.isscalar(x.sum()) + 4 * (type(x.sum()) is np.ndarray)",
    "y += (gain.__class__ is float) + 2 * (type(x.max()) == np.float32) + 4 * isinstance(n, int)",
    "z = copy.copy(y[::-1]); z += 1; y = y + z",
    "z = copy.deepcopy({'a': y.T, 'k': k}); z['a'][0] = z['k']; y = y + z['a']",
    "a = np.array(x.max()); b = a; np.add(a, 1, out=a); a *= 2; y += b",
    "a = x.max(); b = a; a += 1; y += b",
    "a = x.max(); b = np.asarray(a); b += 1; y += a * b",
    "a = x.max(); b = a.reshape(1); b += 1; y += a * b",
    "a = np.zeros((), np.float32); b = a; a += x.max(); y += b",
    "a = y[1, 2, ...]; a += 5",
    "row = y[x[0].argmax()]; row[:] = 0",
    "row = y[x[0].argmax()]; y += 1; y = y + row",
    "y[x[0].argmax()][1:] += 3",
    "d = np.einsum('ij->ji', y); y += 1; y = y * d",
    "d = np.einsum('ii->i', y); y += 1; y = y * d",
    "c = np.zeros(200, np.float32); v = c[:n]; v += x[0]; y += c[2]",
    "c = np.zeros(200, np.float32); v = c[:n]; c[2] = 5; y += v",
    "c = np.zeros(6, np.float32); v = np.reshape(c, 6).copy(); v[0] = x.max(); y += c[0] + v[0]",
    "c = np.zeros(6, np.float32); v = np.flip(c); v[0] = x.max(); y += c[5]",
    "z = np.zeros(x.shape, np.float32); v = z.ravel(); v[::2] = 1; z += 2; y = y + z + v[1]",
    "z = y.T.copy(); z.reshape(-1)[3] = 0; y = z",
    "f = np.float32; y += (x.dtype.type is f) + 2 * (type(x.max()) is f) + np.float32(gain)",
    "y += ((n > 0) is True) + 2 * isinstance(range(n), collections.abc.Sequence)",
    "global CALLS; CALLS = 0; count_call(); y += CALLS",
    "try: len(gain); except TypeError: y += 1",
    "try: y += x.shape[2]; except IndexError: y += 1",
    "try: k = int(k) + [1, 2, 3, 4][k]; except: k = 0; y += k",
    "print(f'{n} rows', x, file=__import__('io').StringIO())",
    "y = (np.arange(2**31 - 3, 2**31 - 3 + n) % 1000 * y).astype(np.float32)",
    "y = (np.arange(0, n * 2**29, 2**29) * y).astype(np.float32)",
    *(f"y = np.roll(y, {shift}, 1)" for shift in ("-(2**31 - 2)", "2**31 - 1", "2**40 + 1", "k * 2**33")),
    "y /= float(1 << (k + 67))",
    "y *= (k * 2**62) % 7 + gain * 2**70",
    "y = y[: 2**40, -(2**35) :]",
    "y *= n**-0.5 * math.sqrt(n) * math.log(n) * 2 ** (1 / n) * math.exp(-gain) * math.cos(float(n) * k)",
    "y *= n * gain // 0.7 + -n % gain + gain**k + math.log(n, 2) + 2 ** math.ceil(math.log2(n)) + n**-1",
]
REFUSED = [
    *(f"y = y / x[x > 9].{name}" for name in ("size", "nbytes", "shape[0]", "T.size", "copy().size")),
    *(f"y = y / {name}(x[x > 9])" for name in ("len", "np.size")),
    "y += Library().is_exactly_an_array(x)",
    "y.flat = 0",
    "y = y * np.matrix(np.eye(7, dtype=np.float32)[:1])",
    "y = (y * np.ma.masked_array(np.ones(1, np.float32), [True])).sum(1)",
    "y += pickle.loads(pickle.dumps(y))",
    "y += len(str(n))",
    "y += f'{x.shape}' == '(7, 7)'",
    "try: peak = float(x.max()); except: peak = 1; y /= peak",
    "try: peak = float(x.max()); except BaseException: raise ValueError; y /= peak",
    "try: y /= float(x.max()); finally: return y",
    "with contextlib.suppress(BaseException): y /= float(x.max())",
    "try: y += len(json.dumps(gain)); except TypeError: pass",
    "try: y += memoryview(x).nbytes; except Exception: pass",
    "try: y += {98.0: 1}[x.max()]; except (KeyError, TypeError): pass",
    "try: y += x[0][x.astype(int)]; except IndexError: pass",
    "try:;  with np.errstate(all='raise'): y /= x - x; except FloatingPointError: pass",
    "y = np.roll(y, 2**70, 1)",
    "y = np.pad(y, ((0, 0), (2**32, 0)), mode='wrap')[:, :5]",
    "y *= n * 2**70",
]


@pytest.mark.parametrize("body", RIGHT)
def test_it_computes_what_numpy_does(body):
    op = as_op(body)
    np.testing.assert_array_equal(compile_graph(op)(X), op.function(X.copy()), strict=True)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("body", REFUSED)
def test_it_is_refused(body):
    with pytest.raises(UnsupportedError, match=r"\.py:\d+: "):
        compile_graph(as_op(body))(X)


@pytest.mark.parametrize(
    "view",
    [
        *("y.T", "y.reshape(-1)", "y.ravel()", "y.flat", "y.real", "np.real(y)", "y.conj()", "y.view()"),
        *("y.diagonal()", "np.diag(y)", "np.einsum('ii->i', y)", "np.einsum('ij', y)", "np.float32(y)"),
        *("np.broadcast_arrays(y, x)[0]", "np.array(y, copy=False)", "np.ascontiguousarray(y)", "+y"),
        *("np.meshgrid(y[0], y[1])[0]", "np.atleast_3d(y)", "np.rot90(y)", "np.array_split(y, 1)[0]"),
        *("np.ix_(y[0])[0]", "np.take(y, 0, 0)", "y[[0, 1]]", "np.nan_to_num(y, copy=False)", "y.round()"),
    ],
)
@pytest.mark.parametrize("write", ["y += 1", "v[0] = 0"])
def test_a_write_is_seen_through_each_view_and_no_copy(view, write):
    op = as_op(f"v = {view}; {write}; y = y + v[0].max()")
    try:
        expected = op.function(X.copy())
    except ValueError:  # the view is read-only
        expected = None
    try:
        result = compile_graph(op)(X)
    except InputError:
        assert view not in ("y.T", "np.rot90(y)", "+y")
    else:
        np.testing.assert_array_equal(result, expected)


def test_an_index_that_overflows_only_at_large_sizes_is_checked():
    graph = trace(as_op("y = np.arange(0, n * 200, 200).astype(np.float32)"), shapes=[(7, 7)])
    assert graph.serves([(1000, 1000)]) and not graph.serves([(2**24, 2**24)])


def test_a_deep_graph_needs_no_recursion():
    op = as_op("for _ in [0] * 1100: y = y + 1; y[y > 0] = y[y > 0] * 2")
    np.testing.assert_array_equal(compile_graph(op)(X), op.function(X))


def test_tracing_ends_and_names_the_costly_line(monkeypatch):
    monkeypatch.setattr(state, "MOST_NODES", 1000)
    with pytest.raises(UnsupportedError, match=r"spec.py:6: .*1,000 operations.*unrolled because"):
        trace(as_op("w = [0.5] * 999; for i in range(999):;  y = y * w[i] + x"), shapes=[(7, 7)])
