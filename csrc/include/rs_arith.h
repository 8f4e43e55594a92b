/* Python's arithmetic on sizes and attributes, in C. Where Python would raise, or would need more than
 * 64 bits, a function clears *ok and returns some number. */
#ifndef RS_ARITH_H
#define RS_ARITH_H

#include <float.h>
#include <math.h>
#include <stdint.h>

static inline int64_t rs_min(int64_t a, int64_t b) { return b < a ? b : a; }
static inline int64_t rs_max(int64_t a, int64_t b) { return b > a ? b : a; }
static inline double rs_fmin(double a, double b) { return b < a ? b : a; }
static inline double rs_fmax(double a, double b) { return b > a ? b : a; }

static inline int64_t rs_add(int64_t a, int64_t b, int *ok) {
  int64_t result;
  if (__builtin_add_overflow(a, b, &result)) *ok = 0;
  return result;
}

static inline int64_t rs_sub(int64_t a, int64_t b, int *ok) {
  int64_t result;
  if (__builtin_sub_overflow(a, b, &result)) *ok = 0;
  return result;
}

static inline int64_t rs_mul(int64_t a, int64_t b, int *ok) {
  int64_t result;
  if (!__builtin_mul_overflow(a, b, &result)) return result;
  *ok = 0;
  return 0;
}

static inline int64_t rs_abs(int64_t a, int *ok) { return a < 0 ? rs_sub(0, a, ok) : a; }

static inline int64_t rs_floordiv(int64_t a, int64_t b, int *ok) {
  if (b == 0) *ok = 0;
  if (b == 0 || b == -1) return rs_sub(0, a, ok);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t rs_mod(int64_t a, int64_t b, int *ok) {
  if (b == 0) *ok = 0;
  if (b == 0 || b == -1) return 0;
  return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

static inline int64_t rs_shl(int64_t a, int64_t count, int *ok) {
  if (count >= 0 && count < 63) return rs_mul(a, (int64_t)1 << count, ok);
  if (count < 0 || a != 0) *ok = 0;
  return 0;
}

static inline int64_t rs_shr(int64_t a, int64_t count, int *ok) {
  if (count < 0) *ok = 0;
  return a >> rs_min(rs_max(count, 0), 63);
}

/* Python's math raises where C's gives a NaN or an infinity. */
static inline double rs_finite(double a, int *ok) {
  if (!(fabs(a) <= DBL_MAX)) *ok = 0;
  return a;
}

static inline double rs_fmod(double a, double b, int *ok) {
  double rest = fmod(a, b);
  if (b == 0) *ok = 0;
  if (rest == 0) return copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double rs_ffloordiv(double a, double b, int *ok) {
  double rest = fmod(a, b);
  double ratio = (a - rest) / b;
  if (b == 0) *ok = 0;
  if (rest != 0 && (rest < 0) != (b < 0)) ratio -= 1;
  if (ratio == 0) return copysign(0.0, a / b);
  return ratio - floor(ratio) > 0.5 ? floor(ratio) + 1 : floor(ratio);
}

static inline double rs_divide(double a, double b, int *ok) {
  if (b != 0) return a / b;
  *ok = 0;
  return 0;
}

static inline int64_t rs_trunc(double a, int *ok) {
  if (fabs(a) < 9223372036854775808.0) return (int64_t)a;
  *ok = 0;
  return 0;
}

static inline int64_t rs_within(int64_t a, int64_t low, int64_t high, int *ok) {
  if (a < low || a > high) *ok = 0;
  return a;
}

/* The indices of np.pad's "edge" and "reflect". */
static inline int64_t rs_clamp(int64_t index, int64_t size) { return rs_max(rs_min(index, size - 1), 0); }

static inline int64_t rs_reflect(int64_t index, int64_t size) {
  int64_t period = rs_max(2 * size - 2, 1);
  int64_t phase = (index % period + period) % period;
  return rs_min(phase, period - phase);
}

/* The nearest float16. It rounds once: going through float would round twice. */
static inline float rs_round_half(double a) {
  int exponent;
  if (!(fabs(a) < 65520.0)) return (float)(a * INFINITY);
  frexp(a, &exponent);
  exponent = (int)rs_max(exponent - 11, -24);
  return (float)ldexp(rint(ldexp(a, -exponent)), exponent);
}

#endif
