// Cast. Every source is first made a float, which holds it exactly, unless it is an int32.
#include "internal.h"

namespace emulator {
namespace {

using AscendC::RoundMode;

constexpr float kLargestHalf = 65504.0f;

alignas(64) float staged[kMaxUbBytes / 2];

// Rounds `exact` to the float type T, whose nearest value is `nearest`, in any mode.
template <typename T, typename Bits>
T RoundDirected(double exact, T nearest, RoundMode mode) {
    const auto magnitude = [](Bits bits) {
        return __builtin_fabs(static_cast<float>(__builtin_bit_cast(T, bits)));
    };
    const Bits bits = __builtin_bit_cast(Bits, nearest);
    const double size = __builtin_fabs(exact);
    if (exact != exact || magnitude(bits) == size) return nearest;
    const Bits inward = magnitude(bits) > size ? bits - 1 : bits;
    const Bits outward = inward + 1;
    bool goesOutward = bits == outward;
    if (mode == RoundMode::CAST_TRUNC) goesOutward = false;
    if (mode == RoundMode::CAST_FLOOR) goesOutward = exact < 0;
    if (mode == RoundMode::CAST_CEIL) goesOutward = exact > 0;
    if (mode == RoundMode::CAST_ODD) goesOutward = inward % 2 == 0;
    if (mode == RoundMode::CAST_ROUND && size - magnitude(inward) == magnitude(outward) - size)
        goesOutward = true;
    return __builtin_bit_cast(T, goesOutward ? outward : inward);
}

bool IsNearestEven(RoundMode mode) { return mode == RoundMode::CAST_NONE || mode == RoundMode::CAST_RINT; }

template <typename T>
void Stage(const T* src, int64_t count) {
    FOR_EACH_LANE(i, count) staged[i] = static_cast<float>(src[i]);
}

void RoundStagedToIntegers(RoundMode mode, int64_t count) {
    if (IsNearestEven(mode))
        FOR_EACH_LANE(i, count) staged[i] = __builtin_rintf(staged[i]);
    if (mode == RoundMode::CAST_FLOOR)
        FOR_EACH_LANE(i, count) staged[i] = __builtin_floorf(staged[i]);
    if (mode == RoundMode::CAST_CEIL)
        FOR_EACH_LANE(i, count) staged[i] = __builtin_ceilf(staged[i]);
    if (mode == RoundMode::CAST_ROUND)
        FOR_EACH_LANE(i, count) staged[i] = __builtin_roundf(staged[i]);
    if (mode == RoundMode::CAST_TRUNC)
        FOR_EACH_LANE(i, count) staged[i] = __builtin_truncf(staged[i]);
}

float ClampOrZero(float value, float low, float high) {
    return value != value ? 0 : Smaller(Larger(value, low), high);
}

template <typename T>
void StoreSaturated(T* dst, float low, float high, int64_t count) {
    FOR_EACH_LANE(i, count) dst[i] = static_cast<int32_t>(ClampOrZero(staged[i], low, high));
}

void StoreInt32(int32_t* dst, int64_t count) {
    constexpr float kLimit = 2147483648.0f;
    constexpr float kLargestBelowLimit = 2147483520.0f;
    FOR_EACH_LANE(i, count) {
        const int32_t clamped = ClampOrZero(staged[i], -kLimit, kLargestBelowLimit);
        dst[i] = staged[i] >= kLimit ? INT32_MAX : clamped;
    }
}

void StoreHalf(half* dst, RoundMode mode, int64_t count) {
    if (chip.castToHalfSaturates)
        FOR_EACH_LANE(i, count) staged[i] = ClampOrZero(staged[i], -kLargestHalf, kLargestHalf);
    FOR_EACH_LANE(i, count) dst[i] = static_cast<half>(staged[i]);
    for (int64_t i = 0; !IsNearestEven(mode) && i < count; ++i)
        dst[i] = RoundDirected<half, uint16_t>(staged[i], dst[i], mode);
}

void Int32ToFloat(float* dst, const int32_t* src, RoundMode mode, int64_t count) {
    if (IsNearestEven(mode)) {
        FOR_EACH_LANE(i, count) dst[i] = static_cast<float>(src[i]);
        return;
    }
    for (int64_t i = 0; i < count; ++i)
        dst[i] = RoundDirected<float, uint32_t>(src[i], static_cast<float>(src[i]), mode);
}

void Convert(const Local& dst, const Local& src, RoundMode mode, int64_t count) {
    if (src.type == Type::Int32 && dst.type == Type::Float) {
        return Int32ToFloat(At<float>(dst.start), At<int32_t>(src.start), mode, count);
    }
    // An int32 that a float cannot hold exactly saturates an int16 either way.
    if (src.type == Type::Int8) {
        Stage(At<int8_t>(src.start), count);
    } else if (src.type == Type::Uint8) {
        Stage(At<uint8_t>(src.start), count);
    } else {
        WithArithmeticType(src.type, [&](auto zero) { Stage(At<decltype(zero)>(src.start), count); });
    }

    if (dst.type == Type::Half) return StoreHalf(At<half>(dst.start), mode, count);
    if (dst.type != Type::Float || src.type == Type::Float) RoundStagedToIntegers(mode, count);
    switch (dst.type) {
        case Type::Int8:
            return StoreSaturated(At<int8_t>(dst.start), INT8_MIN, INT8_MAX, count);
        case Type::Uint8:
            return StoreSaturated(At<uint8_t>(dst.start), 0, UINT8_MAX, count);
        case Type::Int16:
            return StoreSaturated(At<int16_t>(dst.start), INT16_MIN, INT16_MAX, count);
        case Type::Int32:
            return StoreInt32(At<int32_t>(dst.start), count);
        case Type::Float:
            memcpy(At<float>(dst.start), staged, count * sizeof(float));
            return;
        default:
            Fail("dtype", "the emulator does not cast to %s", NameOf(dst.type));
    }
}

}  // namespace

void Cast(const Local& dst, const Local& src, RoundMode mode, int64_t count, Site site) {
    if (!StartCast(src.type, dst.type, mode, count, site)) return;
    const Span result = VectorDestination(dst, count * SizeOf(dst.type));
    const Span source = VectorSource(src, count * SizeOf(src.type), "the source");
    CheckSameOrDisjoint(result, source);
    Propagate(result, source, nullptr, count, Spread::Everywhere);
    Convert(dst, src, mode, count);
}

}  // namespace emulator
