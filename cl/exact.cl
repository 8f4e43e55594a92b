// NumPy's arithmetic, to the last bit, under -cl-fast-relaxed-math. memory.cl explains N, T and I.
//
// That flag lets the compiler fuse, regroup and approximate, and assume that nothing is NaN or infinite. It
// cannot do so through integers. `zero` is a kernel's argument, so adding it to a value's bits hides the
// value from the optimiser at the cost of one instruction. Xor would not do: two of them cancel.

// The same value, of which the compiler knows nothing.
static TN rs_keep_TN(TN x, int zero) { return as_TN(as_IN(x) + (I)zero); }

static intN rs_isnan_floatN(floatN x, int zero) { return (as_intN(x) & (0x7fffffff ^ zero)) > 0x7f800000; }

static longN rs_isnan_doubleN(doubleN x, int zero) {
    return (as_longN(x) & (0x7fffffffffffffffL ^ zero)) > 0x7ff0000000000000L;
}

static IN rs_ordered_TN(TN a, TN b, int zero) {
    return !(rs_isnan_TN(a, zero) | rs_isnan_TN(b, zero));
}

static IN rs_lt_TN(TN a, TN b, int zero) {
    return (a < rs_keep_TN(b, zero)) & rs_ordered_TN(a, b, zero);
}

static IN rs_le_TN(TN a, TN b, int zero) {
    return (a <= rs_keep_TN(b, zero)) & rs_ordered_TN(a, b, zero);
}

static IN rs_eq_TN(TN a, TN b, int zero) {
    return (a == rs_keep_TN(b, zero)) & rs_ordered_TN(a, b, zero);
}

// NaN if either is NaN.
static TN rs_min_TN(TN a, TN b, int zero) {
    return as_TN(rs_lt_TN(a, b, zero) || rs_isnan_TN(a, zero) ? as_IN(a) : as_IN(b));
}

// NaN if either is NaN.
static TN rs_max_TN(TN a, TN b, int zero) {
    return as_TN(rs_lt_TN(b, a, zero) || rs_isnan_TN(a, zero) ? as_IN(a) : as_IN(b));
}

// The least integer stays as it is, which the built-in abs lets the compiler rule out.
static TN rs_abs_TN(TN x) { return x < 0 ? as_TN(-as_uTN(x)) : x; }

// Python's a // b.
static TN rs_floordiv_TN(TN a, TN b) {
    const TN quotient = a / b, rest = a - quotient * b;
    return rest != 0 && (rest ^ b) < 0 ? quotient - 1 : quotient;
}

