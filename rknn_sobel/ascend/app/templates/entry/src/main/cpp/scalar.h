// NumPy's arithmetic on one element: integers wrap around, and each float16 step is rounded.
#pragma once

#include <math.h>
#include <stdint.h>

using half = _Float16;

template <typename T, typename U>
constexpr bool kIs = __is_same(T, U);

template <typename T>
constexpr bool kIsFloat = kIs<T, half> || kIs<T, float> || kIs<T, double>;

// The type to compute in. Unsigned overflow is defined, and signed overflow is not.
template <typename T>
auto Wide(T a) {
    if constexpr (kIs<T, half>) {
        return static_cast<float>(a);
    } else if constexpr (kIsFloat<T>) {
        return a;
    } else {
        return static_cast<uint64_t>(a);
    }
}

#define UNARY(name, result)            \
    template <typename T>              \
    T name(T a) {                      \
        return static_cast<T>(result); \
    }
#define BINARY(name, result)           \
    template <typename T>              \
    T name(T a, T b) {                 \
        return static_cast<T>(result); \
    }

BINARY(Add, Wide(a) + Wide(b))
BINARY(Sub, Wide(a) - Wide(b))
BINARY(Mul, Wide(a) * Wide(b))
BINARY(Div, Wide(a) / Wide(b))
BINARY(Fmod, fmod(Wide(a), Wide(b)))
BINARY(Floordiv, a / b - (a % b != 0 && (a < 0) != (b < 0)))
BINARY(Mod, a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0))
BINARY(Min, a < b || a != a ? a : b)
BINARY(Max, a > b || a != a ? a : b)
BINARY(And, a& b)
BINARY(Or, a | b)
BINARY(Xor, a ^ b)
BINARY(Shl, Wide(a) << b)
BINARY(Shr, a >> b)
BINARY(Pow, pow(Wide(a), Wide(b)))
BINARY(Atan2, atan2(Wide(a), Wide(b)))
UNARY(Neg, -Wide(a))
UNARY(Abs, a <= T(0) ? 0 - Wide(a) : Wide(a))
UNARY(Not, (kIs<T, bool> ? !a : ~Wide(a)))
UNARY(Sqrt, sqrt(Wide(a)))
UNARY(Floor, floor(Wide(a)))
UNARY(Ceil, ceil(Wide(a)))
UNARY(Rint, rint(Wide(a)))
UNARY(Exp, exp(Wide(a)))
UNARY(Log, log(Wide(a)))
UNARY(Tanh, tanh(Wide(a)))
UNARY(Sin, sin(Wide(a)))
UNARY(Cos, cos(Wide(a)))
UNARY(Tan, tan(Wide(a)))
UNARY(Atan, atan(Wide(a)))

#undef UNARY
#undef BINARY

// A float that does not fit an integer type may give any value, but must not be undefined behaviour.
template <typename To, typename From>
To Cast(From a) {
    if constexpr (kIsFloat<From> && !kIsFloat<To>) {
        return static_cast<To>(fabs(Wide(a)) < 0x1p63 ? static_cast<int64_t>(a) : 0);
    } else {
        return static_cast<To>(a);
    }
}

// The indices of np.pad's "edge" and "reflect".
template <typename T>
T Clamp(T index, T size) {
    return Max<T>(Min<T>(index, size - 1), 0);
}

template <typename T>
T Reflect(T index, T size) {
    const T period = Max<T>(2 * size - 2, 1);
    return Min<T>(Mod(index, period), period - Mod(index, period));
}
