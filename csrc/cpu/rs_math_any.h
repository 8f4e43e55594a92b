/* The part of rs_math.h that float32 and float64 share. F is the vector, and I the integers of its size. */
#if RS_IS_DOUBLE
#define T f64
#define F RS_DOUBLES
#define I RS_LONGS
#define RS_SIZE 8
#define RS_DIGITS 52
#define RS_BIAS 1023
#define RS_LN2_HIGH 0x1.62e42feep-1 /* so few bits that its product with an exponent is exact */
#define RS_LN2_LOW 0x1.a39ef35793c76p-33
#define RS_EXP_LIMIT 750
#else
#define T f32
#define F RS_FLOATS
#define I RS_INTS
#define RS_SIZE 4
#define RS_DIGITS 23
#define RS_BIAS 127
#define RS_LN2_HIGH 0x1.63p-1f
#define RS_LN2_LOW -2.12194440e-4f
#define RS_EXP_LIMIT 105
#endif
#define RS_WHOLE ((T)((u64)1 << RS_DIGITS)) /* from here on, every value is whole */

/* A polynomial, the constant term first. */
#define RS_SERIES(x, ...) rs_series(x, (const f64[]){__VA_ARGS__}, sizeof((const f64[]){__VA_ARGS__}) / 8)

/* A long one goes as two, of the even and the odd powers, which the CPU works on at the same time. */
RS_SHARED F rs_series(F x, const f64 *terms, int count) {
    const int step = count > 8 ? 2 : 1;
    F totals[2];
    RS_UNROLL for (int at = count - 1; at >= 0; at--) {
        const F term = (T)terms[at];
        totals[at % step] = at + step >= count ? term : rs_fma(totals[at % step], step > 1 ? x * x : x, term);
    }
    return step > 1 ? rs_fma(totals[1], x, totals[0]) : totals[0];
}

#ifdef __arm__ /* which has no instruction for these */
RS_SHARED F rs_rint(F x) {
    const F size = __builtin_elementwise_abs(x);
    return size < RS_WHOLE ? __builtin_elementwise_copysign(size + RS_WHOLE - RS_WHOLE, x) : x;
}
RS_SHARED F rs_floor(F x) { return rs_rint(x) > x ? rs_rint(x) - 1 : rs_rint(x); }
RS_SHARED F rs_ceil(F x) { return -rs_floor(-x); }
#else
RS_SHARED F rs_rint(F x) { return __builtin_elementwise_roundeven(x); }
RS_SHARED F rs_floor(F x) { return __builtin_elementwise_floor(x); }
RS_SHARED F rs_ceil(F x) { return __builtin_elementwise_ceil(x); }
#endif

/* An instruction of x86, on each register of two vectors. Vectors shorter than a register have none. */
#undef RS_X86
#if defined(__AVX512F__) && RS_LANES * RS_SIZE >= 64
#define RS_X86(name, wide, ...) RS_BY_REGISTER(64, wide, __VA_ARGS__)
#elif defined(__AVX__) && RS_LANES * RS_SIZE >= 32
#define RS_X86(name, wide, ...) RS_BY_REGISTER(32, name##256, __VA_ARGS__)
#elif defined(__SSE2__) && RS_LANES * RS_SIZE >= 16
#define RS_X86(name, wide, ...) RS_BY_REGISTER(16, name, __VA_ARGS__)
#endif

/* These give b if either is a NaN, as x86's own instructions do. */
#if defined(RS_X86) && RS_IS_DOUBLE
RS_SHARED F rs_max_or_second(F a, F b) { return RS_X86(__builtin_ia32_maxpd, RS_MAX_PD, a, b); }
RS_SHARED F rs_min_or_second(F a, F b) { return RS_X86(__builtin_ia32_minpd, RS_MIN_PD, a, b); }
#elif defined(RS_X86)
RS_SHARED F rs_max_or_second(F a, F b) { return RS_X86(__builtin_ia32_maxps, RS_MAX_PS, a, b); }
RS_SHARED F rs_min_or_second(F a, F b) { return RS_X86(__builtin_ia32_minps, RS_MIN_PS, a, b); }
#else
RS_SHARED F rs_max_or_second(F a, F b) { return a > b ? a : b; }
RS_SHARED F rs_min_or_second(F a, F b) { return a < b ? a : b; }
#endif

