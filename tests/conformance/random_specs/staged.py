"""The tier 2 vocabulary that needs stages: scatters, sorts, searches, windows, transforms and loops."""

import numpy as np

from rknn_sobel.spec import Dim
from tests.conformance.random_specs import statements
from tests.conformance.random_specs.statements import (
    NotHere,
    Statement,
    _at,
    _axis,
    _number,
    _replace,
    _written,
)

DTYPES = (*statements.DTYPES, "int64", "float64")


def _is_number(value):
    return value.dtype.kind != "b"


def _is_integer(value):
    return value.dtype.kind in "iu"


def _alike(w, value):
    return w.pick(lambda other: other.dims == value.dims)


def _integers(w, value):
    """Any values as signed integers."""
    text = f"np.clip(np.nan_to_num({value.name}), -999, 999)" if value.dtype.kind == "f" else value.name
    return f"{text}.astype(np.{w.choice(('int32', 'int32', 'int64'))})"


def _places(w, value, size):
    """Indices into an axis of this size, from either end."""
    return f"({_integers(w, value)} % {size}{f' - {size}' * w.chance(25)})"


def _line(text, rank, axis):
    return f"{text}[{', '.join(':' if at == axis else '0' for at in range(rank))}]"


def _chosen(w, fits=lambda value: True):
    """A value, one of its axes, that axis as it is written, and its size as text."""
    value = w.pick(fits)
    axis = _axis(w, value)
    written = _written(w, axis, len(value.dims))
    return value, axis, written, f"{value.name}.shape[{written}]"


# Scatters


def assign(w):
    value, axis, _, size = _chosen(w)
    places = _places(w, _alike(w, value), size)
    start = w.choice((f"np.zeros_like({value.name})", f"{value.name}.copy()"))
    if w.chance(25):
        index, new = f"{places}.ravel()[-1]", _at(w, value, axis, "0")
    else:
        index, new = _line(places, len(value.dims), axis), value.name
    new = repr(_number(w, value.dtype)) if _is_number(value) and w.chance(25) else new
    where = _at(w, value, axis, "$i").replace(value.name, "$", 1)
    return Statement(f"$ = {start}\n$i = {index}\n{where} {w.choice(('=', '=', '+='))} {new}", value.dims)


def put(w):
    value, _, axis, size = _chosen(w)
    other = _alike(w, value)
    forms = (
        f"np.put_along_axis($, {_places(w, other, size)}, {value.name}, {axis})",
        f"np.put_along_axis($, np.argsort({other.name}, {axis}, stable=True), {value.name}, {axis})",
        f"np.put($, {_integers(w, other)}, {value.name}, {w.choice(('wrap', 'clip'))!r})",
    )
    return Statement(f"$ = np.ones_like({value.name})\n{w.choice(forms)}", value.dims)


def accumulate_at(w):
    value = w.pick()
    names = {"b": ("logical_and", "logical_or"), "f": ("maximum", "minimum")}
    name = w.choice(names.get(value.dtype.kind, ("add", "add", "subtract", "multiply", "maximum", "minimum")))
    rows = w.choice((7, 3, 40))
    start, index = f"$ = np.ones(({rows}, {value.name}.shape[-1]), {value.name}.dtype)", _alike(w, value)
    across = f"np.arange({value.name}.shape[-1])" if w.chance(50) else _places(w, value, "$.shape[1]")
    text = f"{start}\nnp.{name}.at($, ({_places(w, index, rows)}, {across}), {value.name})"
    return Statement(text, (Dim.of(rows), value.dims[-1]))


def count(w):
    value, bins = w.pick(_is_number), w.choice((5, 16, 256))
    weights = f"({_integers(w, _alike(w, value))} % 99)"
    low = w.choice((0, -3, 0.1))
    forms = (
        f"np.bincount(({_integers(w, value)} % {bins}).ravel(), minlength={bins})",
        f"np.bincount(({_integers(w, value)} % {bins}).ravel(), {weights}.ravel(), {bins})",
        f"np.histogram({value.name}, {bins}, ({low}, {w.choice((100, 256, 7.5))}))[0]",
        f"np.histogram({_integers(w, value)} % 1000, {bins}, weights={weights})[0]",
        f"np.histogram({value.name}, np.arange({bins + 1}) ** 2 / 9 + {low})[0]",
    )
    return Statement(w.choice(forms), (Dim.of(bins),))


