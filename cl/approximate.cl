// Functions that are right within a tolerance. memory.cl explains N.
//
// Under -cl-fast-relaxed-math a device's own sin need be good to only 11 bits, and only within -pi..pi. The
// others are loosened likewise. These are Taylor series on a reduced argument, and need no such function.

// e^(x + small). The first part of ln 2 has so few bits that n times it is exact.
static floatN rs_exp_of_sumN(floatN x, floatN small, int zero) {
    const floatN within = rs_keep_floatN(clamp(x, (floatN)-110.0f, (floatN)110.0f), zero);
    const intN n = convert_intN(within * 1.44269504f + 256.5f) - 256;
    const floatN near = rs_keep_floatN(within - convert_floatN(n) * 0.693359375f, zero);
    const floatN r = rs_keep_floatN(near + convert_floatN(n) * 2.12194440e-4f + small, zero);
    const floatN tail = 1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f + r * (1 / 5040.0f)));
    const floatN sum = 1.0f + rs_keep_floatN(r + r * r * (0.5f + r * (1 / 6.0f + r * tail)), zero);
    const floatN scaled = rs_keep_floatN(sum, zero) * as_floatN((n / 2 + 127) << 23);
    return rs_keep_floatN(rs_keep_floatN(scaled, zero) * as_floatN((n - n / 2 + 127) << 23), zero);
}

static floatN rs_exp_floatN(floatN x, int zero) {
    return as_floatN(rs_isnan_floatN(x, zero) ? as_intN(x) : as_intN(rs_exp_of_sumN(x, 0.0f, zero)));
}

// The logarithm of the positive, finite float with these bits, as the result plus *small.
static floatN rs_log_as_sumN(intN size, floatN *small, int zero) {
    const intN bits = rs_normalizeN(size), n = (bits >> 23) - 127 + (((bits & 0x7fffff) + 0x4afb0d) >> 23);
    const floatN f = rs_keep_floatN(as_floatN(bits - n * 0x800000) - 1.0f, zero);
    const floatN s = f / (2.0f + f), z = s * s;
    const floatN series = z * (2 / 3.0f + z * (2 / 5.0f + z * (2 / 7.0f + z * (2 / 9.0f))));
    const floatN tail = rs_keep_floatN(s * (series - f) - convert_floatN(n) * 2.12194440e-4f, zero);
    const floatN whole = rs_keep_floatN(convert_floatN(n) * 0.693359375f, zero);
    const floatN sum = rs_keep_floatN(whole + f + tail, zero);
    *small = rs_keep_floatN(rs_keep_floatN(rs_keep_floatN(whole - sum, zero) + f, zero) + tail, zero);
    return sum;
}

static floatN rs_log_floatN(floatN x, int zero) {
    const intN given = as_intN(x) + zero, size = given & 0x7fffffff;
    floatN small;
    const floatN large = rs_log_as_sumN(size, &small, zero);
    const intN bits = size >= 0x7f800000 ? given : as_intN(large + small);
    return as_floatN(size == 0 ? (intN)(INT_MIN | 0x7f800000) : given < 0 ? (intN)0x7fc00000 : bits);
}

static floatN rs_pow_floatN(floatN x, floatN y, int zero) {
    const intN size_x = as_intN(x) & (0x7fffffff ^ zero), size_y = as_intN(y) & (0x7fffffff ^ zero);
    const floatN power = rs_keep_floatN(clamp(y, (floatN)-0x1p40f, (floatN)0x1p40f), zero);
    floatN small;
    const floatN large = rs_log_as_sumN(size_x, &small, zero), product = rs_keep_floatN(power * large, zero);
    const floatN rest = rs_keep_floatN(fma(power, large, -product), zero) + power * small;
    intN size = as_intN(rs_exp_of_sumN(product, clamp(rest, (floatN)-0.25f, (floatN)0.25f), zero));
    const intN extreme = (size_x == 0) == (as_intN(y) < 0) ? (intN)0x7f800000 : (intN)0;
    size = size_x == 0 || size_x == 0x7f800000 ? extreme : size;
    // From 2^24 on, every float is an even integer.
    const intN capped = min(size_y, (intN)0x4b800000), whole = convert_intN(as_floatN(capped));
    const intN fraction = as_intN(convert_floatN(whole)) != capped;
    const intN unreal = fraction && as_intN(x) < 0 && size_x != 0 && size_x != 0x7f800000;
    size |= fraction ? (intN)0 : whole << 31 & as_intN(x);
    size = unreal || max(size_x, size_y) > 0x7f800000 ? (intN)0x7fc00000 : size;
    return as_floatN(size_y == 0 || as_intN(x) == 0x3f800000 ? (intN)0x3f800000 : size);
}

