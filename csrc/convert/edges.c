/* An application's buffer, as the runtime would have left it for the NPU. The compiler vectorises these
 * loops. */
#include <math.h>

#include "lanes.h"
#include "rs_edges.h"

enum { MOST_IMAGE_CHANNELS = 4, CHUNK = 1024 };

/* A dense tensor is one row of one channel. `row_pixels` is the width with its padding. */
typedef struct {
    size_t images, channels, height, width, row_pixels;
    bool is_planar, from_bytes, is_normalised;
    float mean[MOST_IMAGE_CHANNELS], std[MOST_IMAGE_CHANNELS];
    rs_form form;
} picture;

static void to_floats(const picture *p, const void *source, size_t first, size_t count, float *restrict to) {
    if (!p->from_bytes) return (void)memcpy(to, (const float *)source + first, count * sizeof *to);
    const uint8_t *restrict bytes = (const uint8_t *)source + first;
    for (size_t i = 0; i < count; i++) to[i] = bytes[i];
}

INLINE void interleave(const float *restrict planes, float *restrict to, size_t count, int channels) {
    for (size_t i = 0; i < count; i++)
        UNROLLED for (int c = 0; c < channels; c++) to[i * channels + c] = planes[c * count + i];
}

/* A period is a whole number of vectors, and of pixels. */
static void normalise(const picture *p, float *restrict values, size_t count) {
    enum { PERIOD = 24 };
    float mean[PERIOD], std[PERIOD];
    for (size_t i = 0, c = 0; i < PERIOD; i++, c = c + 1 < p->channels ? c + 1 : 0)
        mean[i] = p->mean[c], std[i] = p->std[c];
    for (; count >= PERIOD; count -= PERIOD, values += PERIOD)
        _Pragma("GCC unroll 24") for (int i = 0; i < PERIOD; i++) values[i] = (values[i] - mean[i]) / std[i];
    for (size_t i = 0; i < count; i++) values[i] = (values[i] - mean[i]) / std[i];
}

/* `count` pixels from `pixel` on, channels last. They lie in the source itself, or in `room`. */
static const float *pixels_of(const picture *p, const void *source, size_t image, size_t pixel, size_t count,
                              float *room) {
    const size_t plane = p->height * p->width, channels = p->channels,
                 first = (image * plane + pixel) * channels;
    if (p->is_planar && channels > 1) {
        float planes[CHUNK * MOST_IMAGE_CHANNELS];
        for (size_t c = 0; c < channels; c++)
            to_floats(p, source, (image * channels + c) * plane + pixel, count, planes + c * count);
        if (channels == 3)
            interleave(planes, room, count, 3);
        else if (channels == 4)
            interleave(planes, room, count, 4);
        else
            interleave(planes, room, count, 2);
    } else if (p->from_bytes || p->is_normalised) {
        to_floats(p, source, first, count * channels, room);
    } else {
        return (const float *)source + first;
    }
    if (p->is_normalised) normalise(p, room, count * channels);
    return room;
}

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static void pack_rows(const picture *p, const void *source, char *to) {
    const size_t pixel_bytes = p->channels * rs_element_size(p->form.type),
                 padding = p->row_pixels - p->width;
    const size_t rows = padding ? p->height : 1, length = p->height * p->width / rows;
    rs_form part = p->form;
    float room[CHUNK * MOST_IMAGE_CHANNELS];
    for (size_t row = 0; row < p->images * rows; row++) {
        for (size_t at = 0, count; at < length; at += count, to += count * pixel_bytes) {
            part.pixels = (count = least(CHUNK, length - at)) * p->channels;
            rs_pack(&part, pixels_of(p, source, row / rows, row % rows * length + at, count, room), to);
        }
        if (padding) memset(to, p->form.zero_point, padding * pixel_bytes);
        to += padding * pixel_bytes;
    }
}

/* Unlike those between layers, a model input's planes have no padding. */
static void pack_blocks(const picture *p, const float *source, char *to) {
    const size_t plane = p->height * p->width, block = p->form.block, item = rs_element_size(p->form.type);
    const size_t step = block * item, blocks = (p->channels + block - 1) / block;
    for (size_t image = 0; image < p->images;
         image++, source += p->channels * plane, to += blocks * plane * step) {
        if (p->is_planar) {
            for (size_t c = 0; c < p->channels; c += block)
                rs_pack_plane(&p->form, source + c * plane, to + c * plane * item,
                              least(block, p->channels - c));
            continue;
        }
        rs_form part = {.type = p->form.type, .scale = p->form.scale, .zero_point = p->form.zero_point};
        char packed[CHUNK * MOST_IMAGE_CHANNELS * 2 + 16], keep[16] = {0};
        memset(keep, 0xFF, (p->channels - (blocks - 1) * block) * item);
        const size_t most = CHUNK * MOST_IMAGE_CHANNELS / p->channels;
        for (size_t first = 0; first < plane; first += most) {
            const size_t count = least(most, plane - first);
            part.pixels = count * p->channels;
            rs_pack(&part, source + first * p->channels, packed);
            for (size_t at = 0; at < blocks * step; at += sizeof(uint64_t)) {
                uint64_t mask = UINT64_MAX, word;
                if (at / step == blocks - 1) memcpy(&mask, keep + at % step, sizeof mask);
                char *place = to + (at / step * plane + first) * step + at % step;
                for (size_t pixel = 0; pixel < count; pixel++) {
                    memcpy(&word, packed + pixel * p->channels * item + at, sizeof word);
                    word &= mask;
                    memcpy(place + pixel * step, &word, sizeof word);
                }
            }
        }
    }
}

