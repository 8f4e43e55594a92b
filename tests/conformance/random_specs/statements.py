"""The tier 1 vocabulary. Each function picks operands from a ``Writer`` and gives one ``Statement``."""

from dataclasses import dataclass

import numpy as np

from rknn_sobel.spec import Dim

DTYPES = ("uint8", "int8", "int16", "int32", "float16", "float32", "bool")

_INTEGERS = (1, 2, 3, 0, -1, 4, 5, 7, 8, -3, 10, 16, 31, 100, 127, 128, -128, 255, 256, 1000, 32767, -32768)
_LARGE = (65535, 65536, 2**24 + 1, 2**31 - 1, -(2**31))
_FLOATS = (0.5, 1.0, 2.0, 0.0, -1.0, 0.1, 0.299, -2.5, 3.0, 1 / 3, 255.0, 1e-3, 1e-6, 1000.0, 60000.0)
_SHIFTS = (1, 2, 3, 4, 7, 0, 8, 15, 16, 31, 32)
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_IDIOMS = (
    *("{a} + {b} - {b}", "{a} * 3 + {a} * 5", "{a} + 1 > {a}", "{a} - {b} < 0", "({a} + 100) + 27"),
    *("np.minimum({a} + 9, {b} + 9)", "np.maximum({a}, {b}) - {b}", "np.where({a} < 0, -{a}, {a})"),
)
_FIXED_POINT = (
    *("({a} + 4) >> 3", "({a} + 2) // 4", "({a} + {b}) >> 1", "({a} + {b} + 1) >> 1", "({a} + {b}) // 2"),
    *("({a} * 77 + 64) >> 7", "{a} * 6 // 2", "({a} << 2) >> 2", "({a} + 5) % 5", "{a} - {a} // 3 * 3"),
    *("(({wide} + {b} + 1) >> 1).astype({own})", "({wide} * {b} + 128 >> 8).astype({own})"),
    *("np.abs({wide} - {b}).astype({own})", "np.clip({wide} - {b}, 0, 255).astype(np.uint8)"),
    *("np.clip({wide} + {b}, -128, 127).astype(np.int8)", "np.minimum({wide} + {b}, 255).astype(np.uint8)"),
)
_ONE = Dim.of(1)


class NotHere(Exception):
    """This statement has no operands to work on; the writer tries another."""


@dataclass
class Statement:
    """``text`` is an expression, or lines that assign to ``$``. ``positive`` sizes must be above 0."""

    text: str
    dims: tuple
    positive: tuple = ()


def _replace(dims, axis, *new):
    return (*dims[:axis], *map(Dim.of, new), *dims[axis + 1 :])


def _axis(w, value, fits=lambda dim: True):
    return w.choice(axis for axis, dim in reversed(list(enumerate(value.dims))) if fits(dim))


def _written(w, axis, rank):
    return axis - rank if w.chance(50) else axis


def _is_fixed(dim):
    return dim.constant is not None


def _is_long(dim):
    return bool(dim.names - {"N"})


def _at(w, value, axis, index):
    """``value[..., index, :]``, with the ellipsis or without."""
    after = len(value.dims) - 1 - axis
    parts = ["...", index, *[":"] * after] if w.chance(40) else [*[":"] * axis, index]
    return f"{value.name}[{', '.join(parts)}]"


def _number(w, dtype):
    if dtype.kind == "f":
        return w.choice(_FLOATS)
    limits = np.iinfo(np.uint8 if dtype.kind == "b" else dtype)
    return w.choice(n for n in (*_INTEGERS, *_LARGE) if limits.min <= n <= limits.max)


def _scalar(w, like):
    """A weak Python number, a typed one, or an attribute."""
    kind = w.choice(("weak", "weak", "weak", "typed", "attribute"))
    if kind == "weak":
        return repr(_number(w, like.dtype))
    if kind == "typed":
        dtype = np.dtype(w.choice(DTYPES[:-1]))
        return f"np.{dtype}({_number(w, dtype)!r})"
    if like.dtype.kind == "f" and not w.chance(25):
        name = w.attribute("gain", 1.5, float(np.float32(w.choice(_FLOATS))))
    else:
        name = w.attribute("level", 3, w.choice((1, 2, 7, 0, 100, 127)))
    return f"np.{like.dtype}({name})" if like.dtype.kind != "b" and w.chance(20) else name


