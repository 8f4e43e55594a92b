/* Runs the kernel that was made for exactly this node's tensors and attributes, if there is one. */
#include "native.h"

static bool is_as_built(const rs_native_call *call, uint32_t tensor, const rs_native_tensor *built) {
    const rknn_tensor_attr *attr = &call->as_float32[tensor].attr;
    const rs_form *form = &call->forms[tensor];
    bool same = form->type == built->type && form->block == built->block && attr->n_dims == built->shape.rank;
    for (uint32_t axis = 0; same && axis < attr->n_dims; axis++)
        same = attr->dims[axis] == built->shape.dims[axis];
    return same;
}

static bool serves(const rs_native_kernel *kernel, const rs_native_call *call, const rs_settings *settings) {
    bool same = kernel->n_tensors == call->n_tensors && kernel->layout == settings->layout;
    for (uint32_t i = 0; same && i < call->n_tensors; i++) same = is_as_built(call, i, &kernel->tensors[i]);
    return same && rs_variant_serves(&kernel->variant, settings);
}

/* A kernel reads while it writes. Through float32, an output may take an input's place. */
static bool outputs_overlap(const rs_native_call *call) {
    for (uint32_t i = call->n_inputs; i < call->n_tensors; i++) {
        for (uint32_t earlier = 0; earlier < i; earlier++) {
            const uintptr_t a = (uintptr_t)call->data[i], b = (uintptr_t)call->data[earlier];
            if (a < b ? b - a < rs_stored_bytes(&call->forms[i])
                      : a - b < rs_stored_bytes(&call->forms[earlier]))
                return true;
        }
    }
    return false;
}

static bool run(const rs_native_kernel *kernel, const rs_native_call *call, int threads) {
    rs_param params[kernel->n_params + 1];
    for (uint32_t i = 0; i < kernel->n_params; i++) {
        const rs_form *form = &call->forms[kernel->params[i] / 2];
        params[i].real = kernel->params[i] % 2 ? (double)form->zero_point : (double)form->scale;
    }
    if (rs_cpu_run(kernel->variant.kernel, call->data, NULL, params, threads) != 0) return false;
    for (uint32_t i = call->n_inputs; i < call->n_tensors; i++) rs_pad_blocks(&call->forms[i], call->data[i]);
    return true;
}

/* What is wrong with a node is for the float32 path to report. */
bool rs_run_native_kernel(rknn_custom_op_context *context, const rs_native_call *call) {
    rs_node *node = rs_node_hold(context->priv_data);
    if (!node) return false;
    const rs_native_kernel *kernel = rs_native_kernels, *end = kernel + rs_n_native_kernels;
    while (kernel < end && !serves(kernel, call, &node->settings)) kernel++;
    const bool done = kernel < end && !outputs_overlap(call) && run(kernel, call, node->settings.threads);
    rs_node_release(node);
    return done;
}