/* How many elements the native form has, or 0 if it is not one that has been measured. */
static uint64_t read_layout(const rknn_tensor_attr *plain, const rknn_tensor_attr *native, picture *p) {
    if (plain->fmt == RKNN_TENSOR_UNDEFINED && native->fmt == RKNN_TENSOR_UNDEFINED && !native->w_stride) {
        p->images = p->channels = p->height = 1;
        p->width = p->row_pixels = plain->n_elems;
        return p->is_normalised || native->n_elems != plain->n_elems ? 0 : plain->n_elems;
    }
    if (plain->fmt != RKNN_TENSOR_NHWC || plain->n_dims != 4 || native->h_stride) return 0;
    p->images = plain->dims[0], p->height = plain->dims[1], p->width = plain->dims[2],
    p->channels = plain->dims[3];
    p->row_pixels = native->w_stride;
    const uint64_t rows = (uint64_t)p->images * p->height;
    if (native->fmt == RKNN_TENSOR_NHWC) {
        const bool is_image = p->channels <= MOST_IMAGE_CHANNELS && p->row_pixels >= p->width;
        const bool is_quick = p->from_bytes && native->type == RKNN_TENSOR_INT8;
        const bool is_alike =
            native->n_dims == 4 && memcmp(native->dims, plain->dims, 4 * sizeof *plain->dims) == 0;
        return is_image && is_alike && !is_quick ? rows * p->row_pixels * p->channels : 0;
    }
    const uint32_t *dims = native->dims, block = p->form.block = dims[4];
    const bool is_blocked = native->fmt == RKNN_TENSOR_NC1HWC2 && native->n_dims == 5 && block &&
                            rs_is_known_form(native->type, block) &&
                            dims[1] == (p->channels + block - 1) / block && dims[0] == p->images &&
                            dims[2] == p->height && dims[3] == p->width;
    const bool is_served = !p->from_bytes && !p->is_normalised && p->channels <= CHUNK * MOST_IMAGE_CHANNELS;
    p->form.pixels = p->height * p->width;
    return is_blocked && is_served && p->row_pixels == p->width ? rows * p->width * dims[1] * block : 0;
}

int rs_pack_input(const rknn_tensor_attr *plain, const rknn_tensor_attr *native, const float *mean,
                  const float *std, rknn_input *input, void *room) {
    if (!plain || !native || !input || !input->buf || !room || input->pass_through || !mean != !std) return 0;
    picture p = {
        .from_bytes = input->type == RKNN_TENSOR_UINT8, .is_normalised = mean, .form.type = native->type};
    if (native->type == RKNN_TENSOR_INT8) {
        if (native->qnt_type != RKNN_TENSOR_QNT_AFFINE_ASYMMETRIC || !isnormal(native->scale)) return 0;
        p.form.scale = native->scale, p.form.zero_point = native->zp;
    } else if (native->type != RKNN_TENSOR_FLOAT16) {
        return 0;
    }
    const uint64_t elements = read_layout(plain, native, &p),
                   given = (uint64_t)p.images * p.channels * p.height * p.width;
    p.is_planar = plain->fmt == RKNN_TENSOR_NHWC && input->fmt == RKNN_TENSOR_NCHW;
    const size_t item = p.from_bytes ? 1 : sizeof(float);
    /* A dense tensor's room may be rounded up. In any other, spare room could be padding that we do not know.
     */
    const uint64_t bytes = elements * rs_element_size(native->type);
    const bool fits = plain->fmt == RKNN_TENSOR_NHWC ? bytes == native->size_with_stride
                                                     : bytes <= native->size_with_stride;
    if (!elements || !fits || (!p.from_bytes && input->type != RKNN_TENSOR_FLOAT32) ||
        (input->fmt != plain->fmt && !p.is_planar) || input->size != given * item ||
        (uintptr_t)input->buf % item)
        return 0;

    for (size_t c = 0; mean && c < p.channels; c++) p.mean[c] = mean[c], p.std[c] = std[c];
    if (p.form.block)
        pack_blocks(&p, input->buf, room);
    else
        pack_rows(&p, input->buf, room);
    *input = (rknn_input){input->index, room, (uint32_t)bytes, 1, native->type, native->fmt};
    return 1;
}

void rs_unpack_output(const void *stored, float *values, size_t count) {
    rs_unpack(&(rs_form){.type = RKNN_TENSOR_FLOAT16, .pixels = count}, stored, values);
}
