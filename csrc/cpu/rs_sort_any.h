/* The part of rs_sort.h for one type of key, T: quickselect down to blocks, and a bitonic network for those. */
#define RS_WIDTH (long)(RS_SORT_BYTES / sizeof(T))
#define V RS_NAMED(rs_keys)
typedef T V __attribute__((ext_vector_type(RS_SORT_BYTES / sizeof(T)), aligned(sizeof(T))));

/* The network's steps of `gap` lanes and fewer. `rising` marks the lanes whose run is to ascend. */
RS_INLINE V RS_NAMED(rs_merge_lanes)(V keys, V lanes, V rising, long gap) {
    RS_UNROLL for (long step = RS_WIDTH / 2; step; step /= 2) {
        if (step > gap) continue;
        const V other = __builtin_shufflevector(keys, lanes ^ (T)step);
        keys = ((lanes & (T)step) == 0) == rising ? __builtin_elementwise_min(keys, other) : __builtin_elementwise_max(keys, other);
    }
    return keys;
}

static void RS_NAMED(rs_sort_block)(T *keys, long count) {
    V block[RS_SORT_BLOCK / RS_WIDTH], lanes;
    long size = 1;
    while (size * RS_WIDTH < count) size *= 2;
    RS_UNROLL for (long lane = 0; lane < RS_WIDTH; lane++) lanes[lane] = lane;
    for (long at = count / RS_WIDTH; at < size; at++) block[at] = RS_LAST;
    __builtin_memcpy(block, keys, count * sizeof(T));
    for (long at = 0; at < size; at++) {
        V own = block[at];
        RS_UNROLL for (long run = 2; run < RS_WIDTH; run *= 2)
            own = RS_NAMED(rs_merge_lanes)(own, lanes, (lanes & (T)run) == 0, run / 2);
        block[at] = RS_NAMED(rs_merge_lanes)(own, lanes, (V)(T)-!(at & 1), RS_WIDTH / 2);
    }
    for (long run = 2; run <= size; run *= 2) {
        for (long gap = run / 2; gap; gap /= 2)
            for (long pair = 0; pair < size / 2; pair++) {
                const long first = pair + (pair & -gap), swap = first & run ? gap : 0;
                const V a = block[first], b = block[first + gap];
                block[first + swap] = __builtin_elementwise_min(a, b);
                block[first + gap - swap] = __builtin_elementwise_max(a, b);
            }
        for (long at = 0; at < size; at++)
            block[at] = RS_NAMED(rs_merge_lanes)(block[at], lanes, (V)(T)-!(at & run), RS_WIDTH / 2);
    }
    __builtin_memcpy(keys, block, count * sizeof(T));
}

/* Moves the keys up to `limit` to the front, and counts them. */
static long RS_NAMED(rs_partition)(T *keys, long count, T limit) {
    long below = 0;
    _Pragma("unroll 4") for (long at = 0; at < count; at++) {
        const T key = keys[at];
        keys[at] = keys[below], keys[below] = key;
        below += key <= limit;
    }
    return below;
}

/* Of many keys, moves a few to the front, the `wanted` least among them, and counts those. The others are lost.
 * With `flip` all ones, the greatest instead. The wanted-th least of some groups' minima is a close limit. */
static long RS_NAMED(rs_keep_few)(T *keys, long count, long wanted, T flip) {
    V least[RS_SORT_BLOCK / RS_WIDTH];
    const long vectors = (2 * wanted + RS_WIDTH - 1) / RS_WIDTH, groups = vectors * RS_WIDTH;
    for (long at = 0; at < vectors; at++) least[at] = RS_LAST;
    for (long first = 0; first + groups <= count; first += groups)
        for (long at = 0; at < vectors; at++)
            least[at] = __builtin_elementwise_min(least[at], RS_AT(V, keys + first + at * RS_WIDTH) ^ flip);
    RS_NAMED(rs_sort_block)((T *)least, groups);
    const T limit = ((T *)least)[wanted - 1];
    long kept = 0;
    for (long first = 0; first < count; first += RS_WIDTH) {
        const long last = rs_min_index(first + RS_WIDTH, count);
        if (last < count && !__builtin_reduce_or((RS_AT(V, keys + first) ^ flip) <= limit)) continue;
        for (long at = first; at < last; at++) kept += ((keys[kept] = keys[at]) ^ flip) <= limit;
    }
    return kept;
}

static void RS_NAMED(rs_sort)(T *keys, long count, long start, long stop) {
    u32 seed = count;
    for (int is_first = 1; start < stop && start < count && stop > 0 && count > 1; is_first = 0) {
        start = rs_max_index(start, 0), stop = rs_min_index(stop, count);
        if (count <= 4 * RS_SORT_SAMPLE || (count <= RS_SORT_BLOCK && 3 * (stop - start) > count))
            return RS_NAMED(rs_sort_block)(keys, count);
        const long wanted = rs_min_index(stop, count - start);
        if (is_first && 2 * wanted <= RS_SORT_BLOCK && RS_SORT_FEW * (wanted + RS_WIDTH) <= count) {
            const long kept = RS_NAMED(rs_keep_few)(keys, count, wanted, wanted == stop ? 0 : -1);
            const long skipped = wanted == stop ? 0 : count - kept;
            keys = __builtin_memmove(keys + skipped, keys, kept * sizeof(T));
            count = kept, start -= skipped, stop -= skipped;
            continue;
        }
        /* The pivot aims at just beside the wanted ranks, on the side where it cuts off more. */
        T sample[RS_SORT_SAMPLE];
        for (int at = 0; at < RS_SORT_SAMPLE; at++) sample[at] = keys[rs_any_place(&seed, count)];
        RS_NAMED(rs_sort_block)(sample, RS_SORT_SAMPLE);
        long rank = RS_SORT_SAMPLE / 2;
        if (2 * stop < count) rank = rs_min_index(rank, (i64)stop * RS_SORT_SAMPLE / count + 1);
        if (2 * start > count) rank = rs_max_index(rank, (i64)start * RS_SORT_SAMPLE / count - 2);
        const T pivot = sample[rank];
        long below = RS_NAMED(rs_partition)(keys, count, pivot);
        if (below == count) { /* the pivot is the largest, and its equals need no order */
            count = pivot == -RS_LAST - 1 ? 0 : RS_NAMED(rs_partition)(keys, count, pivot - 1);
            continue;
        }
        if (2 * below > count) {
            RS_NAMED(rs_sort)(keys + below, count - below, start - below, stop - below);
            count = below;
        } else {
            RS_NAMED(rs_sort)(keys, below, start, stop);
            keys += below, count -= below, start -= below, stop -= below;
        }
    }
}

#undef T
#undef V
#undef RS_LAST
#undef RS_NAMED
#undef RS_WIDTH
