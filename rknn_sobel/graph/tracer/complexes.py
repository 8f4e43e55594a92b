"""Complex arrays, as pairs of real ones. They live inside a spec: no input or output is complex."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rknn_sobel.graph.ir import FLOAT32
from rknn_sobel.graph.tracer import numbers, ufuncs
from rknn_sobel.graph.tracer.array import (
    FUNCTIONS,
    MEMBERS,
    OVERRIDES,
    Array,
    as_array,
    as_node,
    call,
    operand,
)
from rknn_sobel.graph.tracer.functions import methods
from rknn_sobel.graph.tracer.state import Proxy, Refusal, Symbolic

_METHODS = (
    "astype",
    "copy",
    "cumsum",
    "dot",
    "mean",
    "ravel",
    "repeat",
    "squeeze",
    "sum",
    "swapaxes",
    "take",
)


class Complex(NDArrayOperatorsMixin, Symbolic):
    """A view of it is a view of each part, so writes reach its base as they do in NumPy."""

    def __init__(self, real: Array, imag: Array) -> None:
        self.parts = real, imag

    @property
    def real_class(self) -> type:
        return self.dtype.type if self.real.is_scalar else np.ndarray

    def __copy__(self) -> Complex:
        return self.each(Array.copy)

    def label(self, name: str) -> None:
        for part, suffix in zip(self.parts, ("real", "imag"), strict=True):
            part.label(f"{name}_{suffix}")

    @property
    def dtype(self) -> np.dtype:
        return np.promote_types(self.parts[0].dtype, np.complex64)

    @property
    def real(self) -> Array:
        return self.parts[0]

    @real.setter
    def real(self, value: Any) -> None:
        self.parts[0][...] = value

    @property
    def imag(self) -> Array:
        return self.parts[1]

    @imag.setter
    def imag(self, value: Any) -> None:
        self.parts[1][...] = value

    def each(self, function: Callable[[Array], Array]) -> Complex:
        return Complex(*map(function, self.parts))

    def view(self, dtype: Any) -> Array:
        if np.dtype(dtype) != self.real.dtype:
            raise Refusal(f"viewing {self.dtype} as {np.dtype(dtype)}")
        pairs = call("stack", self.parts, -1).reshape(*self.shape[:-1], 2 * self.shape[-1])
        return self.real.viewed(lambda _: self.imag.viewed(lambda _: pairs.node, sure=False).node, sure=False)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size"):
            return getattr(self.real, name)
        if name in ("T", "mT"):
            return self.each(lambda part: getattr(part, name))
        if name in ("reshape", "transpose", "flatten"):
            return lambda *args, **kwargs: self.each(lambda part: getattr(part, name)(*args, **kwargs))
        if name in ("conj", "conjugate"):
            return functools.partial(np.conjugate, self)
        if name in _METHODS:
            return functools.partial(call, name, self)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise Refusal(f"ndarray.{name} of complex values")
        raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")

    def __getitem__(self, key: Any) -> Complex:
        return self.each(lambda part: part[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        for part, new in zip(self.parts, as_complex(value, self.real.dtype).copy().parts, strict=True):
            part[key] = new

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[Complex]:
        return (self[at] for at in range(len(self)))

    __array_ufunc__ = Array.__array_ufunc__
    __array_function__ = Array.__array_function__

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Refusal("a complex value here (take its .real, .imag or abs)")

    __bool__ = __complex__ = __float__ = __array__


def is_complex(value: Any) -> bool:
    """Whether a value is complex or holds what is, or is a complex dtype."""
    if isinstance(value, list | tuple):
        return any(map(is_complex, value))
    if isinstance(value, Proxy):
        value = value._real
    if isinstance(value, np.ndarray | np.generic):
        value = value.dtype
    if isinstance(value, np.dtype):
        return value.kind == "c"
    if isinstance(value, type):
        return issubclass(value, complex | np.complexfloating)
    return isinstance(value, Complex | complex) or (isinstance(value, str) and value.startswith("complex"))


def _split(value: Any) -> tuple[Any, Any]:
    """The parts, of which a real value has no second. Those of a Python number stay weak."""
    if not is_complex(value):
        return value, None
    if isinstance(value, list | tuple):
        value = call("stack", value)
    return value.real, value.imag


def part_type(*values: Any) -> np.dtype:
    """The dtype of each part of a complex result."""
    return np.promote_types(ufuncs.result_type(0.5, *(operand(_split(v)[0]) for v in values)), FLOAT32)


def _parts(*values: Any) -> list[Any]:
    """Each value's two parts, in their common dtype."""
    dtype = part_type(*values)
    return [part for value in values for part in as_complex(value, dtype).parts]


