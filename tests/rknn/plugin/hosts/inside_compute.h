/* PROGRAM MODEL PLUGIN: runs `probe` inside a compute of the model's one node. So it has a true context
 * and true tensors, OpenCL's handles included, with which to call the plugin as it likes. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "rknn_abi.h"

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "failed: %s\n", #condition), exit(1)

typedef struct {
    rknn_custom_op_context *context;
    rknn_custom_op_tensor *inputs, *outputs;
    uint32_t n_inputs, n_outputs;
} call;

static void *library;
static rknn_custom_op plugin;

static void probe(call good);

static int invoke(rknn_custom_op_callback callback, call c) {
    return callback(c.context, c.inputs, c.n_inputs, c.outputs, c.n_outputs);
}

static int compute(rknn_custom_op_context *context, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                   rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    context->priv_data = NULL;
    probe((call){context, inputs, outputs, n_inputs, n_outputs});
    return 0;
}

int main(int argc, char **argv) {
    rknn_context context;
    CHECK(argc == 3 && rknn_init(&context, argv[1], 0, 0, NULL) == 0);
    CHECK(library = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL));
    rknn_custom_op wrapper = plugin = *((get_custom_op_func)dlsym(library, "get_rknn_custom_op"))();
    wrapper.init = NULL, wrapper.compute = compute, wrapper.destroy = NULL;
    CHECK(rknn_register_custom_ops(context, &wrapper, 1) == 0);
    static uint8_t zeros[4096];
    rknn_input input = {.buf = zeros, .size = sizeof zeros, .type = RKNN_TENSOR_UINT8};
    CHECK(rknn_inputs_set(context, 1, &input) == 0 && rknn_run(context, NULL) == 0);
    return rknn_destroy(context);
}
