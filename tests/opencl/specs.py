"""Ops whose work-items depend on each other. Each packs several cases of one kind."""

import numpy as np

import rknn_sobel as rs


def normal(shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def ties(shape):
    values = np.float32([np.nan, -np.inf, np.inf, -0.0, 0, *range(-9, 9)])
    return np.random.default_rng(sum(shape)).choice(values, shape)


def outputs(*signatures):
    return {f"y{at}": signature for at, signature in enumerate(signatures)}


@rs.op(
    "Norms", {"x": "float32[R,L]"}, outputs("float32[R,L]", "float32[R,L]", "int64[R]"), atol=1e-5, rtol=1e-4
)
def norms(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    scale = np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)
    return e / e.sum(-1, keepdims=True), (x - x.mean(-1, keepdims=True)) / scale, x.argmax(-1)


@rs.op(
    "Scatters",
    {"at": "int32[P]", "v": "float32[P,C]"},
    outputs("float32[C,9]", "float32[9,C]", "float32[9]", "int64[9]", "int64[9]", "uint8[9]", "int32[9]"),
)
def scatters(at, v):
    last, sums = np.zeros((v.shape[1], 9), np.float32), np.ones((9, v.shape[1]), np.float32)
    least, wide, small, most = (np.zeros(9, dtype) for dtype in (np.float32, np.int64, np.uint8, np.int32))
    whole = (v[:, 0] * 1e8).astype(np.int32)
    last[:, at] = v.T
    np.add.at(sums, at, v)
    np.minimum.at(least, at, v[:, 0])
    np.add.at(wide, at, whole.astype(np.int64) * 999)
    np.add.at(small, at, whole.astype(np.uint8))
    np.maximum.at(most, at, whole)
    return last, sums, least, np.bincount(at % 9, minlength=9)[:9], wide, small, most


def scatter_inputs(count):
    return [np.random.default_rng(count).integers(-9, 9, count, np.int32), normal((count, 5))]


@rs.op("Sorts", {"x": "float32[R,L]"}, outputs("int64[R,L]", "int64[R,3]", "int64[R,5]", "float32[R]"))
def sorts(x):
    return (
        np.argsort(x, kind="stable"),
        np.argsort(-x, kind="stable")[:, :3],
        np.argsort(x * x, kind="stable")[:, -5:],
        np.sort(x + 1)[:, x.shape[1] // 2],
    )


@rs.op("Recurrences", {"x": "float32[T,D]"}, outputs("float32[T,D]", "float32[D]", "float32[T,D]"))
def recurrences(x):
    """The first loop swaps two states, and may not run. The second is nested, and reads its neighbours."""
    a, b, y = x[0], -x[-1], x.copy()
    for t in range(1, len(x)):
        a, b = b * 0.5 + x[t], a
        y[t] = y[t - 1] * 0.75 + a
    z = x * 2
    for t in range(len(x)):
        for earlier in range(t):
            z[t] = z[t] * 0.5 + z[earlier, ::-1] - z[earlier].max()
    return y, b, z


@rs.op("Greedy", {"x": "float32[T,D]"}, outputs("int32[T]", "float32[D]"))
def greedy(x):
    """Each round reduces, and writes where the data says."""
    left, picks = np.abs(x[0]), np.empty(len(x), np.int32)
    for t in range(len(x)):
        picks[t] = best = np.argmax(left * x[t])
        left = left + left[best] / 8
        left[best] = 0
    return picks, left
