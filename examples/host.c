/* Load a plugin, register it and run a model: all that a C application adds for a custom op.
 *
 *     cc host.c -I ../csrc/include -L FOLDER_OF_LIBRKNNRT -lrknnrt -ldl -o host
 *     ./host model.rknn ./librkcst_sobelcustom.so input.bin output.bin
 *
 * The input is raw uint8, the output raw float32. With Rockchip's SDK, include rknn_api.h and
 * rknn_custom_op.h in place of rknn_abi.h.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "rknn_abi.h"

static void require(int condition, const char *failure) {
    if (condition) return;
    fprintf(stderr, "host: %s\n", failure);
    exit(1);
}

int main(int argc, char **argv) {
    require(argc == 5, "usage: host MODEL PLUGIN INPUT OUTPUT");
    rknn_context context;
    require(rknn_init(&context, argv[1], 0, 0, NULL) == RKNN_SUCC, "the model cannot be loaded");

    /* The runtime loads no plugins by itself. With several, pass all their ops in one array. */
    void *plugin = dlopen(argv[2], RTLD_NOW);
    if (!plugin) require(0, dlerror());
    get_custom_op_func get_op = (get_custom_op_func)dlsym(plugin, "get_rknn_custom_op");
    require(get_op != NULL, "the library is not a plugin");
    require(rknn_register_custom_ops(context, get_op(), 1) == RKNN_SUCC, "the op was refused");

    rknn_tensor_attr attr = {.index = 0};
    require(rknn_query(context, RKNN_QUERY_INPUT_ATTR, &attr, sizeof attr) == RKNN_SUCC, "there is no input");
    rknn_input input = {
        .buf = malloc(attr.n_elems), .size = attr.n_elems, .type = RKNN_TENSOR_UINT8, .fmt = attr.fmt};
    FILE *file = fopen(argv[3], "rb");
    require(file && input.buf && fread(input.buf, 1, input.size, file) == input.size,
            "the input is missing or short");
    fclose(file);
    require(rknn_inputs_set(context, 1, &input) == RKNN_SUCC, "the input was refused");

    /* Only rknn_run tells of a failed op: rknn_outputs_get succeeds all the same. */
    require(rknn_run(context, NULL) == RKNN_SUCC, "the run failed");
    rknn_output output = {.want_float = 1};
    require(rknn_outputs_get(context, 1, &output, NULL) == RKNN_SUCC, "there is no output");
    file = fopen(argv[4], "wb");
    require(file && fwrite(output.buf, 1, output.size, file) == output.size && fclose(file) == 0,
            "the output cannot be written");

    rknn_outputs_release(context, 1, &output);
    free(input.buf);
    rknn_destroy(context); /* before dlclose: it calls the plugin's destroy */
    dlclose(plugin);
    return 0;
}