# Order


def _ordered(w, value, axis):
    forms = (
        f"np.sort({value.name}, {axis})",
        f"np.argsort({value.name}, {axis}, kind='stable')",
        f"np.lexsort(({value.name}, {_alike(w, value).name}), {axis})",
    )
    return w.choice(forms)


def sort(w):
    value, _, axis, _ = _chosen(w)
    return Statement(_ordered(w, value, axis), value.dims)


def top(w):
    value, axis, written, _ = _chosen(w)
    k, size = w.choice((1, 2, 5, 20)), value.dims[axis]
    cut = w.choice((f":{k}", f"-{k}:", f":-{k + 1}:-1"))
    if k == 20:  # the axis may be shorter
        whole = _at(w, value, axis, cut).replace(value.name, _ordered(w, value, written), 1)
        return Statement(f"{whole}.max({written}, keepdims=True)", _replace(value.dims, axis, 1))
    if w.chance(25):
        text = f"np.take(np.partition({value.name}, {k - 1}, {written}), [{k - 1}], {written})"
        return Statement(text, _replace(value.dims, axis, 1), (size - k + 1,))
    text = _at(w, value, axis, cut).replace(value.name, _ordered(w, value, written), 1)
    return Statement(text, _replace(value.dims, axis, k), (size - k + 1,))


def median(w):
    value, axis, written, _ = _chosen(w, _is_number)
    form = w.choice(("median({}", "median({}", "percentile({}, 30", "quantile({}, 0.9"))
    return Statement(
        f"np.{form.format(value.name)}, {written}, keepdims=True)", _replace(value.dims, axis, 1)
    )


def search(w):
    value, axis, _, _ = _chosen(w, _is_number)
    table = f"np.sort({_line(_alike(w, value).name, len(value.dims), axis)})"
    forms = (
        f"np.searchsorted({table}, {value.name}, {w.choice(('left', 'right'))!r})",
        f"np.digitize({value.name}, np.arange({w.choice((4, 50))}) * 2.1 - 3)",
        f"np.interp({value.name}, [-2, 0.5, 100, 300], [1, 7, -3, 0.25])",
        f"np.unravel_index({_integers(w, value)} % {value.name}.size, {value.name}.shape)[{axis}]",
    )
    return Statement(w.choice(forms), value.dims)


# Along an axis