def _broadcasts(small, large):
    pairs = zip(reversed(small.dims), reversed(large.dims), strict=False)
    return len(small.dims) <= len(large.dims) and all(a in (b, _ONE) for a, b in pairs)


def _partner(w, value):
    """An operand that broadcasts to the value: another value, a small constant array, or a scalar."""
    others = [other for other in w.values if other != value and _broadcasts(other, value)]
    if any(other in w.unused for other in others) or (others and w.chance(55)):
        return w.pick(lambda other: other in others).name
    if any(map(_is_fixed, value.dims)) and w.chance(35):
        axis = _axis(w, value, _is_fixed)
        dtype = np.dtype(w.choice(DTYPES[:-1])) if value.dtype.kind == "b" or w.chance(30) else value.dtype
        numbers = [_number(w, dtype) for _ in range(value.dims[axis].constant)]
        spread = ", None" * (len(value.dims) - 1 - axis)
        return f"np.array({numbers}, np.{dtype})" + (f"[:{spread}]" if spread else "")
    return _scalar(w, value)


def _operator(w, value):
    if value.dtype.kind == "b":
        return w.choice(("&", "|", "^", "+", "*"))
    if value.dtype.kind == "f":
        return w.choice(("+", "-", "*") * 4 + ("/", "/", "/", "//", "%"))
    return w.choice(("+", "-", "*") * 2 + ("//", "%", "&", "|", "^", ">>", "<<", "/"))


def binary(w):
    value = w.pick()
    operator = _operator(w, value)
    if operator in (">>", "<<") and not w.chance(35):
        return Statement(f"{value.name} {operator} {w.choice(_SHIFTS)}", value.dims)
    left, right = value.name, _partner(w, value)
    if w.chance(30):
        left, right = right, left
    is_float = w.evaluate(f"{left} {operator} {right}").dtype.kind == "f"
    if is_float and operator in ("/", "//", "%"):
        if not w.exact:  # with a tolerance a backend may divide inexactly
            raise NotHere
        if right in w.loose_zeros:  # adding 0 makes -0 into 0, so that the infinity has one sign
            right = f"({right} + 0)"
    return Statement(f"{left} {operator} {right}", value.dims)


def _condition(w, value):
    other = str(w.choice((300, -1, 70000))) if w.chance(4) else _partner(w, value)
    if value.dtype.kind == "f" and w.chance(6):
        other = value.name
    if np.result_type(w.evaluate(value.name), w.evaluate(other)).name not in DTYPES:
        raise NotHere
    return f"{value.name} {w.choice(_COMPARISONS)} {other}"


def compare(w):
    value = w.pick()
    return Statement(_condition(w, value), value.dims)


def unary(w):
    value = w.pick()
    forms = ["np.abs({})", "-{}", "abs({})", "~{}", *["np.sqrt({})", "np.sqrt(np.abs({}))"] * w.exact]
    forms += ["np.floor({})", "np.ceil({})", "np.rint({})"] * (2 if value.dtype.kind == "f" else w.chance(20))
    return Statement(w.choice(forms).format(value.name), value.dims)


def extreme(w):
    value = w.pick()
    return Statement(f"np.{w.choice(('minimum', 'maximum'))}({value.name}, {_partner(w, value)})", value.dims)


def clip(w):
    value = w.pick(lambda value: value.dtype.kind != "b")
    low, high = sorted(_number(w, value.dtype) for _ in range(2))
    low, high = w.choice(((low, high), (low, high), (None, high), (low, None)))
    low = _scalar(w, value) if w.chance(20) else low
    form = "{}.clip({}, {})" if w.chance(25) else "np.clip({}, {}, {})"
    return Statement(form.format(value.name, low, high), value.dims)


