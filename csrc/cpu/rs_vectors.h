/* What every generated kernel uses: clang's vector types, the functions of an index, and fused rows' slots. */
#include "rs_kernel.h"

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

#define INFINITY __builtin_inf()
#define NAN __builtin_nan("")
#define RS_INLINE static inline __attribute__((always_inline))
#define RS_UNROLL _Pragma("unroll")

/* f32x16 and so on. One may lie at any address. */
#define RS_VECTOR(type, lanes) RS_VECTOR_(type, lanes)
#define RS_VECTOR_(type, lanes) typedef type type##x##lanes __attribute__((ext_vector_type(lanes), aligned(1)))
#define RS_AT(type, pointer) (*(type *)(pointer))
#define RS_PREFETCH(pointer, bytes) __builtin_prefetch((char *)(pointer) + (bytes))
#define RS_CONVERT __builtin_convertvector
#define RS_BITS(value, type) __builtin_bit_cast(type, value)
#define RS_PICK __builtin_shufflevector
#define RS_COUNT(vector) __builtin_vectorelements(vector)

/* Declares an array of a vector's lanes. Loading them back is quicker than taking them out of the register. */
#define RS_SPILL(type, name, lanes, ...)               \
    type name[lanes] __attribute__((aligned(64)));     \
    RS_AT(type##x##lanes, name) = __VA_ARGS__;         \
    __asm__("" : "+m"(name))

/* NEON's ld2 to ld4, into a new array of registers, and st2 to st4. Clang's code for a type has its size. */
#define RS_NEON(vector) ((i8 __attribute__((neon_vector_type(16))))(vector))
#define RS_CODE(pointer) (32 + __builtin_ctz(sizeof *(pointer)))
#define RS_SPLIT(count, type, name, pointer) \
    type name[count];                        \
    __builtin_neon_vld##count##q_v(name, (void *)(pointer), RS_CODE(pointer))
#define RS_JOIN_2(to, a, b) __builtin_neon_vst2q_v((void *)(to), RS_NEON(a), RS_NEON(b), RS_CODE(to))
#define RS_JOIN_3(to, a, b, c) __builtin_neon_vst3q_v((void *)(to), RS_NEON(a), RS_NEON(b), RS_NEON(c), RS_CODE(to))
#define RS_JOIN_4(to, a, b, c, d) \
    __builtin_neon_vst4q_v((void *)(to), RS_NEON(a), RS_NEON(b), RS_NEON(c), RS_NEON(d), RS_CODE(to))

#if defined(__FMA__) || defined(__aarch64__)
#define RS_HAS_FMA 1
#define rs_fma __builtin_elementwise_fma
#else
#define rs_fma(a, b, c) ((a) * (b) + (c))
#endif

#define RS_LARGEST(...) rs_largest((const f64[]){0, __VA_ARGS__}, sizeof((const f64[]){0, __VA_ARGS__}) / 8)

RS_INLINE f64 rs_largest(const f64 *values, int count) {
    f64 most = 0;
    while (count--) most = values[count] > most ? values[count] : most;
    return most;
}

RS_INLINE long rs_min_index(long a, long b) { return a < b ? a : b; }
RS_INLINE long rs_max_index(long a, long b) { return a > b ? a : b; }
RS_INLINE long rs_clamp_index(long index, long size) { return rs_max_index(rs_min_index(index, size - 1), 0); }
RS_INLINE long rs_log2(long count) { return 31 - __builtin_clz(count); }
RS_INLINE long rs_floordiv_index(long a, long b) { return a / b - (a % b < 0); }
RS_INLINE long rs_mod_index(long a, long b) { return a % b + (a % b < 0 ? b : 0); }

RS_INLINE long rs_reflect_index(long index, long size) {
    const long period = rs_max_index(2 * size - 2, 1);
    long phase = index < 0 ? -index : index;
    if (__builtin_expect(phase > period, 0)) phase %= period;
    return rs_min_index(phase, period - phase);
}

/* Where a piece's vectors start: not before `done`, on a multiple of `period`, and not after `end`. */
RS_INLINE long rs_first_of(long start, long done, long end, long period) {
    return rs_min_index((rs_max_index(start, done) + period - 1) & -period, end);
}

/* And where they stop: a whole number of steps further on. */
RS_INLINE long rs_last_of(long first, long stop, long end, long step) {
    return first + ((rs_min_index(stop, end) - first) & -step);
}

/* Pixels of three bytes are gathered as words, so an array of just one is copied to where a word fits. */
RS_INLINE void *rs_whole_word(void *array, long bytes, u8 *word) {
    return bytes == 3 ? __builtin_memcpy(word, array, 3) : array;
}

/* A fused step keeps `count` slots, and `keys` says what each holds. `held` marks those that the caller uses. */
#define RS_FORGET(keys) __builtin_memset(keys, -1, sizeof keys)

RS_INLINE long rs_find_slot(const long *keys, long count, long key, u64 *held) {
    long slot = (unsigned long)key % count;
    if (keys[slot] != key)
        for (slot = count - 1; slot >= 0 && keys[slot] != key;) slot--;
    if (slot >= 0) *held |= (u64)1 << slot;
    return slot;
}

/* Consecutive keys go round the slots, as in a ring buffer. */
RS_INLINE long rs_claim_slot(long *keys, long count, long key, u64 *held) {
    long slot = (unsigned long)key % count;
    while (*held >> slot & 1) slot = (slot + 1) % count;
    *held |= (u64)1 << slot;
    keys[slot] = key;
    return slot;
}

/* table[index] for each lane, where both are bytes. */
#if defined(__AVX512VBMI__)
typedef char rs_bytes __attribute__((vector_size(64), aligned(1)));
#define RS_LOOK_UP_STEP 64

RS_INLINE rs_bytes rs_look_up(const u8 *table, rs_bytes index) {
    const rs_bytes *rows = (const rs_bytes *)table, high = (rs_bytes)(index < 0);
    return (high & __builtin_ia32_vpermi2varqi512(rows[2], index, rows[3])) |
           (~high & __builtin_ia32_vpermi2varqi512(rows[0], index, rows[1]));
}
#elif defined(__AVX2__)
typedef u8 rs_bytes __attribute__((vector_size(32), aligned(1)));
#define RS_LOOK_UP_STEP 32

/* A shuffle looks up in 16 bytes, and gives 0 for an index from 128 on. Adding 112 leaves one row below that. */
RS_INLINE rs_bytes rs_look_up(const u8 *table, rs_bytes index) {
    typedef u64 row __attribute__((vector_size(16), aligned(1)));
    rs_bytes halves[2] = {};
    RS_UNROLL for (int at = 0; at < 8; at++) {
        const rs_bytes own = __builtin_elementwise_add_sat((index & 127) - (u8)(16 * at), (rs_bytes){} + 112);
        RS_UNROLL for (int half = 0; half < 2; half++) {
            const row entries = ((const row *)table)[8 * half + at];
            halves[half] |= (rs_bytes)__builtin_ia32_pshufb256(RS_PICK(entries, entries, 0, 1, 0, 1), own);
        }
    }
    const rs_bytes high = (rs_bytes)(index > 127);
    return (high & halves[1]) | (~high & halves[0]);
}
#else
typedef u8 rs_bytes __attribute__((vector_size(16), aligned(1)));
#define RS_LOOK_UP_STEP 16

RS_INLINE rs_bytes rs_look_up(const u8 *table, rs_bytes index) {
    rs_bytes result;
#if defined(__aarch64__)
    const rs_bytes *rows = (const rs_bytes *)table;
    typedef i8 neon __attribute__((neon_vector_type(16)));
    result = 0 & index;
    RS_UNROLL for (int at = 0; at < 16; at += 4) result = (rs_bytes)__builtin_neon_vqtbx4q_v(
        (neon)result, (neon)rows[at], (neon)rows[at + 1], (neon)rows[at + 2], (neon)rows[at + 3],
        (neon)(index - (u8)(16 * at)), 48);
#else
    RS_UNROLL for (int lane = 0; lane < 16; lane++) result[lane] = table[index[lane]];
#endif
    return result;
}
#endif

#define RS_LOOK_UP(table, index)                                                          \
    ({                                                                                    \
        union {                                                                           \
            __typeof__((index) + 0) all;                                                  \
            rs_bytes parts[(RS_COUNT(index) + RS_LOOK_UP_STEP - 1) / RS_LOOK_UP_STEP];    \
        } rs_lanes = {.parts = {}};                                                       \
        rs_lanes.all = (index);                                                           \
        RS_UNROLL for (int rs_at = 0; rs_at * RS_LOOK_UP_STEP < RS_COUNT(index); rs_at++) \
            rs_lanes.parts[rs_at] = rs_look_up(table, rs_lanes.parts[rs_at]);             \
        rs_lanes.all;                                                                     \
    })