def as_complex(value: Any, dtype: np.dtype) -> Complex:
    if isinstance(value, Complex) and value.real.dtype == dtype:
        return value
    real, imag = _split(value)
    real = Array(as_node(real, dtype))
    return Complex(real, call("zeros_like", real) if imag is None else Array(as_node(imag, dtype)))


# Element-wise. Each takes its operands' parts. A real operand's zeros count, as in NumPy: 0 * inf is NaN.


def _multiply(a: Array, b: Array, c: Array, d: Array) -> Complex:
    return Complex(a * c - b * d, a * d + b * c)


def _divide(a: Array, b: Array, c: Array, d: Array) -> Complex:
    """Smith's algorithm, as in NumPy, which does not overflow on the way."""
    is_flat, is_zero = abs(c) >= abs(d), (c == 0) & (d == 0)
    large, small = np.where(is_flat, c, d), np.where(is_flat, d, c)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    real = np.where(is_flat, a + b * ratio, a * ratio + b) * scale
    imag = np.where(is_flat, b - a * ratio, b * ratio - a) * scale
    return Complex(call("where", is_zero, a / abs(c), real), call("where", is_zero, b / abs(c), imag))


def _absolute(a: Array, b: Array) -> Array:
    """Scaled, as in NumPy, so that it needs no wider dtype. Its square needs no root at all."""
    x, y = abs(a), abs(b)
    large, small = np.maximum(x, y), np.minimum(x, y)
    ratio = small / np.where(large == 0, 1, large)
    result = call("where", (x == np.inf) | (y == np.inf), np.inf, large * np.sqrt(ratio * ratio + 1))
    result.node.square = (a * a + b * b).node
    return result


def _exp(a: Array, b: Array) -> Complex:
    size: Any = np.exp(a)
    return Complex(size * np.cos(b), call("where", b == 0, b, size * np.sin(b)))


def _sqrt(a: Array, b: Array) -> Complex:
    large = np.sqrt(_absolute(a, b) / 2 + abs(a) / 2)
    small = abs(b) / np.where(large == 0, 1, 2 * large)
    imag: Any = np.copysign(np.where(a >= 0, small, large), b)
    return Complex(call("where", a >= 0, large, small), imag)


_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, c, d: Complex(a + c, b + d),
    "subtract": lambda a, b, c, d: Complex(a - c, b - d),
    "multiply": _multiply,
    "divide": _divide,
    "negative": lambda a, b: Complex(-a, -b),
    "positive": lambda a, b: Complex(+a, +b),
    "conjugate": lambda a, b: Complex(+a, -b),
    "square": lambda a, b: _multiply(a, b, a, b),
    "reciprocal": lambda a, b: 1 / Complex(a, b),
    "absolute": _absolute,
    "exp": _exp,
    "log": lambda a, b: Complex(as_array(np.log(_absolute(a, b))), as_array(np.arctan2(b, a))),
    "sqrt": _sqrt,
    "equal": lambda a, b, c, d: (a == c) & (b == d),
    "not_equal": lambda a, b, c, d: (a != c) | (b != d),
    "isnan": lambda a, b: np.isnan(a) | np.isnan(b),
    "isinf": lambda a, b: np.isinf(a) | np.isinf(b),
    "isfinite": lambda a, b: np.isfinite(a) & np.isfinite(b),
}


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, numbers.Number):
        exponent.need_value("a power of complex values")
    if type(exponent) not in (int, float) or exponent not in (0.5, *range(-8, 0), *range(1, 9)):
        raise Refusal("a complex power whose exponent is not a small integer (np.exp and np.log compile)")
    if exponent == 0.5:
        return np.sqrt(base)
    result = functools.reduce(np.multiply, [base] * (abs(int(exponent)) - 1), +base)
    return result if exponent > 0 else 1 / result