/* A NaN in either gives one. */
RS_SHARED F rs_maximum(F a, F b) { return a != a ? a : rs_max_or_second(a, b); }
RS_SHARED F rs_minimum(F a, F b) { return a != a ? a : rs_min_or_second(a, b); }

/* The nearest int32, which there must be. */
#if defined(RS_X86) && !RS_IS_DOUBLE
RS_SHARED I rs_nearest(F x) { return RS_BITS(RS_X86(RS_NEAREST_PS, RS_NEAREST_PS512, x, x), I); }
#elif defined(__arm__) && !RS_IS_DOUBLE
RS_SHARED I rs_nearest(F x) { return RS_CONVERT(x + RS_WHOLE * 3 / 2 - RS_WHOLE * 3 / 2, I); }
#else
RS_SHARED RS_INTS rs_nearest(F x) { return RS_CONVERT(rs_rint(x), RS_INTS); }
#endif

/* Its last bits are the whole number that is nearest to x / ln(2). */
RS_SHARED F rs_exp_shifted(F x) { return rs_fma(x, (F)(T)1.4426950408889634, (F)(RS_WHOLE * 3 / 2)); }

/* r such that exp(x) = 2^n * exp(r). A NaN stays one. */
RS_SHARED F rs_exp_reduced(F x, F *n) {
    *n = rs_exp_shifted(x) - RS_WHOLE * 3 / 2;
    return rs_fma(*n, (F)-RS_LN2_LOW, rs_fma(*n, (F)-RS_LN2_HIGH, x));
}

/* p such that exp(x) = 2^n * (1 + p). */
RS_SHARED F rs_exp_parts(F x, F *n) {
    const F r = rs_exp_reduced(x, n);
#if RS_IS_DOUBLE
    return rs_fma(r * r, RS_SERIES(r, 0.5, 1 / 6., 1 / 24., 1 / 120., 1 / 720., 1 / 5040., 1 / 40320., 1 / 362880.,
                                   1 / 3628800., 1 / 39916800., 1 / 479001600., 1 / 6227020800.), r);
#else
    return rs_fma(r * r, RS_SERIES(r, 0.5, 1 / 6., 1 / 24., 1 / 120., 1 / 720., 1 / 5040.), r);
#endif
}

/* x * 2^n, for a whole n. Two factors reach both ends of the range. */
RS_SHARED F rs_scaled(F x, F n) {
#if defined(__AVX512F__) && RS_LANES * RS_SIZE >= 64 && RS_IS_DOUBLE
    return RS_BY_REGISTER(64, RS_SCALE_PD, x, n);
#elif defined(__AVX512F__) && RS_LANES * RS_SIZE >= 64
    return RS_BY_REGISTER(64, RS_SCALE_PS, x, n);
#else
    const I whole = RS_BITS(n + RS_WHOLE * 3 / 2, I) - RS_BITS((F)(RS_WHOLE * 3 / 2), I), half = whole >> 1;
    return x * RS_BITS((half + RS_BIAS) << RS_DIGITS, F) * RS_BITS((whole - half + RS_BIAS) << RS_DIGITS, F);
#endif
}

RS_SHARED F rs_within(F x, T low, T high) {
    x = low > x ? (F)low : x;
    return high < x ? (F)high : x;
}

#if !RS_IS_DOUBLE /* fitted for the least relative error up to ln(2) / 2, which saves a term */
RS_SHARED F rs_exp_near_zero(F r) {
#ifdef __x86_64__ /* in pairs of terms, since one chain would leave it waiting */
    const F square = r * r, last = rs_fma(square, (F)0.00138145599f, RS_SERIES(r, 0.0416683899, 0.00836873567));
    return rs_fma(square, rs_fma(square, last, RS_SERIES(r, 0.499999934, 0.166665205)), r + 1);
#else
    return RS_SERIES(r, 1, 1, 0.499999934, 0.166665205, 0.0416683899, 0.00836873567, 0.00138145599);
#endif
}
#endif

