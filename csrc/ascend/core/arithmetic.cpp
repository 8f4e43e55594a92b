// The element-wise calls. Integers wrap. Floats follow IEEE 754, and Min and Max pass a NaN on.
#include "internal.h"

namespace emulator {
namespace {

// A float holds a half's sum, product, quotient and root so closely that rounding twice changes nothing.
template <typename T>
auto Widen(T value) {
    if constexpr (kIsFloat<T>) {
        return static_cast<float>(value);
    } else {
        return static_cast<uint32_t>(value);  // unsigned, so that overflow wraps
    }
}

template <typename T>
auto Comparable(T value) {
    if constexpr (kIsFloat<T>) {
        return static_cast<float>(value);
    } else {
        return value;
    }
}

template <typename T>
struct Lanes {
    T* dst;
    const T* a;
    const T* b;
    T scalar;
    int64_t count;

    template <typename Function>
    void Unary(Function function) const {
        T* const out = dst;
        const T* const in = a;
        const int64_t n = count;
        FOR_EACH_LANE(i, n) out[i] = static_cast<T>(function(in[i]));
    }

    template <typename Function>
    void Binary(Function function) const {
        if (b == nullptr) return Unary([function, y = scalar](T x) { return function(x, y); });
        T* const out = dst;
        const T* const left = a;
        const T* const right = b;
        const int64_t n = count;
        FOR_EACH_LANE(i, n) out[i] = static_cast<T>(function(left[i], right[i]));
    }
};

// Huawei promises no correct rounding for Div, Sqrt, Exp and Ln. This lets a test see what one ulp would do.
template <typename T, typename Bits>
void MoveLastBit(T* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
        const T moved =
            __builtin_bit_cast(T, static_cast<Bits>(__builtin_bit_cast(Bits, values[i]) + chip.lastBit));
        if (values[i] != 0 && __builtin_isfinite(Widen(values[i])) && __builtin_isfinite(Widen(moved)))
            values[i] = moved;
    }
}

template <typename T>
void ComputeFloats(Call call, const Lanes<T>& lanes) {
    if (call == Call::Abs) return lanes.Unary([](T x) { return __builtin_fabsf(x); });
    if (call == Call::Div) lanes.Binary([](T x, T y) { return Widen(x) / Widen(y); });
    if (call == Call::Sqrt) lanes.Unary([](T x) { return __builtin_sqrtf(x); });
    if (call == Call::Exp || call == Call::Ln) {
        for (int64_t i = 0; i < lanes.count; ++i) {
            const double x = Widen(lanes.a[i]);
            lanes.dst[i] = static_cast<float>(call == Call::Exp ? __builtin_exp(x) : __builtin_log(x));
        }
    }
    if (chip.lastBit == 0) return;
    if constexpr (sizeof(T) == 2) {
        MoveLastBit<T, uint16_t>(lanes.dst, lanes.count);
    } else {
        MoveLastBit<T, uint32_t>(lanes.dst, lanes.count);
    }
}

template <typename T>
void ComputeIntegers(Call call, const Lanes<T>& lanes) {
    // A signed left shift keeps the sign bit and drops the one below it.
    constexpr uint32_t kSign = __is_signed(T) ? 1u << (8 * sizeof(T) - 1) : 0;
    const int shift = lanes.scalar;
    if (call == Call::And) lanes.Binary([](T x, T y) { return x & y; });
    if (call == Call::Or) lanes.Binary([](T x, T y) { return x | y; });
    if (call == Call::Not) lanes.Unary([](T x) { return ~x; });
    if (call == Call::Abs) lanes.Unary([](T x) { return x < 0 ? -Widen(x) : Widen(x); });
    if (call == Call::ShiftRight) lanes.Unary([shift](T x) { return int64_t{x} >> shift; });
    if (call == Call::ShiftLeft) {
        lanes.Unary([shift](T x) { return (uint64_t{Widen(x)} << shift & ~kSign) | (Widen(x) & kSign); });
    }
}

template <typename T>
void Compute(Call call, const Lanes<T>& lanes) {
    const auto larger = [](T first, T second) {
        const auto x = Comparable(first), y = Comparable(second);
        return ((x > y) | (x != x)) ? x : y;
    };
    const auto smaller = [](T first, T second) {
        const auto x = Comparable(first), y = Comparable(second);
        return ((x < y) | (x != x)) ? x : y;
    };
    if (call == Call::Add || call == Call::Adds)
        return lanes.Binary([](T x, T y) { return Widen(x) + Widen(y); });
    if (call == Call::Mul || call == Call::Muls)
        return lanes.Binary([](T x, T y) { return Widen(x) * Widen(y); });
    if (call == Call::Sub) return lanes.Binary([](T x, T y) { return Widen(x) - Widen(y); });
    if (call == Call::Max || call == Call::Maxs || call == Call::Relu) return lanes.Binary(larger);
    if (call == Call::Min || call == Call::Mins) return lanes.Binary(smaller);
    if constexpr (kIsFloat<T>) {
        ComputeFloats(call, lanes);
    } else {
        ComputeIntegers(call, lanes);
    }
}

Spread SpreadOf(Call call, Type type) {
    if (type == Type::Half || type == Type::Float) return Spread::Everywhere;
    const bool isSigned = type == Type::Int16 || type == Type::Int32;
    switch (call) {
        case Call::Add:
        case Call::Adds:
        case Call::Sub:
        case Call::Mul:
        case Call::Muls:
            return Spread::Upwards;
        case Call::And:
            return Spread::And;
        case Call::Or:
            return Spread::Or;
        case Call::Not:
            return Spread::Same;
        case Call::ShiftLeft:
            return isSigned ? Spread::Upwards : Spread::Left;
        case Call::ShiftRight:
            return isSigned ? Spread::RightSigned : Spread::Right;
        default:
            return Spread::Everywhere;
    }
}

}  // namespace

void Elementwise(Call call, const Local& dst, const Local& a, const Local* b, const void* scalar,
                 int64_t count, Site site) {
    if (!StartCall(call, dst.type, count, site)) return;
    const int size = SizeOf(dst.type);
    const Span result = VectorDestination(dst, count * size);
    const Span first = VectorSource(a, count * size, b ? "the first source" : "the source");
    const Span second = b ? VectorSource(*b, count * size, "the second source") : first;
    CheckSameOrDisjoint(result, first);
    CheckSameOrDisjoint(result, second);

    uint32_t shift = 0;
    if (call == Call::ShiftLeft || call == Call::ShiftRight) {
        memcpy(&shift, scalar, size);
        if (shift > 8u * size) Fail("argument", "the shift must lie in 0..%d", 8 * size);
    }
    Propagate(result, first, b ? &second : nullptr, count, SpreadOf(call, dst.type), shift);
    WithArithmeticType(dst.type, [&](auto zero) {
        using T = decltype(zero);
        Compute<T>(call, {At<T>(result.start), At<T>(first.start), b ? At<T>(second.start) : nullptr,
                          scalar ? Load<T>(scalar) : zero, count});
    });
}

}  // namespace emulator