def _ufunc(name: str, *operands: Any) -> Any:
    if name == "divide" and not is_complex(operands[1]):
        a, b, c, _ = _parts(*operands)
        return Complex(a * (scale := 1 / c), b * scale)
    return _UFUNCS[name](*_parts(*operands))


# Functions


def _linear(name: str, value: Any, *args: Any, **kwargs: Any) -> Complex:
    """A function that treats both parts of its first argument alike."""
    fills = _split(kwargs.pop("constant_values")) if "constant_values" in kwargs else None
    if kwargs.get("dtype") is not None and is_complex(kwargs["dtype"]):
        value = _converted("asarray", value, kwargs.pop("dtype"))
    is_affine = kwargs.keys() & {"initial", "prepend", "append"} or (name == "diff" and len(args) > 2)
    if is_affine or is_complex([args, list(kwargs.values())]) or kwargs.get("dtype") is not None:
        raise Refusal(f"np.{name} of complex values with these arguments")
    if name in _JOINS:
        parts = _parts(*value)
        halves: Any = parts[::2], parts[1::2]
    else:
        halves = _parts(value)
    options = [{"constant_values": 0 if fill is None else fill} for fill in fills] if fills else [{}, {}]
    real, imag = (call(name, half, *args, **kwargs, **own) for half, own in zip(halves, options, strict=True))
    return Complex(real, imag) if isinstance(real, Array) else type(real)(map(Complex, real, imag))


def _bilinear(product: Callable[..., Array], left: Any, right: Any, *args: Any, **kwargs: Any) -> Complex:
    a, b, c, d = _parts(left, right)

    def times(x: Array, y: Array) -> Array:
        return product(x, y, *args, **kwargs)

    if not is_complex(right):
        return Complex(times(a, c), times(b, c))
    if not is_complex(left):
        return Complex(times(a, c), times(a, d))
    return Complex(times(a, c) - times(b, d), times(a, d) + times(b, c))


def _einsum(equation: str, *operands: Any, **kwargs: Any) -> Complex:
    """It is linear in each operand, so the first complex one is taken apart."""
    at = next(at for at, value in enumerate(operands) if is_complex(value))
    parts = as_complex(operands[at], part_type(*operands)).parts
    real, imag = (call("einsum", equation, *operands[:at], x, *operands[at + 1 :], **kwargs) for x in parts)
    if isinstance(real, Complex):
        return Complex(real.real - imag.imag, real.imag + imag.real)
    return Complex(real, imag)


def _converted(name: str, value: Any, dtype: Any = None, *, copy: bool | None = None) -> Any:
    if dtype is not None and not is_complex(dtype):
        return value != 0 if np.dtype(dtype).kind == "b" else _parts(value)[0].astype(dtype)
    result = as_complex(value, part_type(value) if dtype is None else np.finfo(np.dtype(dtype)).dtype)
    return result.copy() if copy or (copy is None and name != "asarray") else result


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Complex:
    return _converted("asarray", fill_value, dtype).each(lambda part: call("full", shape, part))


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    like = as_array(_split(a)[0])
    dtype = dtype or (a.dtype if is_complex(a) else like.dtype)
    return call("full", like.shape if shape is None else shape, fill_value, dtype)