RS_SHARED F rs_exp(F x) {
    F n;
#if !RS_IS_DOUBLE && RS_LANES >= 8 && defined(__AVX2__) && !defined(__AVX512F__)
    /* Where the result is a normal number, n is simply added to its exponent. */
    if (!RS_ANY(!(__builtin_elementwise_abs(x) < 86))) {
        const F near = rs_exp_near_zero(rs_exp_reduced(x, &n));
        return RS_BITS(RS_BITS(near, I) + (RS_BITS(rs_exp_shifted(x), I) << RS_DIGITS), F);
    }
#endif
    x = rs_within(x, -RS_EXP_LIMIT, RS_EXP_LIMIT);
#if RS_IS_DOUBLE
    const F power = rs_exp_parts(x, &n) + 1;
#else
    const F power = rs_exp_near_zero(rs_exp_reduced(x, &n));
#endif
    return rs_scaled(power, n);
}

RS_SHARED F rs_expm1(F x) {
    F n;
    const F p = rs_exp_parts(rs_within(x, -RS_DIGITS, RS_EXP_LIMIT), &n), scale = rs_scaled((F)1, n - 1);
    const F result = n > RS_DIGITS ? rs_scaled(p + 1, n) : rs_fma(scale, p, scale - (T)0.5) * 2;
    return x == 0 ? x : result;
}

RS_SHARED F rs_tanh(F x) {
    F n;
    const F p = rs_exp_parts(rs_within(__builtin_elementwise_abs(x), 0, RS_DIGITS / 2) * 2, &n);
    const F scale = rs_scaled((F)1, n), less_one = rs_fma(scale, p, scale - 1);
    return __builtin_elementwise_copysign(less_one / (less_one + 2), x);
}

/* m near 1 such that x = m * 2^e, for a positive x. */
RS_SHARED F rs_mantissa(F x, F *e) {
    const I tiny = x < RS_BITS((I)1 << RS_DIGITS, F), bits = RS_BITS(tiny ? x * RS_WHOLE : x, I);
    const I exponent = (bits - RS_BITS((F)(T)0.7071067811865476, I)) >> RS_DIGITS;
    *e = RS_CONVERT(RS_CONVERT(exponent - (tiny & RS_DIGITS), RS_INTS), F);
    return RS_BITS(bits - (exponent << RS_DIGITS), F);
}

/* log(m) = 2 * atanh((m - 1) / (m + 1)). */
RS_SHARED F rs_log(F x) {
    F e;
    const F m = rs_mantissa(x, &e), s = (m - 1) / (m + 1), z = s * s;
#if RS_IS_DOUBLE
    const F tail = RS_SERIES(z, 2 / 3., 2 / 5., 2 / 7., 2 / 9., 2 / 11., 2 / 13., 2 / 15., 2 / 17., 2 / 19., 2 / 21.);
#else
    const F tail = RS_SERIES(z, 2 / 3., 2 / 5., 2 / 7., 2 / 9.);
#endif
    const F result = rs_fma(e, (F)RS_LN2_HIGH, rs_fma(s, (F)2, rs_fma(s * z, tail, e * RS_LN2_LOW)));
    const F special = x == 0 ? (F)(T)-INFINITY : x < 0 ? (F)(T)NAN : x;
    return (x > 0) & (x < (T)INFINITY) ? result : special;
}

/* x less the nearest multiple of pi/2. The low bits of *turns count those. */
RS_SHARED F rs_reduce_angle(F x, I *turns) {
    const F shifted = rs_fma(x, (F)(T)0.6366197723675814, (F)(RS_WHOLE * 3 / 2)), n = shifted - RS_WHOLE * 3 / 2;
    *turns = RS_BITS(shifted, I);
#if RS_IS_DOUBLE || !defined(RS_HAS_FMA) /* the first two products are exact */
    const RS_DOUBLES wide = RS_CONVERT(n, RS_DOUBLES);
    const RS_DOUBLES near = rs_fma(wide, (RS_DOUBLES)-0x1.921fb544p+0, RS_CONVERT(x, RS_DOUBLES));
    return RS_CONVERT(rs_fma(wide, (RS_DOUBLES)-0x1.3198a2e037073p-69, rs_fma(wide, (RS_DOUBLES)-0x1.0b4611a6p-34, near)), F);
#else
    return rs_fma(n, (F)-0x1.84698ap-48f, rs_fma(n, (F)-0x1.5110b4p-22f, rs_fma(n, (F)-0x1.921fb0p0f, x)));
#endif
}

