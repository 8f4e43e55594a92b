"""Float operations that Halide lacks, or has only inexactly, as Halide expressions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import halide as hl

from rknn_sobel.graph import Range

F16, F32, F64, I32, I64, U32 = hl.Float(16), hl.Float(32), hl.Float(64), hl.Int(32), hl.Int(64), hl.UInt(32)

_LN2_HIGH = 0.693359375  # 9 bits, so that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH


def number(value: float, kind: hl.Type) -> hl.Expr:
    if value == 0 and math.copysign(1, value) < 0:  # Halide takes the constants 0 and -0 for one
        return number(0, kind) * number(-1, kind)
    if kind == F64 or not math.isfinite(value):
        return hl.cast(kind, hl.f64(float(value)))
    return hl.cast(kind, hl.f32(float(value)))


def is_nan(x: hl.Expr) -> hl.Expr:
    """Halide's own copies its operand as a tree, which takes exponential time where values are shared."""
    return hl.logical_not(x == x)


def whole(op: str, x: hl.Expr, values: Range, has_rounding: bool) -> hl.Expr:
    """``floor``, ``ceil`` or ``rint``. With no instruction for them, Halide would call libm each time."""
    if has_rounding:
        return {"floor": hl.floor, "ceil": hl.ceil, "rint": hl.round}[op](x)
    kind = x.type()
    size = 2.0 ** (23 if kind == F32 else 52)  # from here on, every value is whole
    shift, one = hl.select(x < number(0, kind), number(-size, kind), number(size, kind)), number(1, kind)
    near = (x + shift) - shift
    if values.magnitude >= size:
        near = hl.select(hl.abs(x) < number(size, kind), near, x)
    if op == "rint":
        return near
    return hl.select(near > x, near - one, near) if op == "floor" else hl.select(near < x, near + one, near)


def fmod(a: hl.Expr, b: hl.Expr, dividend: Range, divisor: Range) -> hl.Expr:
    """C's ``fmod``, exactly."""
    x, y = hl.abs(hl.cast(F64, a)), hl.abs(hl.cast(F64, b))
    if a.type() == F64:
        rest = _fmod_of_doubles(x, y)
    else:
        # Long division in float64, which has room for 28 bits of quotient at a time.
        least = max(divisor.low, -divisor.high, 2.0**divisor.step)
        bits = math.log2(max(min(dividend.magnitude, 2.0**128) / least, 2))
        rest = x
        for digit in reversed(range(math.ceil(bits / 28))):
            unit = y * number(2.0 ** (28 * digit), F64)
            rest = rest - hl.floor(rest / unit) * unit
    infinity = number(math.inf, F64)
    rest = hl.select((x < infinity) & (y > number(0, F64)), hl.select(x < y, x, rest), number(math.nan, F64))
    rest = hl.cast(a.type(), rest)
    return hl.select(a < number(0, a.type()), rest * number(-1, a.type()), rest)


def _fmod_of_doubles(x: hl.Expr, y: hl.Expr) -> hl.Expr:
    """With x = m * 2**e and y = n * 2**f, the remainder is (m * 2**(e - f) mod n) * 2**f."""

    def parts(value: hl.Expr) -> tuple[hl.Expr, hl.Expr]:
        bits = hl.reinterpret(I64, value)
        exponent = hl.max(bits >> 52, 1)
        return bits - ((exponent - 1) << 52), exponent

    (m, e), (n, f) = parts(x), parts(y)
    n = hl.max(n, 1)

    def times(p: hl.Expr, q: hl.Expr) -> hl.Expr:
        """The quotient's estimate is off by a few at most, so the products may wrap around."""
        estimate = hl.cast(I64, hl.cast(F64, p) * hl.cast(F64, q) / hl.cast(F64, n))
        return hl.i64(hl.u64(p) * hl.u64(q) - hl.u64(estimate) * hl.u64(n)) % n

    gap, power = hl.max(e - f, 0), hl.i64(1)
    for bit in reversed(range(11)):
        power = (times(power, power) << ((gap >> bit) & 1)) % n
    return hl.cast(F64, times(m % n, power)) * number(2.0**-52, F64) * hl.reinterpret(F64, f << 52)


