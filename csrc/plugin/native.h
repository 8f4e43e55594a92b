/* Native plugins: compute_native gets the NPU's own buffers, which saves the runtime's slow conversions.
 * The cpu and the numpy plugin share this. */
#ifndef RS_NATIVE_H
#define RS_NATIVE_H

#include "rs_convert.h"
#include "shim.h"

/* One call, checked. Its arrays have an element for each tensor, inputs first. */
typedef struct {
    uint32_t n_inputs, n_tensors;
    rs_form *forms;
    void **data;
    rknn_custom_op_tensor *as_float32; /* as `compute` would get them, but with no memory yet */
} rs_native_call;

/* ---- native.c, or no_native.c in a float32 plugin ---- */

/* The op to hand out: `float32_op`, or its twin with compute_native. */
rknn_custom_op *rs_choose_op(rknn_custom_op *float32_op);

/* ---- native_call.c ---- */

/* Refuses each descriptor that is not of a known form. Free the call whether or not it succeeds. */
bool rs_describe_native(rs_native_call *call, const rs_arguments *arguments, rs_get_op_attr get_op_attr,
                        rknn_custom_op_context *context, rs_message *why);
bool rs_locate_native(rs_native_call *call, const rs_arguments *arguments, rs_message *why);
void rs_free_native(rs_native_call *call);

/* ---- Each plugin's entry.c: its callbacks on float32. `caller` is an address in the runtime. ---- */

int rs_init(rknn_custom_op_context *context, const rs_arguments *arguments, const void *caller);
int rs_compute(rknn_custom_op_context *context, const rs_arguments *arguments, const void *caller);

/* Defines a callback as the runtime calls it, from a function like those. */
#define RS_CALLBACK(name, function)                                                                    \
    static int name(rknn_custom_op_context *context, rknn_custom_op_tensor *inputs, uint32_t n_inputs, \
                    rknn_custom_op_tensor *outputs, uint32_t n_outputs) {                              \
        const rs_arguments arguments = {inputs, outputs, n_inputs, n_outputs};                         \
        return function(context, &arguments, __builtin_return_address(0));                             \
    }

/* ---- native_kernels.c, in a plugin that has such kernels ---- */

typedef struct {
    rknn_tensor_type type;
    uint32_t block;
    rs_shape shape;
} rs_native_tensor;

/* A kernel that works on the NPU's buffers themselves, made for one node. */
typedef struct {
    rs_variant variant; /* only `kernel` and `attrs` are set */
    uint32_t layout, n_tensors, n_params;
    const rs_native_tensor *tensors;
    const uint16_t *params; /* each is twice a tensor's number: for its scale, or plus 1 for its zero point */
} rs_native_kernel;

extern const rs_native_kernel rs_native_kernels[];
extern const uint32_t rs_n_native_kernels;

/* False if no kernel has computed the call. */
bool rs_run_native_kernel(rknn_custom_op_context *context, const rs_native_call *call);

#endif