// Python's a % b.
static TN rs_mod_TN(TN a, TN b) {
    const TN rest = a % b;
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

static floatN rs_nan_to_zeroN(floatN x, int zero) {
    return as_floatN(rs_isnan_floatN(x, zero) ? (intN)0 : as_intN(x));
}

// The nearest integer in low..high, which are within 2^22; 0 for NaN. Adding 1.5 * 2^23 rounds to even.
static intN rs_saturateN(floatN x, float low, float high, int zero) {
    const floatN above = x > low ? x : (floatN)low, within = above < high ? above : (floatN)high;
    const intN rounded = as_intN(rs_keep_floatN(within, zero) + 12582912.0f) - 0x4b400000;
    return rs_isnan_floatN(x, zero) ? (intN)0 : rounded;
}

// Rounds to float16's 11 bits. x is less than 65520 in size, and needs no rounding below 2^-14.
static floatN rs_round_normal_halfN(floatN x, int zero) {
    const uintN bits = as_uintN(x);
    return as_floatN((bits + 0xfff + (bits >> 13 & 1)) & (0xffffe000 ^ zero));
}

// The nearest float16, of any x. Below 2^-14, adding 0.5 leaves float16's last bit the last.
static floatN rs_round_halfN(floatN x, int zero) {
    const intN size = as_intN(x) & (0x7fffffff ^ zero);
    const intN small = as_intN(rs_keep_floatN(as_floatN(size) + 0.5f, zero) - 0.5f);
    const intN normal = as_intN(rs_round_normal_halfN(as_floatN(size), zero));
    const intN rounded = size < 0x38800000 ? small : size < 0x477ff000 ? normal : max(size, (intN)0x7f800000);
    return as_floatN(rounded | (as_intN(x) & INT_MIN));
}

// A float that rounds to the same float16 as x does: an inexact one is made odd, so that it is never a tie.
static floatN rs_round_to_oddN(doubleN x, int zero) {
    const longN bits = as_longN(x) + (long)zero, dropped = 0x1fffffff;
    return convert_floatN(as_doubleN((bits | ((bits & dropped) + dropped)) & ~dropped));
}

static floatN rs_unpack_halfN(ushortN packed, int zero) {
    const intN bits = convert_intN(packed) + zero, size = bits & 0x7fff;
    const intN small = as_intN(convert_floatN(size) * 0x1p-24f);
    const intN normal = (size << 13) + (size < 0x7c00 ? (intN)0x38000000 : (intN)0x70000000);
    return as_floatN((size < 0x400 ? small : normal) | (bits >> 15 << 31));
}

// x is a float16 already.
static ushortN rs_pack_halfN(floatN x, int zero) {
    const intN size = as_intN(x) & (0x7fffffff ^ zero);
    const intN small = as_intN(as_floatN(size) + 0.5f) - 0x3f000000;
    const intN normal = size > 0x7f800000 ? (intN)0x7e00 : min((size - 0x38000000) >> 13, (intN)0x7c00);
    return convert_ushortN((size < 0x38800000 ? small : normal) | (as_intN(x) >> 16 & 0x8000));
}

// The bits of a positive float, with a denormal's exponent continued below 1.
static intN rs_normalizeN(intN size) {
    return size < 0x800000 ? as_intN(convert_floatN(size)) - (149 << 23) : size;
}

// x / divisor, given the correctly rounded 1 / divisor, where nothing overflows or underflows.
static floatN rs_divide_by_constantN(floatN x, float divisor, float inverse, int zero) {
    const floatN near = rs_keep_floatN(x * inverse, zero);
    const floatN rest = rs_keep_floatN(fma(near, (floatN)(-divisor), x), zero);
    return rs_keep_floatN(fma(rest, (floatN)inverse, near), zero);
}

// Correctly rounded. The device's own quotient of the significands may be off by 16 ulp: the remainder, which
// integers give exactly, says by how much.
static floatN rs_div_floatN(floatN a, floatN b, int zero) {
    const intN size_a = as_intN(a) & (0x7fffffff ^ zero), size_b = as_intN(b) & (0x7fffffff ^ zero);
    const intN bits_a = rs_normalizeN(size_a), bits_b = rs_normalizeN(size_b);
    const intN below = ((bits_a & 0x7fffff) - (bits_b & 0x7fffff)) >> 31 & 1;
    const intN top = ((bits_a & 0x7fffff) | 0x800000) << below, bottom = (bits_b & 0x7fffff) | 0x800000;
    const intN exponent = (bits_a >> 23) - (bits_b >> 23) - below + 126;
    const floatN inverse = 1.0f / convert_floatN(bottom);
    const intN guess = convert_intN(convert_floatN(top) * inverse * 0x1p24f);
    const intN miss = as_intN((as_uintN(top) << 24) - as_uintN(guess) * as_uintN(bottom));
    const intN step = convert_intN(convert_floatN(miss) * inverse + 256.5f) - 256;
    // 24 bits, one more to round by, and a last that says whether anything is left.
    const intN quotient = 2 * (guess + step) + clamp(miss - step * bottom, (intN)-1, (intN)1);
    const intN shift = 2 + clamp(-exponent, (intN)0, (intN)26);
    const intN rounded = (quotient + ((intN)1 << (shift - 1)) - 1 + (quotient >> shift & 1)) >> shift;
    const intN infinite = size_a == 0x7f800000 || size_b == 0, none = size_a == 0 || size_b == 0x7f800000;
    intN size = (clamp(exponent, (intN)0, (intN)253) << 23) + rounded;
    size = none ? (intN)0 : infinite || exponent > 253 ? (intN)0x7f800000 : size;
    size = (infinite && none) || max(size_a, size_b) > 0x7f800000 ? (intN)0x7fc00000 : size;
    return as_floatN(size | ((as_intN(a) ^ as_intN(b)) & INT_MIN));
}

// Devices round this correctly. The divisor seems to depend on a, so that no reciprocal is shared.
static doubleN rs_div_doubleN(doubleN a, doubleN b, int zero) {
    return rs_keep_doubleN(a / as_doubleN(as_longN(b) + (as_longN(a) & (long)zero)), zero);
}

// Correctly rounded, in the way of rs_div_floatN.
static floatN rs_sqrt_floatN(floatN x, int zero) {
    const intN given = as_intN(x) + zero, size = given & 0x7fffffff, bits = rs_normalizeN(size);
    const intN exponent = (bits >> 23) + 127, square = ((bits & 0x7fffff) | 0x800000) << (exponent & 1);
    const floatN near = sqrt(convert_floatN(square) * 0x1p23f);
    const intN guess = convert_intN(near);
    const intN miss = as_intN((as_uintN(square) << 23) - as_uintN(guess) * as_uintN(guess));
    const intN step = convert_intN(convert_floatN(miss) / (2.0f * near) + 256.5f) - 256;
    const intN root = guess + step, rest = miss - step * (guess + root);
    const intN nearest = rest > root ? root + 1 : rest <= -root ? root - 1 : root;
    const intN rounded = (((exponent >> 1) - 1) << 23) + nearest;
    return as_floatN(size == 0 ? given : given < 0 ? (intN)0x7fc00000 : size >= 0x7f800000 ? given : rounded);
}

// C's fmod, by long division of the significands, a few bits at a time. PoCL's own can loop for ever.
static TN rs_fmod_TN(TN a, TN b, int zero) {
    const I width = 8 * sizeof(T), digits = width == 32 ? 23 : 52, spare = width - digits - 2;
    const I one = (I)1 << digits, bias = ((I)1 << spare) - 1, infinity = (2 * bias + 1) << digits;
    const I mask = (infinity | (one - 1)) ^ zero;
    const IN none = 0, size_a = as_IN(a) & mask, size_b = as_IN(b) & mask;
    const IN invalid = size_a >= infinity || size_b > infinity || size_b == none;
    const IN scale_a = max((size_a >> digits) - 1, none), scale_b = max((size_b >> digits) - 1, none);
    const IN divisor = max(size_b - scale_b * one, (IN)1);
    IN rest = size_a - scale_a * one, left = invalid ? none : max(scale_a - scale_b, none);
    do {
        rest = (rest << min(left, (IN)spare)) % divisor;
        left = max(left - spare, none);
    } while (any(-left));
    const IN scaled = as_IN(convert_TN(rest)) + (scale_b + 1 - bias - digits) * one;
    IN size = rest != none && scaled >= one ? scaled : rest << scale_b;
    size = invalid ? (IN)(infinity | one >> 1) : size_a < size_b ? size_a : size;
    return as_TN(size | (as_IN(a) & ~mask));
}
