/* Models with several input sizes. */
#include "standin.h"

#include <string.h>

int sizes_query(const Model *first, rknn_input_range *range) {
    if (!first->next_size) return RKNN_ERR_MODEL_INVALID;
    range->shape_number = 0;
    for (const Model *size = first; size; size = size->next_size) {
        if (range->index >= size->inputs.count)
            return fail(RKNN_ERR_PARAM_INVALID, "there is no input %u", range->index);
        rknn_tensor_attr attr;
        tensor_describe_input(size, range->index, &attr);
        memcpy(range->dyn_range[range->shape_number++], attr.dims, sizeof attr.dims);
        memcpy(range->name, attr.name, sizeof attr.name);
        range->fmt = attr.fmt, range->n_dims = attr.n_dims;
    }
    return RKNN_SUCC;
}

static bool has_shapes(const Model *size, uint32_t n_inputs, const rknn_tensor_attr *attrs) {
    for (uint32_t i = 0; i < n_inputs; i++) {
        rknn_tensor_attr own;
        if (attrs[i].index >= size->inputs.count) return false;
        tensor_describe_input(size, attrs[i].index, &own);
        if (own.n_dims != attrs[i].n_dims ||
            memcmp(own.dims, attrs[i].dims, own.n_dims * sizeof *own.dims) != 0)
            return false;
    }
    return n_inputs == size->inputs.count;
}

int sizes_choose(Model *first, uint32_t n_inputs, const rknn_tensor_attr *attrs) {
    for (Model *size = first->next_size && attrs ? first : NULL; size; size = size->next_size) {
        if (!has_shapes(size, n_inputs, attrs)) continue;
        first->chosen_size = size;
        return RKNN_SUCC;
    }
    return fail(RKNN_ERR_PARAM_INVALID, "the model has only one size, or not this one");
}
