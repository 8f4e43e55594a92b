/* The door of compute_native. Rockchip documents none of these descriptors, so only measured forms pass. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "native.h"

/* N, C, H and W of each of a node's tensors, or four zeros. An NC1HWC2 descriptor does not hold C. */
static const char SHAPES[] = "rs_shapes";
enum { SHAPE_RANK = 4, BLOCKED_RANK = 5 };

static const uint64_t MOST_ELEMENTS = UINT32_MAX / sizeof(float);

static const rknn_custom_op_tensor *given(const rs_arguments *arguments, uint32_t tensor) {
    const uint32_t n_inputs = arguments->n_inputs;
    return tensor < n_inputs ? &arguments->inputs[tensor] : &arguments->outputs[tensor - n_inputs];
}

static bool refuse(const rknn_tensor_attr *attr, const char *problem, rs_message *why) {
    rs_say(why, "tensor '%.100s' (fmt %d, type %d, dims", attr->name, (int)attr->fmt, (int)attr->type);
    for (uint32_t axis = 0; axis < attr->n_dims && axis < RKNN_MAX_DIMS; axis++)
        rs_say(why, "%s%" PRIu32, axis ? "x" : " ", attr->dims[axis]);
    return rs_say(why, ") %s. Set RKNN_SOBEL_NATIVE=0, or deploy with --no-native.", problem);
}

/* NULL, or what is unknown about it. */
static const char *read_form(const rknn_tensor_attr *attr, rs_form *form) {
    const bool is_blocked = attr->fmt == RKNN_TENSOR_NC1HWC2;
    const bool is_dense = attr->fmt == RKNN_TENSOR_NCHW || attr->fmt == RKNN_TENSOR_UNDEFINED;
    if (is_blocked ? attr->n_dims != BLOCKED_RANK : !is_dense || attr->n_dims > RKNN_MAX_DIMS)
        return "is in a layout that this plugin does not know";
    uint64_t elements = 1;
    for (uint32_t axis = 0; axis < attr->n_dims && elements <= MOST_ELEMENTS; axis++)
        elements *= attr->dims[axis];
    if (elements == 0 || elements > MOST_ELEMENTS) return "is empty or too large";
    *form = (rs_form){attr->type, is_blocked ? attr->dims[4] : 0, 1, 1, (size_t)elements, 1, 0};
    if (!rs_is_known_form(form->type, form->block))
        return "has a type or a C2 that this plugin does not know";
    if (attr->w_stride || attr->h_stride || attr->n_elems != elements)
        return "has strides or an n_elems that this plugin does not know";
    if (attr->type != RKNN_TENSOR_INT8) return NULL;
    form->scale = attr->scale;
    form->zero_point = attr->zp;
    const bool is_affine = attr->qnt_type == RKNN_TENSOR_QNT_AFFINE_ASYMMETRIC;
    const bool is_sound =
        isnormal(attr->scale) && attr->scale > 0 && attr->zp >= INT8_MIN && attr->zp <= INT8_MAX;
    return is_affine && is_sound ? NULL : "is quantised in a way that this plugin does not know";
}

/* `shapes` is the node's attribute. */
static const char *read_channels(const rknn_tensor_attr *attr, const rknn_custom_op_attr *shapes,
                                 uint32_t tensor, uint32_t n_tensors, rs_form *form) {
    if (shapes->dtype != RKNN_TENSOR_INT64 || shapes->n_elems != SHAPE_RANK * n_tensors || !shapes->data)
        return "needs the node's attribute rs_shapes, which rknn-sobel deploy writes";
    int64_t shape[SHAPE_RANK];
    memcpy(shape, (const char *)shapes->data + tensor * sizeof shape, sizeof shape);
    const uint32_t *dims = attr->dims;
    const bool fits = shape[0] == dims[0] && shape[2] == dims[2] && shape[3] == dims[3] && shape[1] > 0 &&
                      (shape[1] - 1) / form->block + 1 == dims[1];
    if (!fits) return "does not have the shape in the node's rs_shapes";
    form->images = dims[0];
    form->channels = (size_t)shape[1];
    form->pixels = (size_t)dims[2] * dims[3];
    return NULL;
}

static void describe_float32(const rknn_tensor_attr *native, const rs_form *form, rknn_tensor_attr *attr) {
    *attr = *native;
    if (form->block) {
        attr->fmt = RKNN_TENSOR_NCHW;
        attr->n_dims = SHAPE_RANK;
        attr->dims[1] = (uint32_t)form->channels;
        attr->dims[4] = 0;
    }
    attr->type = RKNN_TENSOR_FLOAT32;
    attr->qnt_type = RKNN_TENSOR_QNT_NONE;
    attr->n_elems = (uint32_t)(form->images * form->channels * form->pixels);
    attr->size = attr->size_with_stride = attr->n_elems * (uint32_t)sizeof(float);
}

bool rs_describe_native(rs_native_call *call, const rs_arguments *arguments, rs_get_op_attr get_op_attr,
                        rknn_custom_op_context *context, rs_message *why) {
    const uint32_t count = arguments->n_inputs + arguments->n_outputs;
    *call = (rs_native_call){.n_inputs = arguments->n_inputs, .n_tensors = count};
    if ((arguments->n_inputs && !arguments->inputs) || !arguments->outputs || count < arguments->n_inputs)
        return rs_say(why, "the list of tensors is NULL.");
    if (!(call->forms = calloc(count, sizeof *call->forms)) ||
        !(call->data = calloc(count, sizeof *call->data)) ||
        !(call->as_float32 = calloc(count, sizeof *call->as_float32)))
        return rs_say(why, "out of memory.");

    rknn_custom_op_attr shapes = {.dtype = RKNN_TENSOR_TYPE_MAX};
    for (uint32_t i = 0; i < count; i++) {
        const rknn_tensor_attr *attr = &given(arguments, i)->attr;
        rs_form *form = &call->forms[i];
        const char *problem = read_form(attr, form);
        if (!problem && form->block) {
            if (!shapes.data && get_op_attr) get_op_attr(context, SHAPES, &shapes);
            problem = read_channels(attr, &shapes, i, count, form);
        }
        if (!problem && attr->size < rs_stored_bytes(form)) problem = "has less room than its layout takes";
        if (problem) return refuse(attr, problem, why);
        describe_float32(attr, form, &call->as_float32[i].attr);
    }
    return true;
}

bool rs_locate_native(rs_native_call *call, const rs_arguments *arguments, rs_message *why) {
    for (uint32_t i = 0; i < call->n_tensors; i++) {
        const rknn_custom_op_tensor *tensor = given(arguments, i);
        const rknn_tensor_mem *mem = &tensor->mem;
        if (!mem->virt_addr || mem->offset < 0 || mem->size < rs_stored_bytes(&call->forms[i]))
            return refuse(&tensor->attr, "has no buffer, or too small a one", why);
        call->data[i] = (char *)mem->virt_addr + mem->offset;
        if ((uintptr_t)call->data[i] % rs_element_size(tensor->attr.type))
            return refuse(&tensor->attr, "is not aligned", why);
    }
    return true;
}

void rs_free_native(rs_native_call *call) {
    free(call->forms);
    free(call->data);
    free(call->as_float32);
}