def window(w):
    value = w.pick()
    axes = sorted({_axis(w, value, statements._is_long) for _ in range(2)})
    lengths = tuple(w.choice((3, 2, 5, 9, 12)) for _ in axes)
    widths = [(0, 0)] * len(value.dims)
    for axis, length in zip(axes, lengths, strict=True):
        widths[axis] = (length // 2, (length - 1) // 2)
    padded = f"np.pad({value.name}, {widths}, {w.choice(('edge', 'constant'))!r})"
    text = f"np.lib.stride_tricks.sliding_window_view({padded}, {lengths}, {tuple(axes)})"
    over = tuple(range(-len(axes), 0))
    forms = [
        "{}.min({})",
        "{}.max({})",
        *["np.median({}, {})"] * (_is_number(value) and np.prod(lengths) < 28),
    ]
    if value.dtype.kind != "f":
        forms += ["{}.sum({}, np.int32)", *["{}.mean({})"] * (value.dtype.itemsize < 8)]
    return Statement(w.choice(forms).format(text, over), value.dims)


def running(w):
    value, axis, written, _ = _chosen(w)
    if _is_integer(value) and w.chance(30):
        text = f"({value.name} | 1).prod({written}, np.int32, keepdims=True)"
        return Statement(text, _replace(value.dims, axis, 1))
    if _is_number(value) and w.chance(30):
        return Statement(f"np.gradient({value.name}, axis={written})", value.dims, (value.dims[axis] - 1,))
    forms = ["np.maximum.accumulate({}, {})", "np.minimum.accumulate({}, {})"]
    forms += ["np.cumprod({} | 1, {}, np.int32)", "np.cumsum({}, {}, np.int64)"] * _is_integer(value)
    return Statement(w.choice(forms).format(value.name, written), value.dims)


def convolve(w):
    """A circular convolution of small integers, which rounding makes exact."""
    value, axis, written, _ = _chosen(w)
    n, (there, back) = w.choice((8, 6, 15, 20, 22, 7)), w.choice((("rfft", "irfft"), ("fft", "ifft")))
    signal = f"({_integers(w, value)} % 9).astype(np.float32)"
    text = f"$z = np.fft.{there}({signal}, {n}, {written})\n"
    text += (
        f"$ = np.rint(np.fft.{back}($z * $z{'.conj()' * w.chance(50)}, {n}, {written}).real).astype(np.int32)"
    )
    return Statement(text, _replace(value.dims, axis, n))


def spectrum(w):
    value, axis, written, _ = _chosen(w)
    n = w.choice((16, 9, 10, 24))
    signal = f"np.clip(np.nan_to_num({value.name}.astype(np.float32)), -1, 1)"
    form = w.choice(("np.abs({})", "np.abs({}) ** 2", "({} * (0.5 - 1j)).imag"))
    text = form.format(f"np.fft.rfft({signal}, {n}, {written}, 'ortho')")
    return Statement(text, _replace(value.dims, axis, n // 2 + 1))


# Loops


def _step(w, value):
    """The next state, from the last one and an item."""
    if value.dtype.kind == "b":
        return w.choice(("{0} ^ {1}", "~{0} & {1}"))
    forms = ("np.maximum({0} - 1, {1})", "{1} - {0}", "np.where({1} > {0}, {1}, {0} + {1})")
    return w.choice((*forms, "{0} * 0.5 + {1}" if value.dtype.kind == "f" else "({0} >> 1) + {1}"))


def _rounds_of(w):
    """Mostly not along W, whose hundreds of rounds are slow to interpret."""
    value = w.pick()
    axis = _axis(w, value, lambda dim: dim.constant is None and ("W" not in dim.names or w.chance(15)))
    return value, axis, f"{value.name}.shape[{axis}]"


def recurrence(w):
    value, axis, size = _rounds_of(w)
    item, result = (_at(w, value, axis, "$t").replace(value.name, name, 1) for name in (value.name, "$"))
    if w.chance(30):
        before = _at(w, value, axis, "$t - 1").replace(value.name, "$", 1)
        text = f"$ = {value.name}.copy()\nfor $t in range(1, {size}):\n"
        return Statement(f"{text}    {result} = {_step(w, value).format(before, item)}", value.dims)
    rounds = w.choice((f"range({size})", f"range({size})", f"reversed(range({size}))"))
    loop = f"$s = np.zeros_like({_at(w, value, axis, '0')})\nfor $t in {rounds}:\n"
    loop += f"    $s = {_step(w, value).format('$s', item)}\n"
    if w.chance(30):
        return Statement(f"{loop}$ = np.expand_dims($s, {axis})", _replace(value.dims, axis, 1))
    return Statement(f"$ = np.empty_like({value.name})\n{loop}    {result} = $s", value.dims)


def iterate(w):
    value, _, axis, _ = _chosen(w)
    step = _step(w, value).format(f"np.roll($, 1, {axis})" if w.chance(50) else "$", value.name)
    return Statement(f"$ = {value.name}\nfor _ in range({w.choice((70, 100))}):\n    $ = {step}", value.dims)


def greedy(w):
    """Takes the best that is left, again and again, as non-maximum suppression does."""
    value, axis, _, _ = _chosen(w)
    if value.dims[axis].constant is not None:
        raise NotHere
    lines = [f"$s = {_line(_integers(w, value), len(value.dims), axis)} % 50", "$ = np.empty(70, np.int32)"]
    lines += ["for $t in range(70):", "    $b = np.argmax($s)", "    $[$t] = $b"]
    lines += [w.choice(("    $s[$b] -= 20", "    $s = np.where($s == $s[$b], $s // 2, $s)"))]
    return Statement("\n".join(lines), (Dim.of(70),))


_WEIGHTS = {
    assign: 4, put: 2, accumulate_at: 3, count: 3, sort: 3, top: 3, median: 2, search: 3, window: 4,
    running: 3, convolve: 2, recurrence: 5, iterate: 1, greedy: 1,
}  # fmt: skip
EXACT = [write for write, weight in _WEIGHTS.items() for _ in range(weight)]