def approximate(op: str, *args: hl.Expr) -> hl.Expr:
    """Within a few units of the last place. Halide's own float32 ``exp``, ``log`` and ``pow`` are not."""
    if args[0].type() == F32 and op in _VECTORISED:
        return _VECTORISED[op](*args)
    if op == "pow":
        return hl.cast(args[0].type(), hl.pow(*(hl.cast(F64, arg) for arg in args)))
    return getattr(hl, op)(*args)


def _polynomial(x: hl.Expr, coefficients: Sequence[float]) -> hl.Expr:
    """The constant term comes first."""
    total = number(coefficients[-1], F32)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + number(coefficient, F32)
    return total


def _power_of_two(exponent: hl.Expr) -> hl.Expr:
    return hl.reinterpret(F32, (exponent + 127) << 23)


def _exp_parts(x: hl.Expr) -> tuple[hl.Expr, hl.Expr]:
    """k and p such that exp(x) = 2**k * (1 + p). The sum with ``shift`` has k in its low bits."""
    shift = 1.5 * 2**23
    shifted = x * number(1 / math.log(2), F32) + shift
    k = shifted - shift
    r = (x - k * _LN2_HIGH) - k * number(_LN2_LOW, F32)
    p = r + r * r * _polynomial(r, [1 / math.factorial(n) for n in range(2, 8)])
    return hl.cast(I32, hl.reinterpret(U32, shifted) - hl.reinterpret(U32, number(shift, F32))), p


def _exp(x: hl.Expr) -> hl.Expr:
    k, p = _exp_parts(hl.select(x < -105.0, -105.0, hl.select(x > 89.0, 89.0, x)))
    return (p + 1.0) * _power_of_two(k >> 1) * _power_of_two(k - (k >> 1))  # in two, to reach both ends


def _tanh(x: hl.Expr) -> hl.Expr:
    size = hl.abs(x)
    k, p = _exp_parts(hl.select(size > 10.0, 10.0, size) * 2.0)
    scale = _power_of_two(k)
    less_one = scale * p + (scale - 1.0)
    return with_sign_of(x, less_one / (less_one + 2.0))


def _log(x: hl.Expr) -> hl.Expr:
    """x = m * 2**e with m near 1, and log(m) = 2 * atanh((m - 1) / (m + 1))."""
    tiny = x < number(2.0**-126, F32)
    bits = hl.reinterpret(U32, hl.select(tiny, x * 2.0**24, x))
    exponent = hl.cast(I32, bits - hl.reinterpret(U32, number(math.sqrt(0.5), F32))) >> 23
    m = hl.reinterpret(F32, bits - (hl.cast(U32, exponent) << 23))
    e = hl.cast(F32, exponent - hl.select(tiny, 24, 0))
    s = (m - 1.0) / (m + 1.0)
    series = s * 2.0 + s * (s * s) * _polynomial(s * s, [2 / n for n in (3, 5, 7, 9)])
    result = e * _LN2_HIGH + (series + e * number(_LN2_LOW, F32))
    special = hl.select(x == 0.0, number(-math.inf, F32), hl.select(x < 0.0, number(math.nan, F32), x))
    return hl.select((x > 0.0) & (x < number(math.inf, F32)), result, special)


def _atan(x: hl.Expr) -> hl.Expr:
    """The angle is measured from the nearest of 0, π/4 and π/2, where Taylor's series is short."""
    size = hl.abs(x)
    far, middle = size > number(1 + math.sqrt(2), F32), size > number(math.sqrt(2) - 1, F32)
    t = hl.select(far, -1.0, middle, size - 1.0, size) / hl.select(far, size, middle, size + 1.0, 1.0)
    start = hl.select(far, number(math.pi / 2, F32), middle, number(math.pi / 4, F32), 0.0)
    series = t + t * (t * t) * _polynomial(t * t, [(-1) ** n / (2 * n + 1) for n in range(1, 9)])
    return with_sign_of(x, start + series)


def with_sign_of(x: hl.Expr, size: hl.Expr) -> hl.Expr:
    return hl.reinterpret(F32, hl.reinterpret(U32, size) | (hl.reinterpret(U32, x) >> 31 << 31))


_VECTORISED = {"exp": _exp, "log": _log, "tanh": _tanh, "atan": _atan}