static floatN rs_tanh_floatN(floatN x, int zero) {
    const intN size = as_intN(x) & (0x7fffffff ^ zero);
    const floatN a = as_floatN(min(size, (intN)0x41200000)), z = a * a;
    const floatN e = rs_exp_of_sumN(2.0f * a, 0.0f, zero);
    const floatN series = z * (-1 / 3.0f + z * (2 / 15.0f + z * (-17 / 315.0f + z * (62 / 2835.0f))));
    const intN bits = as_intN(a < 0.3f ? a + a * series : 1.0f - 2.0f / (e + 1.0f));
    return as_floatN((size > 0x7f800000 ? size : bits) | (as_intN(x) & INT_MIN));
}

// |x| less the nearest multiple of pi/2, which is *quadrant times it. However large x is, only 96 bits of
// 2/pi (w0 to w3) bear on that, and its exponent says which.
static floatN rs_reduce_angleN(floatN x, intN *quadrant, int zero) {
    const intN size = as_intN(x) & (0x7fffffff ^ zero);
    const ulongN start = convert_ulongN(max((size >> 23) - 120, (intN)0)), shift = start & 63UL;
    const ulongN w0 = 0xa2f9836eUL, w1 = 0x4e441529fc2757d1UL;
    const ulongN w2 = 0xf534ddc0db629599UL, w3 = 0x3c439041fe5163abUL;
    const ulongN a = start < 64UL ? w0 : start < 128UL ? w1 : w2;
    const ulongN b = start < 64UL ? w1 : start < 128UL ? w2 : w3;
    const ulongN c = start < 64UL ? w2 : w3, m = convert_ulongN((size & 0x7fffff) | 0x800000);
    const ulongN high = a << shift | b >> 1 >> (63UL - shift);
    const ulongN low = (b << shift | c >> 1 >> (63UL - shift)) >> 32;
    const ulongN turns = m * high + (m * low >> 32);
    const intN reduced = as_intN(convert_floatN(as_longN(turns << 2)) * (1.57079633f * 0x1p-64f));
    *quadrant = size < 0x3f400000 ? (intN)0 : convert_intN((turns + (1UL << 61)) >> 62);
    return as_floatN(size < 0x3f400000 ? size : size < 0x7f800000 ? reduced : (intN)0x7fc00000);
}

// sin(r + quadrant * pi/2), for r within -pi/4..pi/4.
static floatN rs_sin_reducedN(floatN r, intN quadrant, int zero) {
    const floatN z = r * r;
    const floatN sine = r + r * z * (-1 / 6.0f + z * (1 / 120.0f + z * (-1 / 5040.0f + z / 362880.0f)));
    const floatN cosine = 1.0f + z * (-0.5f + z * (1 / 24.0f + z * (-1 / 720.0f + z * (1 / 40320.0f))));
    const floatN chosen = rs_keep_floatN((quadrant & 1) == 0 ? sine : cosine, zero);
    return as_floatN(as_intN(chosen) ^ (quadrant >> 1 << 31));
}

static floatN rs_sin_floatN(floatN x, int zero) {
    intN quadrant;
    const floatN r = rs_reduce_angleN(x, &quadrant, zero);
    return as_floatN(as_intN(rs_sin_reducedN(r, quadrant, zero)) ^ (as_intN(x) & INT_MIN));
}

static floatN rs_cos_floatN(floatN x, int zero) {
    intN quadrant;
    const floatN r = rs_reduce_angleN(x, &quadrant, zero);
    return rs_sin_reducedN(r, quadrant + 1, zero);
}

static floatN rs_tan_floatN(floatN x, int zero) {
    return rs_div_floatN(rs_sin_floatN(x, zero), rs_cos_floatN(x, zero), zero);
}

