"""``np.fft`` at fixed lengths, made of stored maps, so that a backend needs nothing new.

A signal here is one real array of shape ``[2, n, *batch]``: the real and the imaginary parts, with the batch
innermost. Stockham's algorithm then reads and writes densely along the last axis in every pass, and its
twiddle factors are the same all along that axis.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rknn_sobel.graph.tensors import Node, position, positions
from rknn_sobel.graph.tracer import butterflies, numbers, shapes, ufuncs
from rknn_sobel.graph.tracer.array import FUNCTIONS, Array, as_array, as_node, call
from rknn_sobel.graph.tracer.butterflies import Pair
from rknn_sobel.graph.tracer.complexes import COMPLEX_FUNCTIONS, Complex, as_complex, is_complex, part_type
from rknn_sobel.graph.tracer.state import Refusal, stored
from rknn_sobel.spec import Dim

_LARGEST_BUTTERFLY = 8
_LARGEST_PRIME = 61  # beyond it, Bluestein's two longer transforms cost less than a product with a table
_TWO = Dim.of(2)


def _signal(parts: Pair) -> Node:
    return shapes.stack([part.node for part in call("broadcast_arrays", *parts)], 0)


def _pair(signal: Node) -> Pair:
    real, imag = map(Array, shapes.unstack(signal, [0]))
    return real, imag


def _roots(turns: np.ndarray, whole: int) -> np.ndarray:
    """``exp(-2j * pi * turns / whole)``, with exact zeros on the axes."""
    roots = np.exp(-2j * np.pi * (turns % whole) / whole)
    return np.where(4 * turns % whole == 0, np.round(roots), roots)


def _table(values: np.ndarray, like: Array) -> Pair:
    """Constants along the first axes of an array."""
    spread = values.reshape(values.shape + (1,) * (like.ndim - values.ndim))
    return as_array(spread.real.astype(like.dtype)), as_array(spread.imag.astype(like.dtype))


def _radices(n: int) -> list[int]:
    """The factors of the passes, largest first. Twos are gathered into eights, but for a last 16."""
    twos = (n & -n).bit_length() - 1
    eights = twos // 3 - (twos % 3 == 1 and twos > 1)
    radices = [8] * eights + {0: [], 1: [2], 2: [4], 4: [4, 4]}[twos - 3 * eights]
    rest, prime = n >> twos, 3
    while rest > 1:
        prime = prime if prime * prime <= rest else rest
        if rest % prime:
            prime += 2
        else:
            radices.append(prime)
            rest //= prime
    return sorted(radices, reverse=True)


def _transform(signal: Node) -> Node:
    """The forward transform, unscaled."""
    n, batch = signal.shape[1].offset, Dim.product(signal.shape[2:])
    if max(radices := _radices(n), default=1) > _LARGEST_PRIME:
        return _bluestein(signal)
    x, done = stored(signal), 1
    for radix in radices:
        # x[:, l, j, c] is frequency l of the transform, of length done, of the samples that start at (j, c).
        x = shapes.reshape(x, [_TWO, Dim.of(done), Dim.of(radix), batch * (n // done // radix)])
        x, done = stored(_butterflies(x) if radix <= _LARGEST_BUTTERFLY else _products(x)), done * radix
    return shapes.reshape(x, signal.shape)


def _butterflies(x: Node) -> Node:
    """One pass, which gives ``[2, radix, done, columns]``."""
    done, radix = x.shape[1].offset, x.shape[2].offset
    values = [_pair(item) for item in shapes.unstack(x, [2])]
    for j in range(1, radix) if done > 1 else ():
        values[j] = butterflies.times(
            values[j], _table(_roots(j * np.arange(done), done * radix), values[j][0])
        )
    results = butterflies.transform(values)
    return shapes.stack([shapes.stack([result[part].node for result in results], 0) for part in (0, 1)], 0)


def _products(x: Node) -> Node:
    """The same for a larger prime, as a product with its table."""
    done, radix = x.shape[1].offset, x.shape[2].offset
    k, at, j = np.ogrid[:radix, :done, :radix]
    real, imag = (part[None] for part in _pair(x))
    terms = butterflies.times((real, imag), _table(_roots(j * (k * done + at), done * radix), real))
    return _signal((terms[0].sum(2), terms[1].sum(2)))


def _swapped(signal: Node) -> Node:
    """With its parts exchanged before and after it, the forward transform is the backward one."""
    return shapes.remap(signal, 0, _TWO, 1 - position(0))


def _backward(signal: Node) -> Node:
    return _swapped(_transform(_swapped(signal)))


def _bluestein(signal: Node) -> Node:
    """Any length, as a convolution with a chirp, which transforms of a convenient length compute."""
    n = signal.shape[1].offset
    size = next(size for size in itertools.count(2 * n - 1) if set(_radices(size)) <= {2, 3, 4, 5, 8})
    chirp = _roots(np.arange(n) ** 2, 2 * n)
    response = np.fft.fft(np.concatenate([chirp, np.zeros(size - 2 * n + 1), chirp[:0:-1]]).conj()) / size

    def times(x: Node, values: np.ndarray) -> Node:
        parts = _pair(x)
        return _signal(butterflies.times(parts, _table(values, parts[0])))

    spectrum = _transform(_resized(times(signal, chirp), 1, size))
    return times(_resized(_backward(times(spectrum, response)), 1, n), chirp)


def _resized(x: Node, axis: int, length: int) -> Node:
    """Cut, or padded with zeros."""
    size = x.shape[axis]
    if size.constant is not None and size.constant >= length:
        return shapes.remap(x, axis, Dim.of(length), position(axis))
    longer = shapes.remap(x, axis, Dim.of(length), Dim.apply("clamp", position(axis), size))
    return shapes.choose([size - 1 - position(axis)], longer, ufuncs.cast(0, x.dtype))


def _mirrored(signal: Node, length: int, turn: np.ndarray, scale: float) -> Node:
    """Between a real signal's transform and that of its even and odd samples as one complex signal.

    With ``a = z[k]`` and ``b = conj(z[half - k])``, it is ``(a + b + turn[k] * (a - b)) * scale``.
    """
    size = signal.shape[1]
    half = size.offset - (size.offset > length)
    a, b = (
        _pair(shapes.remap(signal, 1, Dim.of(length), at % size)) for at in (position(1), half - position(1))
    )
    odd = butterflies.times((a[0] - b[0], a[1] + b[1]), _table(turn * scale, a[0]))
    return _signal(((a[0] + b[0]) * scale + odd[0], (a[1] - b[1]) * scale + odd[1]))


def _real_at(parts: Pair, places: Sequence[int]) -> Node:
    """The signal with no imaginary part at these frequencies."""
    imag = parts[1].node
    for place in places:
        zeros = shapes.broadcast(ufuncs.cast(0, imag.dtype), imag.shape)
        imag = shapes.choose([position(0) - place, place - position(0)], zeros, imag)
    return _signal((parts[0], Array(imag)))


# NumPy's functions


def _length(n: Any) -> int:
    if isinstance(n, numbers.Number) and not n.fixable_names:
        raise Refusal(f"an FFT whose length, {n}, is known only at run time (declare the size, or give n)")
    if operator.index(n) < 1:
        raise ValueError(f"invalid number of FFT data points ({n})")
    return operator.index(n)


def _scale(norm: str | None, n: int, *, inverse: bool) -> float:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"invalid norm {norm!r}")
    return n**-0.5 if norm == "ortho" else 1 / n if (norm == "forward") != inverse else 1.0


def _in_front(x: Array, axis: int, length: int) -> Array:
    return Array(_resized(call("moveaxis", x, axis, 0).node, 0, length))


def _in_place(x: Array, axis: Any) -> Array:
    return Array(shapes.with_first_at(x.node, shapes.axis_of(axis, x.ndim)))


def _complex(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, *, inverse: bool) -> Complex:
    z = as_complex(a, part_type(a))
    n = _length(z.shape[axis] if n is None else n)
    signal = _signal((_in_front(z.real, axis, n), _in_front(z.imag, axis, n)))
    scale = _scale(norm, n, inverse=inverse)
    return Complex(
        *(_in_place(part * scale, axis) for part in _pair((_backward if inverse else _transform)(signal)))
    )


def rfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Complex:
    x = Array(as_node(a, part_type(a)))
    n = _length(x.shape[axis] if n is None else n)
    x, half, scale = _in_front(x, axis, n), n // 2, _scale(norm, n, inverse=False)
    if n % 2:
        real, imag = _pair(_resized(_transform(_signal((x, call("zeros_like", x)))), 1, half + 1))
        spectrum = _real_at((real * scale, imag * scale), [0])
    else:
        part, at, *batch = positions(x.ndim + 1)
        packed = shapes.view(x.node, [_TWO, Dim.of(half), *x.node.shape[1:]], [2 * at + part, *batch])
        spectrum = stored(
            _mirrored(_transform(packed), half + 1, -1j * _roots(np.arange(half + 1), n), scale / 2)
        )
    return Complex(*(_in_place(part, axis) for part in _pair(spectrum)))


def irfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Array:
    z = as_complex(a, part_type(a))
    n = _length(2 * (z.shape[axis] - 1) if n is None else n)
    half, scale = n // 2, _scale(norm, n, inverse=True)
    parts = _in_front(z.real, axis, half + 1), _in_front(z.imag, axis, half + 1)
    spectrum = _real_at(parts, [0] if n % 2 else [0, half])
    if n % 2:
        real, imag = _pair(
            shapes.remap(spectrum, 1, Dim.of(n), Dim.apply("min", position(1), n - position(1)))
        )
        imag = Array(shapes.choose([half - position(0)], imag.node, (-imag).node))
        x = _pair(_backward(_signal((real, imag))))[0] * scale
    else:
        packed = _backward(_mirrored(stored(spectrum), half, 1j * _roots(-np.arange(half), n), scale))
        at, *batch = positions(z.ndim)
        x = Array(shapes.view(packed, [Dim.of(n), *packed.shape[2:]], [at % 2, at // 2, *batch]))
    is_half = not is_complex(a) and as_node(a).dtype == np.float16
    return _in_place(x.astype(np.float16) if is_half else x, axis)


def _over_axes(name: str, default: Any, a: Any, s: Any = None, axes: Any = ..., norm: Any = None) -> Any:
    """One axis after another. A real transform takes the last: first going forward, and last going back."""
    axes = default if axes is ... else axes
    axes = list(range(-(call("ndim", a) if s is None else len(s)), 0) if axes is None else axes)
    sizes = [None] * len(axes) if s is None else s
    steps = [
        (a.shape[axis] if type(n) is int and n == -1 else n, axis)
        for n, axis in zip(sizes, axes, strict=True)
    ]
    names = [name.replace("r", "")] * (len(steps) - 1) + [name]
    for step, (n, axis) in list(zip(names, steps, strict=True))[:: 1 if name == "irfft" else -1]:
        a = call(f"fft.{step}", a, n, axis, norm)
    return a


def _shifted(sign: int, x: Any, axes: Any = None) -> Array:
    x = as_array(x)
    chosen = shapes.axes_of(axes, x.ndim)
    return call("roll", x, [sign * (x.shape[axis] // 2) for axis in chosen], chosen)


def _frequencies(n: Any, d: Any = 1.0, *, real: bool) -> Array:
    at = call("arange", n // 2 + 1 if real else n)
    return (at if real else call("where", at < (n + 1) // 2, at, at - n)) * (1.0 / (n * d))


_TRANSFORMS: dict[str, Callable[..., Any]] = {
    "fft.fft": functools.partial(_complex, inverse=False),
    "fft.ifft": functools.partial(_complex, inverse=True),
    "fft.irfft": irfft,
    **{
        f"fft.{name}{suffix}": functools.partial(_over_axes, name, axes)
        for name in ("fft", "ifft", "rfft", "irfft")
        for suffix, axes in (("2", (-2, -1)), ("n", None))
    },
}
COMPLEX_FUNCTIONS.update(_TRANSFORMS)
FUNCTIONS.update(_TRANSFORMS)
FUNCTIONS.update(
    {
        "fft.rfft": rfft,
        "fft.fftshift": functools.partial(_shifted, +1),
        "fft.ifftshift": functools.partial(_shifted, -1),
        "fft.fftfreq": functools.partial(_frequencies, real=False),
        "fft.rfftfreq": functools.partial(_frequencies, real=True),
    }
)
