/* Sorts in place, but only so far that the ranks start..stop-1 are right. */
enum { RS_SORT_BLOCK = 1024, RS_SORT_SAMPLE = 32, RS_SORT_FEW = 16 };

#if defined(__AVX512F__)
#define RS_SORT_BYTES 64
#elif defined(__AVX2__)
#define RS_SORT_BYTES 32
#else
#define RS_SORT_BYTES 16
#endif

/* A place among `count` that no input can foresee well. */
RS_INLINE long rs_any_place(u32 *seed, long count) { return (u64)(*seed = *seed * 1664525 + 1013904223) * count >> 32; }

#define T i32
#define RS_LAST INT32_MAX
#define RS_NAMED(name) name##_i32
#include "rs_sort_any.h"

#define T i64
#define RS_LAST INT64_MAX
#define RS_NAMED(name) name##_i64
#include "rs_sort_any.h"

RS_INLINE int rs_comes_before(const i64 *keys, i32 a, i32 b) { return (keys[a] < keys[b]) | ((keys[a] == keys[b]) & (a < b)); }

static void rs_order_places(i32 *places, const i64 *keys, long count, long start, long stop, u32 seed) {
    while (count > 1 && start < count && stop > 0) {
        const long chosen = rs_any_place(&seed, count);
        const i32 pivot = places[chosen];
        places[chosen] = places[count - 1];
        long below = 0;
        for (long at = 0; at < count - 1; at++) {
            const i32 place = places[at];
            places[at] = places[below], places[below] = place;
            below += rs_comes_before(keys, place, pivot);
        }
        places[count - 1] = places[below], places[below] = pivot;
        rs_order_places(places, keys, below, start, stop, seed + 1);
        places += below + 1, count -= below + 1, start -= below + 1, stop -= below + 1;
    }
}

/* Where the keys come from, in a stable order. For keys that leave no room for their places. */
static inline void rs_sort_places(i32 *places, const i64 *keys, long count, long start, long stop) {
    for (long at = 0; at < count; at++) places[at] = at;
    rs_order_places(places, keys, count, start, stop, 1);
}
