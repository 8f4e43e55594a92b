/* Calls a plugin wrongly. Each call prints "== NAME", then what the plugin says, then "-> STATUS". */
#include "inside_compute.h"

#define REPORT(name, expression) (fprintf(stderr, "== %s\n", name), fprintf(stderr, "-> %d\n", expression))

/* Spoils a copy of the call, whose tensors are x and y, and computes with it. */
#define SPOIL(name, ...)                                           \
    do {                                                           \
        rknn_custom_op_tensor x = *good.inputs, y = *good.outputs; \
        call c = {good.context, &x, &y, 1, 1};                     \
        __VA_ARGS__;                                               \
        REPORT(name, invoke(plugin.compute, c));                   \
    } while (0)

static void probe(call good) {
    REPORT("bad: no init", invoke(plugin.compute, good));
    REPORT("good: destroy with no init", plugin.destroy(good.context));
    REPORT("good: init", invoke(plugin.init, good));
    REPORT("good: init twice", invoke(plugin.init, good));

    SPOIL("bad: no context", c.context = NULL);
    SPOIL("bad: no inputs", c.n_inputs = 0);
    SPOIL("bad: no outputs", c.n_outputs = 0);
    SPOIL("bad: two inputs", rknn_custom_op_tensor two[] = {x, x}; c.inputs = two; c.n_inputs = 2);
    SPOIL("bad: two outputs", rknn_custom_op_tensor two[] = {y, y}; c.outputs = two; c.n_outputs = 2);
    SPOIL("bad: NULL list of inputs", c.inputs = NULL);
    SPOIL("bad: NULL list of outputs", c.outputs = NULL);
    SPOIL("bad: NULL input", x.mem.virt_addr = NULL);
    SPOIL("bad: NULL output", y.mem.virt_addr = NULL);
    SPOIL("bad: uint8 input", x.attr.type = RKNN_TENSOR_UINT8);
    SPOIL("bad: float16 output", y.attr.type = RKNN_TENSOR_FLOAT16);
    SPOIL("bad: unknown type", x.attr.type = 99);
    SPOIL("bad: no dimensions", x.attr.n_dims = 0, x.attr.n_elems = 0);
    SPOIL("bad: 17 dimensions", x.attr.n_dims = 17);
    SPOIL("bad: two channels", x.attr.dims[3] = 2, x.attr.n_elems = 0);
    SPOIL("bad: empty input", x.attr.dims[1] = 0, x.attr.n_elems = 0);
    SPOIL("bad: huge input", x.attr.dims[1] = x.attr.dims[2] = UINT32_MAX, x.attr.n_elems = 0);
    SPOIL("bad: narrow output", y.attr.dims[2]--, y.attr.n_elems = 0);
    SPOIL("bad: short input buffer", x.mem.size -= 4);
    SPOIL("bad: short output buffer", y.mem.size -= 4);
    SPOIL("bad: negative offset", x.mem.offset = -4);
    SPOIL("good: compute", (void)0);

    rknn_custom_op_context twin = *good.context;
    REPORT("good: destroy", plugin.destroy(good.context));
    REPORT("good: destroy twice", plugin.destroy(good.context));
    REPORT("good: destroy with no context", plugin.destroy(NULL));
    good.context = &twin;
    REPORT("good: compute in a duplicate", invoke(plugin.compute, good));

    call wrong = good;
    wrong.n_inputs = 0;
    REPORT("failed init", invoke(plugin.init, wrong));
    REPORT("bad: compute after a failed init", invoke(plugin.compute, good));
    REPORT("good: init after a failed init", invoke(plugin.init, good));
    twin.target = RKNN_TARGET_TYPE_CPU;
    REPORT("good: compute on the CPU", invoke(plugin.compute, good));
    REPORT("good: dlclose", dlclose(library));
    REPORT("good: destroy after dlclose", plugin.destroy(&twin));
}
