/* The functions of floats, for vectors of RS_LANES. It is included once for each width that a kernel has.
 *
 * Each is a series on a reduced argument, within 3 units in the last place. What is rare, such as the sine of
 * a huge angle, goes to the C library lane by lane. */
#define RS_JOIN_(a, b) a##x##b
#define RS_JOIN(a, b) RS_JOIN_(a, b)
#define RS_SHARED RS_INLINE __attribute__((overloadable))
#define RS_EACH(function, type, ...)                                                              \
    ({                                                                                            \
        type rs_result;                                                                           \
        for (int lane = 0; lane < RS_COUNT(rs_result); lane++) rs_result[lane] = function(__VA_ARGS__); \
        rs_result;                                                                                \
    })
#define RS_ANY(mask) __builtin_expect(__builtin_reduce_or(mask) != 0, 0)
#define RS_BY_REGISTER(bytes, instruction, first, second)                                          \
    ({                                                                                             \
        typedef T rs_register __attribute__((vector_size(bytes)));                                 \
        union { F all; rs_register parts[sizeof(F) / bytes]; } rs_a = {first}, rs_b = {second};    \
        RS_UNROLL for (int at = 0; at < sizeof(F) / bytes; at++)                                   \
            rs_a.parts[at] = (rs_register)instruction(rs_a.parts[at], rs_b.parts[at]);             \
        rs_a.all;                                                                                  \
    })
#define RS_MAX_PS(a, b) __builtin_ia32_maxps512(a, b, 4) /* 4: the rounding mode stays */
#define RS_MIN_PS(a, b) __builtin_ia32_minps512(a, b, 4)
#define RS_MAX_PD(a, b) __builtin_ia32_maxpd512(a, b, 4)
#define RS_MIN_PD(a, b) __builtin_ia32_minpd512(a, b, 4)
#define RS_SCALE_PS(a, b) __builtin_ia32_scalefps512_mask(a, b, a, -1, 4)
#define RS_SCALE_PD(a, b) __builtin_ia32_scalefpd512_mask(a, b, a, -1, 4)
#define RS_NEAREST_PS(a, b) __builtin_ia32_cvtps2dq(a)
#define RS_NEAREST_PS256(a, b) __builtin_ia32_cvtps2dq256(a)
#define RS_NEAREST_PS512(a, b) __builtin_ia32_cvtps2dq512_mask(a, (int __attribute__((vector_size(64))))b, -1, 4)

RS_VECTOR(f32, RS_LANES);
RS_VECTOR(f64, RS_LANES);
RS_VECTOR(i32, RS_LANES);
RS_VECTOR(i64, RS_LANES);
#define RS_FLOATS RS_JOIN(f32, RS_LANES)
#define RS_INTS RS_JOIN(i32, RS_LANES)
#define RS_DOUBLES RS_JOIN(f64, RS_LANES)
#define RS_LONGS RS_JOIN(i64, RS_LANES)

#define RS_IS_DOUBLE 1
#include "rs_math_any.h"
#define RS_IS_DOUBLE 0
#include "rs_math_any.h"

#define F RS_FLOATS
#define I RS_INTS
#define D RS_DOUBLES

RS_SHARED D rs_fmod(D x, D y) { return RS_EACH(__builtin_fmod, D, x[lane], y[lane]); }

#if defined(__aarch64__) && RS_LANES >= 4
/* Conversions that saturate, and give 0 for NaN. 34 and 50 are clang's codes for int32x4_t and uint32x4_t. */
RS_VECTOR(u32, RS_LANES);
#define T f32
#define RS_SATURATING(name, type, instruction) \
    RS_SHARED RS_JOIN(type, RS_LANES) name(F x) { return RS_BITS(RS_BY_REGISTER(16, instruction, x, x), RS_JOIN(type, RS_LANES)); }
#define RS_FCVTNS(a, b) __builtin_neon_vcvtnq_s32_v(RS_NEON(a), 34)
#define RS_FCVTNU(a, b) __builtin_neon_vcvtnq_u32_v(RS_NEON(a), 50)
#define RS_FCVTZS(a, b) __builtin_neon_vcvtq_s32_v(RS_NEON(a), 34)
#define RS_FCVTZU(a, b) __builtin_neon_vcvtq_u32_v(RS_NEON(a), 50)
RS_SATURATING(rs_nearest_i32, i32, RS_FCVTNS)
RS_SATURATING(rs_nearest_u32, u32, RS_FCVTNU)
RS_SATURATING(rs_truncated_i32, i32, RS_FCVTZS)
RS_SATURATING(rs_truncated_u32, u32, RS_FCVTZU)
#undef T
#endif

