/* Describing tensors, and converting an application's data to the float32 that callbacks see. */
#include "standin.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void tensor_describe(const Tensor *tensor, uint32_t index, rknn_tensor_attr *attr) {
    /* Habit: always float32, and a format that follows from the rank, whatever the data means. */
    *attr = (rknn_tensor_attr){
        .index = index,
        .n_dims = tensor->n_dims,
        .n_elems = tensor->n_elems,
        .size = (uint32_t)tensor->memory.size,
        .size_with_stride = (uint32_t)tensor->memory.size,
        .fmt = tensor->n_dims == 4 ? RKNN_TENSOR_NCHW : RKNN_TENSOR_UNDEFINED,
        .type = RKNN_TENSOR_FLOAT32,
        .scale = 1.0f,
    };
    memcpy(attr->dims, tensor->dims, sizeof attr->dims);
    memcpy(attr->name, tensor->name, sizeof attr->name);
}

void tensor_describe_input(const Model *model, uint32_t index, rknn_tensor_attr *attr) {
    const Tensor *tensor = model->inputs.items[index];
    tensor_describe(tensor, index, attr);
    if (!(model->flags & MODEL_NHWC_INPUTS) || tensor->n_dims != 4) return;
    attr->fmt = RKNN_TENSOR_NHWC;
    attr->dims[1] = tensor->dims[2];
    attr->dims[2] = tensor->dims[3];
    attr->dims[3] = tensor->dims[1];
}

static float from_float16(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float magnitude = exponent == 0    ? ldexpf((float)fraction, -24)
                            : exponent == 31 ? (fraction ? NAN : INFINITY)
                                             : ldexpf((float)(1024 + fraction), exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

static void round_to_float16(Tensor *tensor) {
    for (uint32_t i = 0; i < tensor->n_elems; i++) {
        float *value = &tensor->memory.data[i];
        if (!isfinite(*value)) continue;
        int exponent;
        frexpf(*value, &exponent);
        const int last_bit = exponent - 11 < -24 ? -24 : exponent - 11;
        const float rounded = ldexpf(rintf(ldexpf(*value, -last_bit)), last_bit);
        *value = fabsf(rounded) > 65504.0f ? copysignf(INFINITY, rounded) : rounded;
    }
}

void tensor_round(Tensor *tensor) {
    if (tensor->flags & TENSOR_INT8)
        native_round_to_int8(tensor);
    else if (tensor->flags & TENSOR_ROUNDED)
        round_to_float16(tensor);
}

size_t tensor_item_size(rknn_tensor_type type) {
    static const uint8_t sizes[] = {4, 2, 1, 1, 2, 2, 4, 4, 8, 1};
    return (size_t)type < sizeof sizes ? sizes[type] : 0;
}

/* memcpy, because the application's buffer need not be aligned. */
#define CONVERT(Item, to_float)                               \
    for (size_t i = 0; i < count; i++) {                      \
        Item item;                                            \
        memcpy(&item, source + i * sizeof item, sizeof item); \
        target[i] = to_float(item);                           \
    }                                                         \
    break

static void convert(float *restrict target, const uint8_t *restrict source, size_t count,
                    rknn_tensor_type type) {
    switch (type) {
        case RKNN_TENSOR_FLOAT32: memcpy(target, source, count * sizeof(float)); break;
        case RKNN_TENSOR_FLOAT16: CONVERT(uint16_t, from_float16);
        case RKNN_TENSOR_INT8: CONVERT(int8_t, (float));
        case RKNN_TENSOR_INT16: CONVERT(int16_t, (float));
        case RKNN_TENSOR_UINT16: CONVERT(uint16_t, (float));
        case RKNN_TENSOR_INT32: CONVERT(int32_t, (float));
        case RKNN_TENSOR_UINT32: CONVERT(uint32_t, (float));
        case RKNN_TENSOR_INT64: CONVERT(int64_t, (float));
        default: CONVERT(uint8_t, (float));
    }
}

/* Habit: every 4-D tensor is taken for [N,C,H,W], so NHWC data scrambles one that is really [N,H,W,C]. */
static int set_from_nhwc(Tensor *tensor, const void *source, rknn_tensor_type type) {
    float *pixels = malloc(tensor->memory.size);
    if (!pixels) return fail(RKNN_ERR_MALLOC_FAIL, "out of memory");
    convert(pixels, source, tensor->n_elems, type);
    const size_t channels = tensor->dims[1], plane = (size_t)tensor->dims[2] * tensor->dims[3];
    float *target = tensor->memory.data;
    for (size_t image = 0; image < tensor->dims[0]; image++)
        for (size_t channel = 0; channel < channels; channel++)
            for (size_t pixel = 0; pixel < plane; pixel++)
                *target++ = pixels[(image * plane + pixel) * channels + channel];
    free(pixels);
    return RKNN_SUCC;
}

static int set_data(Tensor *tensor, const rknn_input *input, bool nhwc_only) {
    const rknn_tensor_type type = input->pass_through ? RKNN_TENSOR_FLOAT32 : input->type;
    const bool has_layout = tensor->n_dims == 4 && !input->pass_through;
    const uint64_t needed = (uint64_t)tensor->n_elems * tensor_item_size(type);
    if (!input->buf || input->size < needed)
        return fail(RKNN_ERR_PARAM_INVALID, "input '%s' needs %llu bytes, and was given %u", tensor->name,
                    (unsigned long long)needed, input->buf ? input->size : 0);

    /* Habit: a conversion that fails is logged, and the call still succeeds. */
    if (tensor_item_size(type) == 0)
        return fail(RKNN_SUCC, "input '%s' was not set: type %d cannot be converted", tensor->name, type);
    if (has_layout && input->fmt == RKNN_TENSOR_NHWC) return set_from_nhwc(tensor, input->buf, type);
    if (has_layout && nhwc_only)
        return fail(RKNN_SUCC, "input '%s' was not set: it takes only NHWC data", tensor->name);
    convert(tensor->memory.data, input->buf, tensor->n_elems, type);
    return RKNN_SUCC;
}

int tensor_set(Tensor *tensor, const rknn_input *input, bool nhwc_only) {
    const int status = set_data(tensor, input, nhwc_only);
    tensor_round(tensor);
    return status;
}
