/* The NPU's own forms of a tensor, for compute_native. A tensor's values are kept as float32, and each call
 * gets a fenced copy. This is written one element at a time, and shares no code with the plugins'
 * conversions. */
#include "standin.h"

#include <math.h>
#include <string.h>

/* What an input's spare lanes hold: NaN in float16, and the largest int8. */
enum { STALE = 0x7F };

static rknn_tensor_type type_of(const Tensor *tensor) {
    if (tensor->flags & TENSOR_INT8) return RKNN_TENSOR_INT8;
    if (tensor->flags & TENSOR_INT64) return RKNN_TENSOR_INT64;
    return tensor->flags & TENSOR_ROUNDED ? RKNN_TENSOR_FLOAT16 : RKNN_TENSOR_FLOAT32;
}

static size_t item_of(const Tensor *tensor) { return tensor_item_size(type_of(tensor)); }

static size_t pixels_of(const Tensor *tensor) { return (size_t)tensor->dims[2] * tensor->dims[3]; }

static size_t blocks_of(const Tensor *tensor) { return (tensor->dims[1] - 1) / tensor->block + 1; }

/* Habit: planes are padded to a multiple of 4 pixels, and no field of the descriptor shows it. */
static size_t plane_of(const Tensor *tensor) {
    return pixels_of(tensor) == 1 ? 1 : (pixels_of(tensor) + 3) / 4 * 4;
}

uint64_t native_size(const Tensor *tensor) {
    if (!tensor->block) return (uint64_t)tensor->n_elems * item_of(tensor);
    return (uint64_t)tensor->dims[0] * blocks_of(tensor) * plane_of(tensor) * tensor->block * item_of(tensor);
}

static size_t place_of(const Tensor *tensor, size_t image, size_t channel, size_t pixel) {
    const size_t plane = image * blocks_of(tensor) + channel / tensor->block;
    return (plane * plane_of(tensor) + pixel) * tensor->block + channel % tensor->block;
}

static uint8_t *element_of(const Tensor *tensor, const Fenced *copy, size_t at) {
    if (tensor->block) {
        const size_t plane = at / pixels_of(tensor);
        at = place_of(tensor, plane / tensor->dims[1], plane % tensor->dims[1], at % pixels_of(tensor));
    }
    return (uint8_t *)copy->data + at * item_of(tensor);
}

static int8_t quantize(const Tensor *tensor, float value) {
    const float code = rintf(fmaf(value, 1 / tensor->scale, (float)tensor->zero_point));
    return isnan(code) ? 0 : code > INT8_MAX ? INT8_MAX : code < INT8_MIN ? INT8_MIN : (int8_t)code;
}

/* Habit: the last bit depends on the place. Whole tiles of NC1HWC2 round the zero point's value on its own.
 */
static float dequantize(const Tensor *tensor, int8_t code, size_t at) {
    const float zero_point = (float)tensor->zero_point;
    if (tensor->block) {
        const size_t pixels = pixels_of(tensor), channels = tensor->dims[1], pixel = at % pixels;
        const bool is_whole = tensor->block == 16
                                  ? pixel < pixels / 4 * 4 && at / pixels % channels < channels / 16 * 16
                                  : pixel < pixels / 8 * 8;
        if (is_whole) return fmaf(code, tensor->scale, -zero_point * tensor->scale);
    }
    return (code - zero_point) * tensor->scale;
}

void native_round_to_int8(Tensor *tensor) {
    float *values = tensor->memory.data;
    for (size_t at = 0; at < tensor->n_elems; at++)
        values[at] = dequantize(tensor, quantize(tensor, values[at]), at);
}

void native_describe(const Tensor *tensor, rknn_tensor_attr *attr) {
    attr->type = type_of(tensor);
    attr->size = attr->size_with_stride = (uint32_t)native_size(tensor);
    if (tensor->flags & TENSOR_CONSTANT) attr->fmt = RKNN_TENSOR_UNDEFINED;
    if (tensor->flags & TENSOR_INT8) {
        attr->qnt_type = RKNN_TENSOR_QNT_AFFINE_ASYMMETRIC;
        attr->scale = tensor->scale;
        attr->zp = tensor->zero_point;
    }
    if (!tensor->block) return;
    /* Habit: C is nowhere. */
    attr->fmt = RKNN_TENSOR_NC1HWC2;
    attr->n_dims = 5;
    attr->dims[1] = (uint32_t)blocks_of(tensor);
    attr->dims[4] = tensor->block;
    attr->n_elems = attr->dims[0] * attr->dims[1] * (uint32_t)pixels_of(tensor) * tensor->block;
}

/* Habit: spare lanes, padding and the whole of an output hold stale bytes. */
void native_fill(const Tensor *tensor, Fenced *copy, bool is_input) {
    memset(copy->data, STALE, copy->size);
    for (size_t at = 0; is_input && at < tensor->n_elems; at++) {
        const float value = tensor->memory.data[at];
        void *element = element_of(tensor, copy, at);
        switch (type_of(tensor)) {
            case RKNN_TENSOR_INT8: *(int8_t *)element = quantize(tensor, value); break;
            case RKNN_TENSOR_FLOAT16: *(_Float16 *)element = (_Float16)value; break;
            case RKNN_TENSOR_INT64: *(int64_t *)element = fabsf(value) < 0x1p63f ? (int64_t)value : 0; break;
            default: *(float *)element = value;
        }
    }
}

bool native_read(Tensor *tensor, Fenced *copy) {
    for (size_t at = 0; at < tensor->n_elems; at++) {
        void *element = element_of(tensor, copy, at);
        float *value = &tensor->memory.data[at];
        switch (type_of(tensor)) {
            case RKNN_TENSOR_INT8: *value = dequantize(tensor, *(int8_t *)element, at); break;
            case RKNN_TENSOR_FLOAT16: *value = (float)*(_Float16 *)element; break;
            case RKNN_TENSOR_INT64: *value = (float)*(int64_t *)element; break;
            default: *value = *(float *)element;
        }
        memset(element, 0, item_of(tensor));
    }
    const uint8_t *rest = (const uint8_t *)copy->data;
    return *rest == 0 && memcmp(rest, rest + 1, copy->size - 1) == 0;
}