def where(w):
    value = w.pick()
    condition = value.name if value.dtype.kind == "b" else _condition(w, value)
    if w.chance(10):  # two Python ints give an int64 whose range is small
        return Statement(f"np.where({condition}, 200, -7).astype(np.{w.choice(DTYPES[:-1])})", value.dims)
    sides = [_partner(w, value), _partner(w, value) if w.chance(40) else value.name]
    return Statement(f"np.where({condition}, {', '.join(sides[:: w.choice((1, -1))])})", value.dims)


def cast(w):
    value = w.pick()
    dtype = np.dtype(w.choice(name for name in DTYPES if name != value.dtype))
    text = value.name
    if value.dtype.kind == "f" and dtype.kind in "iu":  # what does not fit is unspecified, so make it fit
        limits, most = np.iinfo(dtype), 30000 if value.dtype == np.float16 else 2 * 10**9
        low, high = max(limits.min, -most), min(limits.max, most)
        text = f"np.clip(np.where({text} == {text}, {text}, 0), {low}, {high})"
        text = w.choice(("{}", "{}", "np.rint({})", "np.floor({})", "np.ceil({})")).format(text)
    return Statement(f"{text}.astype(np.{'bool_' if dtype.kind == 'b' else dtype})", value.dims)


def widen(value, w):
    w.pick(lambda other: other == value)
    return Statement(f"{value.name}.astype(np.{w.choice(DTYPES[2:-1])})", value.dims)


