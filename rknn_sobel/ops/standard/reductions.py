"""Operators that work along an axis."""

from collections.abc import Sequence

import numpy as np

from rknn_sobel.ops.standard.arithmetic import div

Axes = Sequence[int] | None


def _axes(x: np.ndarray, axes: Axes, noop_with_empty_axes: int) -> tuple[int, ...]:
    return tuple(axes) if axes else () if noop_with_empty_axes else tuple(range(x.ndim))


def reduce_sum(x: np.ndarray, *, axes: Axes = None, keepdims: int, noop_with_empty_axes: int) -> np.ndarray:
    return x.sum(_axes(x, axes, noop_with_empty_axes), keepdims=bool(keepdims)).astype(x.dtype)


def reduce_prod(x: np.ndarray, *, axes: Axes = None, keepdims: int, noop_with_empty_axes: int) -> np.ndarray:
    return x.prod(_axes(x, axes, noop_with_empty_axes), keepdims=bool(keepdims)).astype(x.dtype)


def reduce_max(x: np.ndarray, *, axes: Axes = None, keepdims: int, noop_with_empty_axes: int) -> np.ndarray:
    return x.max(_axes(x, axes, noop_with_empty_axes), keepdims=bool(keepdims))


def reduce_min(x: np.ndarray, *, axes: Axes = None, keepdims: int, noop_with_empty_axes: int) -> np.ndarray:
    return x.min(_axes(x, axes, noop_with_empty_axes), keepdims=bool(keepdims))


def reduce_mean(x: np.ndarray, *, axes: Axes = None, keepdims: int, noop_with_empty_axes: int) -> np.ndarray:
    total = x.sum(_axes(x, axes, noop_with_empty_axes), keepdims=bool(keepdims))
    return div(total, np.array(x.size // total.size, total.dtype)).astype(x.dtype)


def reduce_log_sum_exp(
    x: np.ndarray, *, axes: Axes = None, keepdims: int, noop_with_empty_axes: int
) -> np.ndarray:
    along, wide = _axes(x, axes, noop_with_empty_axes), x.astype(np.float32)
    peak = np.nan_to_num(wide.max(along, keepdims=True), posinf=0, neginf=0)
    result = (np.log(np.exp(wide - peak).sum(along, keepdims=True)) + peak).astype(x.dtype)
    return result if keepdims else result.squeeze(along)


def arg_max(x: np.ndarray, *, axis: int, keepdims: int, select_last_index: int) -> np.ndarray:
    found = x.shape[axis] - 1 - np.flip(x, axis).argmax(axis) if select_last_index else x.argmax(axis)
    return np.expand_dims(found, axis) if keepdims else found


def arg_min(x: np.ndarray, *, axis: int, keepdims: int, select_last_index: int) -> np.ndarray:
    found = x.shape[axis] - 1 - np.flip(x, axis).argmin(axis) if select_last_index else x.argmin(axis)
    return np.expand_dims(found, axis) if keepdims else found


def hardmax(x: np.ndarray, *, axis: int) -> np.ndarray:
    last = np.moveaxis(x, axis, -1)
    return np.moveaxis(np.arange(x.shape[axis]) == last.argmax(-1)[..., None], -1, axis).astype(x.dtype)


def cum_prod(x: np.ndarray, *, axis: int, exclusive: int, reverse: int) -> np.ndarray:
    rows = np.moveaxis(np.flip(x, axis) if reverse else x, axis, -1)
    if exclusive:
        rows = np.concatenate([np.ones_like(rows[..., :1]), rows], -1)[..., :-1]
    products = np.moveaxis(np.cumprod(rows, -1).astype(x.dtype), -1, axis)
    return np.flip(products, axis) if reverse else products


def log_cum_sum_exp(x: np.ndarray, *, axis: int) -> np.ndarray:
    rows = np.moveaxis(x, axis, 0)
    total, sums = np.full_like(rows[0], -np.inf), []
    for row in rows:
        total = np.logaddexp(total, row)
        sums.append(total)
    return np.moveaxis(np.stack(sums), 0, axis)


def lp_normalization(x: np.ndarray, *, axis: int, p: int) -> np.ndarray:
    norm = np.abs(x).sum(axis, keepdims=True) if p == 1 else np.sqrt((x * x).sum(axis, keepdims=True))
    return np.where(norm == 0, 0, x / norm)


def lrn(x: np.ndarray, *, alpha: float, beta: float, bias: float, size: int) -> np.ndarray:
    squares = np.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    total = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    return x / np.power(bias + alpha / size * total, np.float32(beta))


def _transposed(x: np.ndarray, is_wanted: int) -> np.ndarray:
    return np.swapaxes(x, -1, -2) if is_wanted and x.ndim > 1 else x


def gemm(
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray | None = None,
    *,
    alpha: float,
    beta: float,
    transa: int,
    transb: int,
) -> np.ndarray:
    product = alpha * (_transposed(a, transa) @ _transposed(b, transb))
    return (product if c is None else product + beta * c).astype(a.dtype)


def mat_mul_integer(
    a: np.ndarray, b: np.ndarray, a_zero: np.ndarray | None = None, b_zero: np.ndarray | None = None
) -> np.ndarray:
    left = a.astype(np.int32) - (0 if a_zero is None else a_zero[:, None] if a_zero.ndim == 1 else a_zero)
    return left @ (b.astype(np.int32) - (0 if b_zero is None else b_zero))


def det(x: np.ndarray) -> np.ndarray:
    """Gaussian elimination, with the largest element of each column as the pivot."""
    size = x.shape[-1]
    matrices, rows = x.reshape(-1, size, size), np.arange(size)
    result = np.ones(matrices.shape[0], x.dtype)
    for k in range(size):
        pivot = np.where(rows >= k, np.abs(matrices[:, :, k]), -1).argmax(1)[:, None]
        order = np.where(rows == k, pivot, np.where(rows == pivot, k, rows))
        matrices = np.take_along_axis(matrices, order[:, :, None], 1)
        top = matrices[:, k, k]
        result = result * np.where(pivot[:, 0] == k, top, -top)
        factors = np.where((rows > k) & (top[:, None] != 0), matrices[:, :, k] / top[:, None], 0)
        matrices = matrices - factors[:, :, None] * matrices[:, None, k]
    return result.reshape(x.shape[:-2])


def tf_idf_vectorizer(
    x: np.ndarray,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> np.ndarray:
    rows, width = x.reshape(-1, x.shape[-1]), x.shape[-1]
    counts, first = np.zeros((max(ngram_indexes) + 1, rows.shape[0]), np.float32), 0
    bounds = [*ngram_counts, len(pool_int64s)]
    for length in range(1, len(bounds)):
        grams = np.array(pool_int64s[bounds[length - 1] : bounds[length]], np.int64).reshape(-1, length)
        places, first = np.array(ngram_indexes[first : first + len(grams)], np.int64), first + len(grams)
        for step in range(1, 2 if length == 1 else max_skip_count + 2):
            starts = width - (length - 1) * step
            if min_gram_length <= length <= max_gram_length and starts > 0 and len(grams):
                same = [rows[:, at * step :][:, :starts] == grams[:, at, None, None] for at in range(length)]
                np.add.at(counts, places, np.stack(same).all(0).sum(-1).astype(np.float32))
    scaled = np.minimum(counts.T, 1) if mode == "IDF" else counts.T
    scaled = scaled * np.array(weights, np.float32) if weights and mode != "TF" else scaled
    return scaled.reshape(*x.shape[:-1], -1)
