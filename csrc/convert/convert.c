#include "lanes.h"

enum { MOST_BLOCK = 16, PLANE_MULTIPLE = 4 };

/* `count` pixels of `channels` channels, whose float32 planes are `stride` apart. */
typedef struct {
    size_t count, stride;
    int channels;
} run;

INLINE size_t least(size_t a, size_t b) { return a < b ? a : b; }

#define VECTOR halves
#include "blocks.h"
#define VECTOR codes
#include "blocks.h"

bool rs_is_known_form(rknn_tensor_type type, uint32_t block) {
    const size_t size = rs_element_size(type);
    return block ? (size == 1 || size == 2) && (block == 8 / size || block == 16 / size) : size > 0;
}

size_t rs_element_size(rknn_tensor_type type) {
    switch (type) {
        case RKNN_TENSOR_INT8: return 1;
        case RKNN_TENSOR_FLOAT16: return 2;
        case RKNN_TENSOR_FLOAT32: return 4;
        case RKNN_TENSOR_INT64: return 8;
        default: return 0;
    }
}

static size_t blocks_of(const rs_form *form) { return (form->channels + form->block - 1) / form->block; }

static size_t plane_of(const rs_form *form) {
    return form->pixels == 1 ? 1 : (form->pixels + PLANE_MULTIPLE - 1) / PLANE_MULTIPLE * PLANE_MULTIPLE;
}

static size_t pixel_bytes(const rs_form *form) { return form->block * rs_element_size(form->type); }

uint64_t rs_stored_bytes(const rs_form *form) {
    if (!form->block) return (uint64_t)form->pixels * rs_element_size(form->type);
    return (uint64_t)form->images * blocks_of(form) * plane_of(form) * pixel_bytes(form);
}

static void unpack_dense(const rs_form *form, const void *from, float *to, size_t count) {
    const scaling by = scaling_of(form, false);
    if (form->type == RKNN_TENSOR_FLOAT16) unpack_dense_halves(from, to, count, by);
    if (form->type == RKNN_TENSOR_INT8) unpack_dense_codes(from, to, count, by);
    if (form->type == RKNN_TENSOR_FLOAT32) memcpy(to, from, count * sizeof *to);
    if (form->type == RKNN_TENSOR_INT64)
        for (size_t i = 0; i < count; i++) to[i] = (float)((const int64_t *)from)[i];
}

/* It saturates, and NaN gives 0, as aarch64's own instruction does. */
INLINE int64_t to_int64(float x) {
#ifdef __aarch64__
    return vcvtd_s64_f64(x);
#else
    return x >= 0x1p63f ? INT64_MAX : x >= -0x1p63f ? (int64_t)x : x == x ? INT64_MIN : 0;
#endif
}

static void pack_dense(const rs_form *form, const float *from, void *to, size_t count) {
    const scaling by = scaling_of(form, false);
    if (form->type == RKNN_TENSOR_FLOAT16) pack_dense_halves(from, to, count, by);
    if (form->type == RKNN_TENSOR_INT8) pack_dense_codes(from, to, count, by);
    if (form->type == RKNN_TENSOR_FLOAT32) memcpy(to, from, count * sizeof *from);
    if (form->type == RKNN_TENSOR_INT64)
        for (size_t i = 0; i < count; i++) ((int64_t *)to)[i] = to_int64(from[i]);
}

/* How many of a block's pixels the runtime dequantises in its vector code. */
static size_t vector_pixels(const rs_form *form, int channels) {
    if (form->block == 16) return channels == 16 ? form->pixels / 4 * 4 : 0;
    return form->pixels / 8 * 8;
}

static void unpack_block(const rs_form *form, const char *from, float *to, int channels) {
    const size_t pixels = form->pixels, block = form->block;
    if (form->type == RKNN_TENSOR_FLOAT16) {
        unpack_block_halves(from, to, (run){pixels, pixels, channels}, block, (scaling){0});
        return;
    }
    const size_t first = vector_pixels(form, channels);
    unpack_block_codes(from, to, (run){first, pixels, channels}, block, scaling_of(form, true));
    unpack_block_codes(from + first * block, to + first, (run){pixels - first, pixels, channels}, block,
                       scaling_of(form, false));
}

void rs_unpack(const rs_form *form, const void *stored, float *values) {
    if (!form->block) return unpack_dense(form, stored, values, form->pixels);
    const size_t step = plane_of(form) * pixel_bytes(form), blocks = blocks_of(form);
    for (size_t image = 0; image < form->images; image++) {
        const char *from = (const char *)stored + image * blocks * step;
        float *to = values + image * form->channels * form->pixels;
        if (form->pixels == 1) unpack_dense(form, from, to, form->channels);
        for (size_t c = 0; form->pixels > 1 && c < form->channels; c += form->block, from += step)
            unpack_block(form, from, to + c * form->pixels, (int)least(form->channels - c, form->block));
    }
}

void rs_pack_plane(const rs_form *form, const float *values, void *stored, size_t channels) {
    const run shape = {form->pixels, form->pixels, (int)channels};
    if (form->type == RKNN_TENSOR_INT8)
        pack_block_codes(values, stored, shape, form->block, scaling_of(form, false));
    else
        pack_block_halves(values, stored, shape, form->block, (scaling){0});
}

void rs_pack(const rs_form *form, const float *values, void *stored) {
    if (!form->block) return pack_dense(form, values, stored, form->pixels);
    const size_t pixels = form->pixels, used = pixels * pixel_bytes(form);
    const size_t step = plane_of(form) * pixel_bytes(form), blocks = blocks_of(form);
    for (size_t image = 0; image < form->images; image++) {
        const float *from = values + image * form->channels * pixels;
        char *to = (char *)stored + image * blocks * step;
        if (pixels == 1) {
            memset(to + (blocks - 1) * step, 0, step);
            pack_dense(form, from, to, form->channels);
        }
        for (size_t c = 0; pixels > 1 && c < form->channels; c += form->block, to += step) {
            rs_pack_plane(form, from + c * pixels, to, least(form->channels - c, form->block));
            if (step > used) memset(to + used, 0, step - used);
        }
    }
}

/* `size` is a multiple of 8. Keeps the first `kept` bytes of each pixel of `each`. */
static void clear_lanes(char *plane, size_t size, size_t each, size_t kept) {
    typedef uint8_t bytes __attribute__((vector_size(16), aligned(1), may_alias));
    bytes mask;
    for (size_t i = 0; i < sizeof mask; i++) mask[i] = i % each < kept ? 0xFF : 0;
    size_t at = 0;
    for (; at + sizeof mask <= size; at += sizeof mask) *(bytes *)(plane + at) &= mask;
    if (at < size) memset(plane + at + kept, 0, each - kept);
}

void rs_pad_blocks(const rs_form *form, void *stored) {
    if (!form->block) return;
    const size_t each = pixel_bytes(form), used = form->pixels * each, step = plane_of(form) * each;
    const size_t blocks = blocks_of(form), kept = form->channels % form->block * rs_element_size(form->type);
    for (size_t number = form->images * blocks; number-- > 0;) {
        char *plane = (char *)stored + number * step;
        if (step > used) {
            if (number) memmove(plane, (char *)stored + number * used, used);
            memset(plane + used, 0, step - used);
        }
        /* With one block, the kernel has cleared them. */
        if (kept && blocks > 1 && number % blocks == blocks - 1) clear_lanes(plane, used, each, kept);
    }
}