def cut(w):
    value = w.pick()
    axis = _axis(w, value, lambda dim: dim.names != {"N"} or w.chance(20))
    size, shape = value.dims[axis], f"{value.name}.shape[{_written(w, axis, len(value.dims))}]"
    a, b, step = w.random.randint(0, 3), w.random.randint(1, 3), w.choice((2, 2, 3))
    forms = [
        (f"{b}:", size - b, _ONE),
        (f"{a}:-{b}", size - a - b, _ONE),
        (f"{a or ''}::{step}", (size - a + step - 1) // step, _ONE),
        (f"{a}:-{b}:{step}", (size - a - b + step - 1) // step, _ONE),
        ("::-1", size, _ONE),
        (f"-{b}::-{step}", (size - b + step) // step, _ONE),
        (f":{shape} - {b}", size - b, _ONE),
        (f":{shape} // 2", size // 2, _ONE),
        (f"{shape} // 2:", size - size // 2, _ONE),
        (f":{shape} // {step} * {step}:{step}", size // step, _ONE),
        (f":{b}", Dim.of(b), size - b + 1),
        (f"-{b}:", Dim.of(b), size - b + 1),
    ]
    index, length, needed = w.choice(forms)
    if _is_long(size) and w.chance(8):
        index, length = f"{w.attribute('margin', 1, b)}:", size - Dim.of("margin")
    return Statement(_at(w, value, axis, index), _replace(value.dims, axis, length), (needed,))


def stencil(w):
    value = w.pick()
    other = w.pick(lambda other: other.dims == value.dims) if w.chance(25) else value
    axis, reach = _axis(w, value, _is_long), w.choice((1, 2, 2, 3, 5))
    size = value.dims[axis]
    first, second, length = f"{reach}:", f":-{reach}", size - reach
    if w.chance(25):
        first, second, length = ":-1:2", "1::2", size // 2
    a, b = _at(w, value, axis, first), _at(w, other, axis, second)
    form = w.choice(("{} - {}", "{} + {}", "{} * {}", "np.maximum({}, {})", "np.abs({} - {})", "2 * {} + {}"))
    return Statement(form.format(a, b), _replace(value.dims, axis, length))


def loop(w):
    value = w.pick(lambda value: value.dtype.kind != "b")
    axis, count = _axis(w, value, _is_long), w.choice((3, 2, 3, 4))
    taps = tuple(_number(w, value.dtype) for _ in range(count))
    if "taps" not in w.attrs and w.chance(30):
        given = tuple(np.float32(taps).tolist()) if value.dtype.kind == "f" else taps
        taps = w.attribute("taps", (type(taps[0])(1),) * count, given)
    window = _at(w, value, axis, f"k:{value.name}.shape[{axis}] - {count - 1} + k")
    text = f"$ = 0\nfor k, tap in enumerate({taps}):\n    $ = $ + tap * {window}"
    return Statement(text, _replace(value.dims, axis, value.dims[axis] - (count - 1)))


def helper(w):
    value = w.pick()
    body = w.choice(
        ("np.maximum(a, b) - np.minimum(a, b)", "a * b + a", "np.where(a > b, a - b, b)", "(a + b) * (a - b)")
    )
    other = _partner(w, value)
    return Statement(f"def make_$(a, b):\n    return {body}\n$ = make_$({value.name}, {other})", value.dims)


def idiom(w):
    """Compilers know these by sight, and tend to assume that nothing in them wraps around or rounds."""
    a = w.pick(lambda value: value.dtype.kind != "b")
    b = w.pick(lambda other: (other.dims, other.dtype) == (a.dims, a.dtype))
    wide = f"{a.name}.astype(np.{w.choice(('int32', 'int16'))})"
    form = w.choice(_IDIOMS if a.dtype.kind == "f" else _IDIOMS + _FIXED_POINT * 2)
    other = f"({b.name} * 3)" if a == b else b.name
    return Statement(form.format(a=a.name, b=other, wide=wide, own=f"np.{a.dtype}"), a.dims)


def inset(w):
    value = w.pick()
    axis, border = _axis(w, value, _is_long), w.choice((1, 1, 2))
    inside = _at(w, value, axis, f"{border}:-{border}").replace(value.name, "$", 1)
    start = w.choice((f"np.zeros_like({value.name})", f"{value.name}.copy()"))
    text = f"$ = {start}\n{inside} {w.choice(('=', '+='))} {_at(w, value, axis, f'{2 * border}:')}"
    return Statement(text, value.dims, (value.dims[axis] - 2 * border,))


def branch(w):
    value = w.pick()
    mode = w.attribute("mode", "plain", w.choice(("plain", "squared")))
    return Statement(f"{value.name} * {value.name} if {mode} == 'squared' else abs({value.name})", value.dims)


def pad(w):
    value = w.pick()
    widths = tuple(
        (w.random.randint(0, 3), w.random.randint(0, 3)) if w.chance(75 if _is_long(dim) else 12) else (0, 0)
        for dim in value.dims
    )
    number = True if value.dtype.kind == "b" else _number(w, value.dtype)
    mode = w.choice(
        ("", f", constant_values={number!r}", ", mode='edge'", ", 'edge'", ", mode='reflect'", ", 'reflect'")
    )
    dims = [dim + sum(width) for dim, width in zip(value.dims, widths, strict=True)]
    return Statement(f"np.pad({value.name}, {widths}{mode})", dims)


def transpose(w):
    value = w.pick(lambda value: len(value.dims) > 1)
    rank = len(value.dims)
    order = list(range(rank))
    source = _axis(w, value, _is_fixed) if any(map(_is_fixed, value.dims)) else w.choice(order)
    target = w.choice(axis for axis in order if axis != source)
    order.insert(target, order.pop(source))
    forms = [f"np.moveaxis({{}}, {_written(w, source, rank)}, {_written(w, target, rank)})"]
    forms += [f"np.transpose({{}}, {tuple(order)})", f"{{}}.transpose{tuple(order)}"]
    return Statement(w.choice(forms).format(value.name), [value.dims[axis] for axis in order])


def index(w):
    value = w.pick()
    axis = _axis(w, value, lambda dim: _is_fixed(dim) or w.chance(15))
    count = value.dims[axis].constant or 2
    position = w.random.randint(-count, count - 1)
    needed = value.dims[axis] - max(position, -position - 1)
    return Statement(_at(w, value, axis, str(position)), _replace(value.dims, axis), (needed,))


def new_axis(w):
    value = w.pick()
    axis = w.random.randint(0, len(value.dims))
    index = "..., None" if axis == len(value.dims) else ":, " * axis + "None"
    return Statement(f"{value.name}[{index}]", (*value.dims[:axis], _ONE, *value.dims[axis:]))


def stack(w):
    value = w.pick()
    parts = [value, *(w.pick(lambda other: other.dims == value.dims) for _ in range(w.choice((1, 1, 2, 3))))]
    names = [
        part.name if part not in parts[:k] else f"{part.name} * {part.name}" for k, part in enumerate(parts)
    ]
    axis = len(value.dims) if w.chance(50) else w.random.randint(0, len(value.dims))
    text = f"np.stack([{', '.join(names)}], axis={_written(w, axis, len(value.dims) + 1)})"
    return Statement(text, (*value.dims[:axis], Dim.of(len(parts)), *value.dims[axis:]))


def concatenate(w):
    value = w.pick(lambda value: any(map(_is_fixed, value.dims)))
    axis = _axis(w, value, _is_fixed)

    def fits(other):
        rest_agrees = _replace(other.dims, axis) == _replace(value.dims, axis)
        return len(other.dims) == len(value.dims) and rest_agrees and _is_fixed(other.dims[axis])

    other = w.pick(fits)
    second = _at(w, other, axis, "::-1") if other == value else other.name
    text = f"np.concatenate([{value.name}, {second}], axis={_written(w, axis, len(value.dims))})"
    return Statement(text, _replace(value.dims, axis, value.dims[axis] + other.dims[axis]))


def _reduced(w, value, function, text, options=""):
    axis, keep = _axis(w, value, _is_fixed), w.chance(30)
    arguments = f"axis={_written(w, axis, len(value.dims))}{', keepdims=True' if keep else ''}{options}"
    text = f"np.{function}({text}, {arguments})" if w.chance(40) else f"{text}.{function}({arguments})"
    return Statement(text, _replace(value.dims, axis, *[1] * keep))


def reduce(w):
    value = w.pick(lambda value: any(map(_is_fixed, value.dims)))
    if value.dtype.kind == "f" or w.chance(45):
        return _reduced(w, value, w.choice(("min", "max")), value.name)
    if value.dtype == np.int32 or w.chance(25):
        return _reduced(w, value, "sum", value.name, f", dtype=np.{w.choice(DTYPES[:4])}")
    wide = _reduced(w, value, "sum", value.name)  # 64 bits wide, with a range that fits 32
    text = w.choice(("{}", "({} // 3)", "({} >> 1)", "np.minimum({}, 255)", "({} * 5 + 1)")).format(wide.text)
    return Statement(f"{text}.astype(np.{w.choice(DTYPES[:-1])})", wide.dims)


def inexact(w):
    value = w.pick()
    text = value.name if value.dtype.kind == "f" else f"{value.name}.astype(np.float{w.choice((32, 16))})"
    if any(map(_is_fixed, value.dims)) and w.chance(40):  # terms of one sign, so that none cancel
        return _reduced(w, value, "sum", f"np.minimum(np.abs({text}), 1000)")
    forms = (
        "np.exp(np.clip({}, -9, 9))",
        "np.log(np.abs({}) + 0.5)",
        "np.tanh({})",
        "np.exp(-np.abs({}))",
        "np.log({})",
        "np.sqrt({})",
        "{} / 7",
    )
    return Statement(w.choice(forms).format(text), value.dims)


_WEIGHTS = {
    binary: 12, cast: 6, unary: 4, stencil: 4, cut: 4, where: 3, pad: 3, reduce: 4, index: 3, extreme: 2,
    clip: 2, compare: 2, stack: 2, transpose: 2, concatenate: 2, loop: 1, helper: 1, branch: 1, new_axis: 1,
    idiom: 6, inset: 1,
}  # fmt: skip
EXACT = [write for write, weight in _WEIGHTS.items() for _ in range(weight)]
