/* The plugin's two exports, and the C half of its callbacks. */
#include <stdio.h>

#include "native.h"
#include "numpy_plugin.h"

static int call(int callback, void *get_op_attr, rknn_custom_op_context *context, const rs_arguments *given) {
    char why[WHY_SIZE] = "the context is NULL";
    if (!context || !python_start(why)) {
        fprintf(stderr, "%s: %s.\n", numpy_plugin_op_type, why);
        return -1;
    }
    const int answer = numpy_plugin_call(callback, get_op_attr, context, given->inputs, given->n_inputs,
                                         given->outputs, given->n_outputs);
    return answer == CALL_SUCCEEDED ? 0 : -1;
}

int rs_init(rknn_custom_op_context *context, const rs_arguments *arguments, const void *caller) {
    return call(CALL_INIT, (void *)rs_find_get_op_attr(caller), context, arguments);
}

int rs_compute(rknn_custom_op_context *context, const rs_arguments *arguments, const void *caller) {
    (void)caller;
    return call(CALL_COMPUTE, NULL, context, arguments);
}

RS_CALLBACK(init, rs_init)
RS_CALLBACK(compute, rs_compute)

static int destroy(rknn_custom_op_context *context) {
    char why[WHY_SIZE];
    /* Without a running Python there is nothing left to free. */
    if (!context || !context->priv_data || !python_start(why)) return 0;
    return call(CALL_DESTROY, NULL, context, &(rs_arguments){0});
}

static rknn_custom_op op = {
    .version = 1, .target = RKNN_TARGET_TYPE_CPU, .init = init, .compute = compute, .destroy = destroy};

__attribute__((constructor)) static void name_op(void) {
    snprintf(op.op_type, sizeof op.op_type, "%s", numpy_plugin_op_type);
}

RKNN_CUSTOM_OP_EXPORT rknn_custom_op *get_rknn_custom_op(void) { return rs_choose_op(&op); }

RKNN_CUSTOM_OP_EXPORT rknn_custom_op *get_custom_op(void) { return rs_choose_op(&op); }
