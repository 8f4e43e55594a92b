/* cstRsCopy: copies its input to its output, which has as many values in any shape.
 *
 * `deploy` puts one on each side of a CPU layer that it tries in the runtime. The converter surrounds a lone
 * layer with NPU layers, which the mock NPU does not compute; next to a custom op it adds none.
 */
#include <string.h>

#include "rknn_abi.h"

static int copy(rknn_custom_op_context *context, rknn_custom_op_tensor *in, uint32_t n_inputs,
                rknn_custom_op_tensor *out, uint32_t n_outputs) {
    (void)context;
    if (n_inputs != 1 || n_outputs != 1 || in->attr.n_elems != out->attr.n_elems) return -1;
    memcpy((char *)out->mem.virt_addr + out->mem.offset, (char *)in->mem.virt_addr + in->mem.offset,
           in->attr.n_elems * sizeof(float));
    return 0;
}

__attribute__((visibility("default"))) rknn_custom_op *get_rknn_custom_op(void) {
    static rknn_custom_op op = {
        .version = 1, .target = RKNN_TARGET_TYPE_CPU, .op_type = "cstRsCopy", .compute = copy};
    return &op;
}
