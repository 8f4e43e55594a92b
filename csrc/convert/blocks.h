/* The loops for one element type. convert.c includes this once for each, with VECTOR as its eight lanes. */
#define JOIN_(stem, type) stem##_##type
#define JOIN(stem, type) JOIN_(stem, type)
#define OWN(stem) JOIN(stem, VECTOR)
#define ITEM (sizeof(VECTOR) / LANES)

/* `count` is at most LANES. */
INLINE void OWN(unpack_few)(const char *from, float *to, size_t count, scaling by) {
    VECTOR x = {0};
    floats values;
    memcpy(&x, from, count * ITEM);
    OWN(widen)(x, &values, by);
    memcpy(to, &values, count * sizeof *to);
}

INLINE void OWN(pack_few)(const float *from, char *to, size_t count, scaling by) {
    floats values = {0};
    memcpy(&values, from, count * sizeof *from);
    const VECTOR x = OWN(narrow)(&values, by);
    memcpy(to, &x, count * ITEM);
}

static void OWN(unpack_dense)(const char *restrict from, float *restrict to, size_t count, scaling by) {
    for (; count >= 4 * LANES; count -= 4 * LANES)
        UNROLLED for (int i = 0; i < 4; i++, from += sizeof(VECTOR), to += LANES)
            OWN(unpack_few)(from, to, LANES, by);
    for (; count >= LANES; count -= LANES, from += sizeof(VECTOR), to += LANES)
        OWN(unpack_few)(from, to, LANES, by);
    if (count) OWN(unpack_few)(from, to, count, by);
}

static void OWN(pack_dense)(const float *restrict from, char *restrict to, size_t count, scaling by) {
    for (; count >= 4 * LANES; count -= 4 * LANES)
        UNROLLED for (int i = 0; i < 4; i++, from += LANES, to += sizeof(VECTOR))
            OWN(pack_few)(from, to, LANES, by);
    for (; count >= LANES; count -= LANES, from += LANES, to += sizeof(VECTOR))
        OWN(pack_few)(from, to, LANES, by);
    if (count) OWN(pack_few)(from, to, count, by);
}

/* A tile is eight pixels of a block. Each round of splitting even lanes from odd ones moves one bit of the
 * channel's number to the top of an element's place, so that in the end each vector is one channel. */
INLINE void OWN(split_channels)(VECTOR *tile, int block) {
    UNROLLED for (int round = 1; round < block; round *= 2) {
        VECTOR next[MOST_BLOCK];
        UNROLLED for (int i = 0; i < block / 2; i++) {
            const VECTOR a = tile[2 * i], b = tile[2 * i + 1];
            next[i] = __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14);
            next[block / 2 + i] = __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15);
        }
        UNROLLED for (int i = 0; i < block; i++) tile[i] = next[i];
    }
}

INLINE void OWN(join_channels)(VECTOR *tile, int block) {
    UNROLLED for (int round = 1; round < block; round *= 2) {
        VECTOR next[MOST_BLOCK];
        UNROLLED for (int i = 0; i < block / 2; i++) {
            const VECTOR a = tile[i], b = tile[block / 2 + i];
            next[2 * i] = __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
            next[2 * i + 1] = __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
        }
        UNROLLED for (int i = 0; i < block; i++) tile[i] = next[i];
    }
}

/* `count` pixels of one block. The last tile overlaps the one before it. */
INLINE void OWN(unpack_run)(const char *restrict from, float *restrict to, run shape, int block, scaling by) {
    for (size_t pixel = 0; shape.count < LANES && pixel < shape.count; pixel++) {
        float values[MOST_BLOCK];
        UNROLLED for (int c = 0; c < block; c += LANES)
            OWN(unpack_few)(from + (pixel * block + c) * ITEM, values + c, block < LANES ? block : LANES, by);
        for (int c = 0; c < shape.channels; c++) to[c * shape.stride + pixel] = values[c];
    }
    for (size_t next = 0; shape.count >= LANES && next < shape.count; next += LANES) {
        const size_t pixel = least(next, shape.count - LANES);
        VECTOR tile[MOST_BLOCK];
        UNROLLED for (int i = 0; i < block; i++)
            memcpy(&tile[i], from + (pixel * block + i * LANES) * ITEM, sizeof *tile);
        OWN(split_channels)(tile, block);
        UNROLLED for (int c = 0; c < block; c++) {
            if (c < shape.channels)
                OWN(unpack_few)((char *)&tile[c], to + c * shape.stride + pixel, LANES, by);
        }
    }
}

INLINE void OWN(pack_run)(const float *restrict from, char *restrict to, run shape, int block, scaling by) {
    for (size_t pixel = 0; shape.count < LANES && pixel < shape.count; pixel++) {
        float values[MOST_BLOCK];
        for (int c = 0; c < block; c++) values[c] = c < shape.channels ? from[c * shape.stride + pixel] : 0;
        UNROLLED for (int c = 0; c < block; c += LANES)
            OWN(pack_few)(values + c, to + (pixel * block + c) * ITEM, block < LANES ? block : LANES, by);
        if (shape.channels < block)
            memset(to + (pixel * block + shape.channels) * ITEM, 0, (block - shape.channels) * ITEM);
    }
    for (size_t next = 0; shape.count >= LANES && next < shape.count; next += LANES) {
        const size_t pixel = least(next, shape.count - LANES);
        VECTOR tile[MOST_BLOCK];
        UNROLLED for (int c = 0; c < block; c++) {
            tile[c] = (VECTOR){0};
            if (c < shape.channels)
                OWN(pack_few)(from + c * shape.stride + pixel, (char *)&tile[c], LANES, by);
        }
        OWN(join_channels)(tile, block);
        UNROLLED for (int i = 0; i < block; i++)
            memcpy(to + (pixel * block + i * LANES) * ITEM, &tile[i], sizeof *tile);
    }
}

/* Each case has its block as a constant, and the usual ones their channels too. A block has 8 or 16 bytes. */
#define FOR_EACH_BLOCK(function)                                                       \
    enum { WIDE = 16 / ITEM, NARROW = 8 / ITEM };                                      \
    if (block == WIDE && shape.channels == WIDE)                                       \
        OWN(function)(from, to, (run){shape.count, shape.stride, WIDE}, WIDE, by);     \
    else if (block == WIDE)                                                            \
        OWN(function)(from, to, shape, WIDE, by);                                      \
    else if (shape.channels == NARROW)                                                 \
        OWN(function)(from, to, (run){shape.count, shape.stride, NARROW}, NARROW, by); \
    else                                                                               \
        OWN(function)(from, to, shape, NARROW, by)

static void OWN(unpack_block)(const char *from, float *to, run shape, uint32_t block, scaling by) {
    FOR_EACH_BLOCK(unpack_run);
}

static void OWN(pack_block)(const float *from, char *to, run shape, uint32_t block, scaling by) {
    FOR_EACH_BLOCK(pack_run);
}

#undef VECTOR