RS_SHARED F rs_sin_turned(F r, I turns) {
    const F z = r * r;
#if RS_IS_DOUBLE
    const F tail = RS_SERIES(z, -1 / 6., 1 / 120., -1 / 5040., 1 / 362880., -1 / 39916800., 1 / 6227020800.,
                             -1 / 1307674368e3);
    const F cosine = RS_SERIES(z, -0.5, 1 / 24., -1 / 720., 1 / 40320., -1 / 3628800., 1 / 479001600.,
                               -1 / 87178291200., 1 / 20922789888e3);
#else
    const F tail = RS_SERIES(z, -1 / 6., 1 / 120., -1 / 5040., 1 / 362880.);
    const F cosine = RS_SERIES(z, -0.5, 1 / 24., -1 / 720., 1 / 40320., -1 / 3628800.);
#endif
    const F size = (turns & 1) == 0 ? rs_fma(r * z, tail, r) : rs_fma(z, cosine, (F)1);
    return RS_BITS(RS_BITS(size, I) ^ (turns >> 1 << (8 * RS_SIZE - 1)), F);
}

#define RS_ANGLE(name, result)                                                                          \
    RS_SHARED F rs_##name(F x) {                                                                        \
        if (RS_ANY(__builtin_elementwise_abs(x) > (T)50000)) return RS_EACH(__builtin_##name, F, x[lane]); \
        I turns;                                                                                        \
        const F r = rs_reduce_angle(x, &turns);                                                         \
        return result;                                                                                  \
    }
RS_ANGLE(sin, x == 0 ? x : rs_sin_turned(r, turns))
RS_ANGLE(cos, rs_sin_turned(r, turns + 1))
RS_ANGLE(tan, x == 0 ? x : rs_sin_turned(r, turns) / rs_sin_turned(r, turns + 1))

/* Of 0..1. A float64's is measured from pi/4 where that is nearer; a float32's series is fitted to all of it. */
RS_SHARED F rs_atan_reduced(F t) {
#if RS_IS_DOUBLE
    const I middle = t > 0.41421356237309503;
    t = middle ? (t - 1) / (t + 1) : t;
    const F tail = RS_SERIES(t * t, -1 / 3., 1 / 5., -1 / 7., 1 / 9., -1 / 11., 1 / 13., -1 / 15., 1 / 17., -1 / 19.,
                             1 / 21., -1 / 23., 1 / 25., -1 / 27., 1 / 29., -1 / 31., 1 / 33., -1 / 35., 1 / 37., -1 / 39.);
    return rs_fma(t * t * t, tail, t) + (middle ? (F)0.7853981633974483 : (F)0);
#else
    return rs_fma(t * t * t, RS_SERIES(t * t, -0.333331527, 0.199937728, -0.142110552, 0.106660042,
                                       -0.0755221317, 0.0432118465, -0.0163679186, 0.0029206897), t);
#endif
}

RS_SHARED F rs_atan2(F y, F x) {
    const F a = __builtin_elementwise_abs(y), b = __builtin_elementwise_abs(x);
    const I steep = a > b;
    F angle = rs_atan_reduced(a == b ? (a == 0 ? a : (F)1) : (steep ? b : a) / (steep ? a : b));
    angle = steep ? (T)1.5707963267948966 - angle : angle;
    return __builtin_elementwise_copysign(RS_BITS(x, I) < 0 ? (T)3.141592653589793 - angle : angle, y);
}

RS_SHARED F rs_atan(F x) {
    const F a = __builtin_elementwise_abs(x), angle = rs_atan_reduced(a > 1 ? 1 / a : a);
    return __builtin_elementwise_copysign(a > 1 ? (T)1.5707963267948966 - angle : angle, x);
}

#undef T
#undef F
#undef I
#undef RS_SIZE
#undef RS_DIGITS
#undef RS_BIAS
#undef RS_LN2_HIGH
#undef RS_LN2_LOW
#undef RS_EXP_LIMIT
#undef RS_IS_DOUBLE