RS_SHARED D rs_to_double(RS_LONGS x) {
#ifdef __AVX512DQ__
    return RS_CONVERT(x, D);
#else /* Each half becomes the last bits of a float64, and only their sum is rounded. */
    const D high = RS_BITS(((x >> 32) & 0xffffffff) ^ 0x4530000080000000, D);
    return high - (0x1p84 + 0x1p63 + 0x1p52) + RS_BITS((x & 0xffffffff) | 0x4330000000000000, D);
#endif
}

/* A float64 that is a float32, and rounds to the same float16 as x. An inexact one is made odd, so no tie. */
RS_SHARED D rs_round_to_odd(D x) {
    const RS_LONGS bits = RS_BITS(x, RS_LONGS), dropped = 0x1fffffff;
    return RS_BITS((bits | ((bits & dropped) + dropped)) & ~dropped, D);
}

/* 2^(y*e) * m^y. The product with y's high bits is exact, and a small y hardly magnifies the error of log(m). */
RS_SHARED D rs_pow(D x, D y) {
    if (RS_ANY(!(x > 0x1p-200) | !(x < 0x1p200) | !(__builtin_elementwise_abs(y) <= 4)))
        return RS_EACH(__builtin_pow, D, x[lane], y[lane]);
    D e;
    const D m = rs_mantissa(x, &e), high = RS_BITS(RS_BITS(y, RS_LONGS) & -256, D), n = rs_rint(high * e);
    return rs_scaled(rs_exp(rs_fma(high * e - n + (y - high) * e, (D)0.6931471805599453, y * rs_log(m))), n);
}

/* In float64, whose spare bits take the error that y multiplies. */
RS_SHARED F rs_pow(F x, F y) {
    const F size = __builtin_elementwise_abs(x), huge = __builtin_inff();
    if (RS_ANY(!(size < huge) | !(__builtin_elementwise_abs(y) < 0x1p24f)))
        return RS_EACH(__builtin_pow, F, x[lane], y[lane]);
    F exponent;
    const F m = rs_mantissa(size, &exponent);
    const D s = RS_CONVERT(m - 1, D) / (RS_CONVERT(m, D) + 1);
    const D series = RS_SERIES(s * s, 1, 1 / 3., 1 / 5., 1 / 7., 1 / 9., 1 / 11.);
    const D log2 = rs_fma(s * 2.8853900817779268, series, RS_CONVERT(exponent, D));
    const D scaled = rs_within(RS_CONVERT(y, D) * log2, -160, 160), n = rs_rint(scaled);
    const F near = rs_exp_near_zero(RS_CONVERT((scaled - n) * 0.6931471805599453, F));
    const F power = size == 0 ? (y < 0 ? huge : (F)0) : rs_scaled(near, RS_CONVERT(n, F));
    const I whole = RS_CONVERT(y, I), is_whole = RS_CONVERT(whole, F) == y;
    const F result = RS_BITS(RS_BITS(power, I) | (whole << 31 & is_whole & RS_BITS(x, I)), F);
    return y == 0 ? (F)1 : (x < 0) & ~is_whole ? (F)__builtin_nanf("") : result;
}

/* A small quotient's product is exact in a fused multiply-add, or in float64. Rounding may make it one too large. */
RS_SHARED F rs_fmod(F x, F y) {
    const F size = __builtin_elementwise_abs(x), divisor = __builtin_elementwise_abs(y);
    if (RS_ANY(!(size < divisor * 0x1p24f) | !(divisor < __builtin_inff())))
        return RS_EACH(__builtin_fmod, F, x[lane], y[lane]);
#ifdef RS_HAS_FMA
    const F rest = rs_fma(-rs_floor(size / divisor), divisor, size);
    return __builtin_elementwise_copysign(rest < 0 ? rest + divisor : rest, x);
#else
    const D a = RS_CONVERT(size, D), b = RS_CONVERT(divisor, D);
    return __builtin_elementwise_copysign(RS_CONVERT(a - rs_floor(a / b) * b, F), x);
#endif
}

#undef F
#undef I
#undef D
#undef RS_LANES