static floatN rs_atan2_floatN(floatN y, floatN x, int zero) {
    const intN size_y = as_intN(y) & (0x7fffffff ^ zero), size_x = as_intN(x) & (0x7fffffff ^ zero);
    const intN least = min(size_y, size_x), most = max(size_y, size_x);
    const intN ratio = as_intN(rs_div_floatN(as_floatN(least), as_floatN(most), zero));
    const floatN t = as_floatN(most == 0 ? most : least == most ? (intN)0x3f800000 : ratio);
    const floatN r = rs_keep_floatN(t > 0.41421356f ? (t - 1.0f) / (t + 1.0f) : t, zero), z = r * r;
    const floatN tail = -1 / 7.0f + z * (1 / 9.0f + z * (-1 / 11.0f + z * (1 / 13.0f - z / 15.0f)));
    floatN angle = rs_keep_floatN(r + r * z * (-1 / 3.0f + z * (1 / 5.0f + z * tail)), zero);
    angle = t > 0.41421356f ? 0.785398163f + angle : angle;
    angle = size_y > size_x ? 1.57079633f - angle : angle;
    angle = as_intN(x) < 0 ? 3.14159265f - angle : angle;
    return as_floatN(most > 0x7f800000 ? most : as_intN(angle) | (as_intN(y) & INT_MIN));
}

static floatN rs_atan_floatN(floatN x, int zero) { return rs_atan2_floatN(x, 1.0f, zero); }

// Within 4 ulp. Under the flag a device's own a / b may be NaN or 0 where b is 0, infinite, huge or tiny.
static floatN rs_estimate_div_floatN(floatN a, floatN b, int zero) {
    const intN given = as_intN(b) + zero, size = given & 0x7fffffff;
    const floatN scale = size > 0x5f800000 ? (floatN)0x1p-64f : size < 0x1f800000 ? (floatN)0x1p64f : 1.0f;
    const intN inverse = as_intN(1.0f / rs_keep_floatN(as_floatN(given) * scale, zero));
    const intN special = size > 0x7f800000 ? given : given ^ 0x7f800000;
    const intN is_special = size == 0 || size >= 0x7f800000;
    const floatN scaled = rs_keep_floatN(rs_keep_floatN(a, zero) * (is_special ? 1.0f : scale), zero);
    return rs_keep_floatN(scaled * as_floatN(is_special ? special : inverse), zero);
}

// Within 4 ulp.
static floatN rs_estimate_sqrt_floatN(floatN x, int zero) {
    const intN given = as_intN(x) + zero, size = given & 0x7fffffff, tiny = size < 0x1f800000;
    const intN root = as_intN(sqrt(rs_keep_floatN(as_floatN(size) * (tiny ? (floatN)0x1p64f : 1.0f), zero)));
    const intN bits = size >= 0x7f800000 ? given : tiny ? root - (32 << 23) : root;
    return as_floatN(size == 0 ? given : given < 0 ? (intN)0x7fc00000 : bits);
}

// Correctly rounded, but for about one pair in a million: the root is corrected by its exact remainder.
static TN rs_hypot_TN(TN a, TN b, int zero) {
    const I width = 8 * sizeof(T), digits = width == 32 ? 23 : 52, bias = width == 32 ? 127 : 1023;
    const I infinity = (2 * bias + 1) << digits, mask = (infinity | (((I)1 << digits) - 1)) ^ zero;
    const IN size_a = as_IN(a) & mask, size_b = as_IN(b) & mask;
    const IN most = max(size_a, size_b), least = min(size_a, size_b);
    const IN exponent = clamp(most >> digits, (IN)1, (IN)(2 * bias - 1));
    const TN scale = as_TN((2 * bias - exponent) << digits);
    const TN x = rs_keep_TN(as_TN(most) * scale, zero), y = rs_keep_TN(as_TN(least) * scale, zero);
    const TN xx = rs_keep_TN(x * x, zero), yy = rs_keep_TN(y * y, zero);
    const TN near = rs_keep_TN(sqrt(xx + yy), zero), square = rs_keep_TN(near * near, zero);
    const TN high = rs_keep_TN(rs_keep_TN(xx - square, zero) + yy, zero);
    const TN low = rs_keep_TN(fma(x, x, -xx), zero) + rs_keep_TN(fma(y, y, -yy), zero);
    const TN rest = high + rs_keep_TN(low - rs_keep_TN(fma(near, near, -square), zero), zero);
    const TN root = rs_keep_TN(near + rs_keep_TN(rest / (near + near), zero), zero);
    const IN bits = most == 0 || most > infinity ? most : as_IN(root * as_TN(exponent << digits));
    return as_TN(most == infinity || least == infinity ? (IN)infinity : bits);
}
