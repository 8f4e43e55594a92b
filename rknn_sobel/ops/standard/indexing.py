"""Operators that move or choose elements."""

import builtins
from collections.abc import Sequence

import numpy as np

_AT = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _inside(index: np.ndarray, size: int) -> np.ndarray:
    return np.clip(np.where(index < 0, index + size, index), 0, size - 1)


def _positions(shape: Sequence[int], axis: int) -> np.ndarray:
    """Each element's index along one axis, ready to broadcast."""
    return np.arange(shape[axis]).reshape([-1 if at == axis else 1 for at in range(len(shape))])


def _element_indices(data: np.ndarray, indices: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    chosen = _inside(indices, data.shape[axis])
    return tuple(
        chosen if at == axis % data.ndim else _positions(indices.shape, at) for at in range(data.ndim)
    )


def _scatter(data: np.ndarray, where: tuple[np.ndarray, ...], new: np.ndarray, reduction: str) -> np.ndarray:
    result = data.copy()
    if reduction == "none":
        result[where] = new
    elif reduction == "mean":
        counts = _scatter(np.ones_like(data), where, np.ones_like(new), "add")
        result = (np.divide if data.dtype.kind == "f" else np.floor_divide)(
            _scatter(data, where, new, "add"), counts
        )
    else:
        _AT[reduction].at(result, where, new)
    return result


def gather(data: np.ndarray, indices: np.ndarray, *, axis: int) -> np.ndarray:
    return np.take(data, _inside(indices, data.shape[axis]), axis)


def gather_elements(data: np.ndarray, indices: np.ndarray, *, axis: int) -> np.ndarray:
    return data[_element_indices(data, indices, axis)]


def scatter_elements(
    data: np.ndarray, indices: np.ndarray, updates: np.ndarray, *, axis: int, reduction: str = "none"
) -> np.ndarray:
    return _scatter(data, _element_indices(data, indices, axis), updates, reduction)


def scatter_nd(data: np.ndarray, indices: np.ndarray, updates: np.ndarray, *, reduction: str) -> np.ndarray:
    where = tuple(_inside(indices[..., at], data.shape[at]) for at in range(indices.shape[-1]))
    return _scatter(data, where, updates, reduction)


def tensor_scatter(
    cache: np.ndarray, update: np.ndarray, starts: np.ndarray | None = None, *, axis: int, mode: str
) -> np.ndarray:
    steps, size = _positions(update.shape, axis % cache.ndim), cache.shape[axis]
    places = steps if starts is None else steps + starts.reshape(-1, *[1] * (cache.ndim - 1))
    places = np.broadcast_to(places % size if mode == "circular" else places, update.shape)
    return scatter_elements(cache, places, update, axis=axis)


def max_unpool(
    x: np.ndarray,
    indices: np.ndarray,
    *,
    result_shape: Sequence[int],
    output_shape: object = None,
    **window: object,
) -> np.ndarray:
    """As in ONNX Runtime and PyTorch, the indices are those of the result."""
    flat = np.zeros(result_shape, x.dtype).reshape(-1)
    return _scatter(flat, (_inside(indices.reshape(-1), flat.size),), x.reshape(-1), "none").reshape(
        result_shape
    )


def one_hot(indices: np.ndarray, values: np.ndarray, *, depth: float, axis: int) -> np.ndarray:
    whole, size = indices.astype(np.int64), int(depth)
    is_hot = np.where(whole < 0, whole + size, whole)[..., None] == np.arange(size)
    return np.moveaxis(np.where(is_hot, values[1], values[0]), -1, axis)


def reverse_sequence(x: np.ndarray, lengths: np.ndarray, *, batch_axis: int, time_axis: int) -> np.ndarray:
    steps = _positions(x.shape, time_axis)
    ends = lengths.reshape([-1 if at == batch_axis else 1 for at in range(x.ndim)])
    sources = np.broadcast_to(np.where(steps < ends, ends - 1 - steps, steps), x.shape)
    return gather_elements(x, sources, axis=time_axis)


def slice(
    x: np.ndarray,
    *,
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int] = (),
    steps: Sequence[int] = (),
) -> np.ndarray:
    key = [builtins.slice(None)] * x.ndim
    for at, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis, step = axes[at] if axes else at, steps[at] if steps else 1
        size = x.shape[axis]
        key[axis] = builtins.slice(min(max(start, -size), size), min(max(end, -size - 1), size), step)
    return x[tuple(key)]


def split(x: np.ndarray, *, axis: int, split: Sequence[int]) -> list[np.ndarray]:
    return np.split(x, [sum(split[:count]) for count in range(1, len(split))], axis)


def pad(
    x: np.ndarray, constant_value: np.ndarray | None = None, *, pads: Sequence[int], mode: str
) -> np.ndarray:
    widths = list(zip(pads[: x.ndim], pads[x.ndim :], strict=True))
    if mode != "constant":
        return np.pad(x, widths, mode)  # type: ignore[call-overload]
    if constant_value is None:
        return np.pad(x, widths)
    return np.where(np.pad(np.ones(x.shape, bool), widths), np.pad(x, widths), constant_value.reshape(()))


def depth_to_space(x: np.ndarray, *, blocksize: int, mode: str) -> np.ndarray:
    n, _, h, w = x.shape
    if mode == "DCR":
        blocks = x.reshape(n, blocksize, blocksize, -1, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, -1, blocksize, blocksize, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, -1, h * blocksize, w * blocksize)


def space_to_depth(x: np.ndarray, *, blocksize: int) -> np.ndarray:
    n, c, h, w = x.shape
    blocks = x.reshape(n, c, h // blocksize, blocksize, w // blocksize, blocksize)
    return blocks.transpose(0, 3, 5, 1, 2, 4).reshape(n, -1, h // blocksize, w // blocksize)
