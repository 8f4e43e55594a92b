/* For host.c under the instruction counter: wraps each op's compute, so that its instructions are its own. */
#include "rs_count.h"

typedef __typeof__(((rknn_custom_op *)0)->compute) compute_callback;

static struct {
    rknn_custom_op *ops;
    uint32_t count;
    __typeof__(rknn_custom_op_get_op_attr) *get_op_attr;
} counted;

/* A callback is not told its op, but a node's name starts with that: `cstSobel:sobel0`. */
static uint32_t op_of(rknn_custom_op_context *context) {
    rknn_custom_op_attr name = {0};
    counted.get_op_attr(context, "name", &name);
    for (uint32_t i = 0; i < counted.count; i++) {
        const size_t length = strlen(counted.ops[i].op_type);
        const char *text = name.data;
        if (name.n_elems > length && text[length] == ':' && !memcmp(text, counted.ops[i].op_type, length))
            return i;
    }
    abort();
}

static int counted_compute(rknn_custom_op_context *context, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                           rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    rs_count(RS_COUNT_ENTER, RS_PART_IGNORED);
    const uint32_t number = op_of(context);
    const rknn_custom_op *op = &counted.ops[number];
    const compute_callback compute = op->compute_native ? op->compute_native : op->compute;
    rs_count(RS_COUNT_ENTER, RS_PART_PLUGINS + number);
    const int status = compute(context, inputs, n_inputs, outputs, n_outputs);
    rs_count(RS_COUNT_LEAVE, 0);
    rs_count(RS_COUNT_LEAVE, 0);
    return status;
}

/* `counted.ops` has room for the originals. */
static void count_plugins(rknn_custom_op *ops, uint32_t count) {
    for (counted.count = 0; counted.count < count; counted.count++) {
        rknn_custom_op *op = &ops[counted.count];
        counted.ops[counted.count] = *op;
        *(op->compute_native ? &op->compute_native : &op->compute) = counted_compute;
    }
}
