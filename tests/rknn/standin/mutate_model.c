/* Feeds the stand-in every truncation of a model and many corruptions, and runs those that it accepts. */
#include "standin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int touch_everything(rknn_custom_op_context *context, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                            rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    volatile uint8_t sum = 0;
    rknn_custom_op_attr attr;
    rknn_custom_op_get_op_attr(context, "name", &attr);
    for (uint32_t i = 0; i < attr.n_elems; i++) sum += ((uint8_t *)attr.data)[i];
    for (uint32_t i = 0; i < n_inputs; i++)
        sum += ((uint8_t *)inputs[i].mem.virt_addr)[inputs[i].mem.offset + inputs[i].attr.size - 1];
    for (uint32_t i = 0; i < n_outputs; i++)
        memset((uint8_t *)outputs[i].mem.virt_addr + outputs[i].mem.offset, sum, outputs[i].attr.size);
    return 0;
}

static int try_model(const uint8_t *bytes, size_t size, bool run) {
    uint8_t *exact = memcpy(malloc(size), bytes, size);
    rknn_context context, copy;
    const int accepted = rknn_init(&context, exact, (uint32_t)size, 0, NULL) == RKNN_SUCC;
    free(exact);
    if (!accepted) return 0;
    rknn_custom_op op = {.target = RKNN_TARGET_TYPE_CPU, .op_type = "cstTest", .compute = touch_everything};
    rknn_register_custom_ops(context, &op, 1);
    if (rknn_dup_context(&context, &copy) == RKNN_SUCC) rknn_destroy(copy);
    if (run) rknn_run(context, NULL);
    rknn_destroy(context);
    return 1;
}

int main(int argc, char **argv) {
    size_t size;
    uint8_t *model = argc == 2 ? (uint8_t *)read_file(argv[1], &size) : NULL;
    char ignored[8];
    rknn_standin_capture_error(ignored, sizeof ignored);
    if (!model || !try_model(model, size, true)) return 2;

    int cut = 0, changed = 0, tried = 0;
    for (size_t length = 1; length < size; length++) cut += try_model(model, length, true);
    static const uint8_t values[] = {0, 1, 2, 3, 4, 8, 17, 0x7F, 0x80, 0xFF};
    for (size_t at = 0; at < size; at++) {
        const uint8_t original = model[at];
        for (size_t i = 0; i < sizeof values; i++, tried++) {
            model[at] = values[i];
            /* A zero that becomes large may be the top of a dimension: a valid model, but of gigabytes. */
            changed += try_model(model, size, original != 0);
        }
        model[at] = original;
    }
    printf("%d %d %d\n", cut, changed, tried);
    free(model);
    return 0;
}