def _where(condition: Any, x: Any, y: Any) -> Complex:
    a, b, c, d = _parts(x, y)
    return Complex(call("where", condition, a, c), call("where", condition, b, d))


def _angle(z: Any, deg: bool = False) -> Any:
    real, imag = _split(z)
    angle = np.arctan2(0 if imag is None else imag, as_array(real))
    return angle * (180 / np.pi) if deg else angle


_JOINS = ("concatenate", "concat", "stack", "vstack", "hstack", "dstack", "column_stack")
_LINEAR = (
    *("transpose", "permute_dims", "moveaxis", "swapaxes", "expand_dims", "squeeze", "reshape", "ravel"),
    *("flip", "flipud", "fliplr", "rot90", "roll", "repeat", "tile", "pad", "broadcast_to", "copy", "triu"),
    *("tril", "take", "take_along_axis", "split", "array_split", "unstack", "diagonal", "diag", "trace"),
    *("sum", "mean", "cumsum", "diff", "ascontiguousarray", "fft.fftshift", "fft.ifftshift"),
    *("lib.stride_tricks.sliding_window_view", *_JOINS),
)
# By NumPy's name: what takes the place of a function when some argument is complex.
COMPLEX_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_ufunc, name) for name in _UFUNCS},
    **{name: functools.partial(_linear, name) for name in _LINEAR},
    **{name: functools.partial(_converted, name) for name in ("asarray", "array", "astype")},
    **{
        name: functools.partial(_bilinear, functools.partial(call, name))
        for name in ("dot", "tensordot", "inner", "outer", "kron", "convolve")
    },
    "matmul": functools.partial(_bilinear, np.matmul),
    "einsum": _einsum,
    "power": _power,
    "where": _where,
    "full": _full,
    "full_like": _full_like,
    **{
        name: lambda shape, dtype, n=n: _full(shape, n, dtype)
        for name, n in (("zeros", 0), ("empty", 0), ("ones", 1))
    },
    **{
        f"{name}_like": lambda a, dtype=None, n=n, **how: _full_like(a, n, dtype, **how)
        for name, n in (("zeros", 0), ("empty", 0), ("ones", 1))
    },
    "real": lambda val: _split(val)[0],
    "imag": lambda val: _split(val)[1],
    "angle": _angle,
    "iscomplexobj": lambda x: True,
    "isrealobj": lambda x: False,
    "linalg.norm": lambda x, *args, **kwargs: call("linalg.norm", abs(x), *args, **kwargs),
    **{name: lambda a, name=name: getattr(a, name) for name in ("shape", "ndim", "size")},
}


def _override(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not is_complex([args, list(kwargs.values())]):
        return NotImplemented
    (out,) = kwargs.pop("out") if isinstance(kwargs.get("out"), tuple) else (kwargs.pop("out", None),)
    if name not in COMPLEX_FUNCTIONS or (kwargs and name in (*_UFUNCS, "power", "matmul")):
        raise Refusal(f"np.{name} of complex values")
    result = COMPLEX_FUNCTIONS[name](*args, **kwargs)
    if out is None or (out is args[0] and not out.shape):  # a NumPy scalar is not changed in place
        return result
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot cast {result.dtype} to {out.dtype} in place")
    out[...] = result
    return out


OVERRIDES.append(_override)

# The same words, of real arrays.
ufuncs.UFUNCS["conjugate"] = lambda x: ufuncs.promoted(x, for_bool=ufuncs.INT8)[0]
FUNCTIONS.update(
    real=lambda val: as_array(val),
    imag=lambda val: call("zeros_like", val),
    angle=_angle,
    iscomplexobj=lambda x: False,
    isrealobj=lambda x: True,
    conj=as_array,
    conjugate=as_array,
)
MEMBERS.update(real=FUNCTIONS["real"], imag=FUNCTIONS["imag"])
methods("conj", "conjugate")
