/* Eight elements at a time, converted with the roundings of Rockchip's runtime. */
#include <string.h>

#include "rs_convert.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

enum { LANES = 8 };

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t words __attribute__((vector_size(4 * LANES)));
typedef _Float16 real_halves __attribute__((vector_size(2 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES))); /* the bits of float16 */
typedef int8_t codes __attribute__((vector_size(LANES)));

/* Vectors of floats go by address: as arguments, their ABI would depend on the instruction set. */
typedef struct {
    float scale, inverse, zero_point;
    /* A code's value is (code - before) * scale + after, rounded once. */
    float before, after;
} scaling;

/* The runtime's vector code rounds the zero point's value on its own, and its scalar code does not. */
INLINE scaling scaling_of(const rs_form *form, bool as_vector_code) {
    const float zero_point = (float)form->zero_point;
    return (scaling){form->scale, 1 / form->scale, zero_point, as_vector_code ? 0 : zero_point,
                     as_vector_code ? -zero_point * form->scale : 0};
}

INLINE void multiply_add(floats *x, float factor, float term) {
#if __has_builtin(__builtin_elementwise_fma)
    *x = __builtin_elementwise_fma(*x, factor - (floats){0}, term - (floats){0});
#else
    for (int lane = 0; lane < LANES; lane++) (*x)[lane] = __builtin_fmaf((*x)[lane], factor, term);
#endif
}

INLINE void widen_halves(halves x, floats *values, scaling unused) {
    (void)unused;
    *values = __builtin_convertvector((real_halves)x, floats);
}

INLINE halves narrow_halves(const floats *values, scaling unused) {
    (void)unused;
    return (halves) __builtin_convertvector(*values, real_halves);
}

INLINE void widen_codes(codes x, floats *values, scaling by) {
    *values = __builtin_convertvector(__builtin_convertvector(x, words), floats) - by.before;
    multiply_add(values, by.scale, by.after);
}

/* To the nearest, ties to even. NaN gives 0. */
INLINE codes narrow_codes(const floats *values, scaling by) {
    floats x = *values;
    multiply_add(&x, by.inverse, by.zero_point);
#ifdef __aarch64__
    const int32x4_t low = vcvtnq_s32_f32(__builtin_shufflevector(x, x, 0, 1, 2, 3));
    const int32x4_t high = vcvtnq_s32_f32(__builtin_shufflevector(x, x, 4, 5, 6, 7));
    return (codes)vqmovn_s16(vqmovn_high_s32(vqmovn_s32(low), high));
#else
    const words above = x > 127.0f, below = x < -128.0f, within = (x <= 127.0f) & (x >= -128.0f);
    const words rounded = (words)(x + 0x1.8p23f); /* the sum's low bits hold the integer */
    return __builtin_convertvector((rounded & within) | (127 & above) | (-128 & below), codes);
#endif
}
