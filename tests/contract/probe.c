/* A plugin that reports what the runtime hands it, as one line of JSON on stderr for each callback.
 *
 * PROBE_INIT and PROBE_COMPUTE give those callbacks' return values, and PROBE_ATTRS the attributes to read,
 * with spaces between. Each output is the first input, repeated as needed, plus 1.
 * PROBE_NATIVE sets compute_native, and if it is 2, no compute.
 * PROBE_GPU_COMPUTE is the return value where the target is the GPU.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "rknn_abi.h"

enum { MOST_VALUES = 64 };

static int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 0; }

static float *data_of(const rknn_custom_op_tensor *tensor) {
    return (float *)((char *)tensor->mem.virt_addr + tensor->mem.offset);
}

static void begin(const char *event, const rknn_custom_op_context *context) {
    fprintf(stderr,
            "\n@ {\"event\": \"%s\", \"target\": %d, \"op_ctx\": %zu, \"internal_ctx\": %zu, \"priv\": %zu",
            event, context->target, (size_t)context, (size_t)context->internal_ctx,
            (size_t)context->priv_data);
    fprintf(stderr, ", \"cl_kernel\": %zu", (size_t)context->gpu_ctx.cl_kernel);
}

static void end(void) { fputs("}\n", stderr); }

static void report_tensors(const char *key, const rknn_custom_op_tensor *tensors, uint32_t count,
                           int values) {
    fprintf(stderr, ", \"%s\": [", key);
    for (uint32_t i = 0; i < count; i++) {
        const rknn_tensor_attr *attr = &tensors[i].attr;
        const rknn_tensor_mem *mem = &tensors[i].mem;
        fprintf(stderr,
                "%s{\"name\": \"%s\", \"index\": %u, \"type\": %d, \"fmt\": %d, \"qnt_type\": %d, "
                "\"n_elems\": %u, \"size\": %u, \"w_stride\": %u, \"offset\": %d, \"mem_size\": %u, "
                "\"fd\": %d, \"address\": %zu, \"dims\": [",
                i ? ", " : "", attr->name, attr->index, attr->type, attr->fmt, attr->qnt_type, attr->n_elems,
                attr->size, attr->w_stride, mem->offset, mem->size, mem->fd, (size_t)mem->virt_addr);
        for (uint32_t axis = 0; axis < attr->n_dims; axis++) {
            fprintf(stderr, "%s%u", axis ? ", " : "", attr->dims[axis]);
        }
        fputs("], \"bytes\": \"", stderr);
        for (uint32_t at = 0; values && mem->virt_addr && at < attr->size && at < MOST_VALUES * sizeof(float);
             at++) {
            fprintf(stderr, "%02x", ((const unsigned char *)data_of(&tensors[i]))[at]);
        }
        fputs("\"}", stderr);
    }
    fputc(']', stderr);
}

/* The driver sets this: the runtime is loaded RTLD_LOCAL. */
RKNN_CUSTOM_OP_EXPORT __typeof__(rknn_custom_op_get_op_attr) *probe_get_attr;

static void report_attrs(rknn_custom_op_context *context) {
    char *names = strdup(getenv("PROBE_ATTRS") ? getenv("PROBE_ATTRS") : "");
    for (char *name = strtok(names, " "); name; name = strtok(NULL, " ")) {
        rknn_custom_op_attr attr = {0};
        probe_get_attr(context, name, &attr);
        size_t width = attr.dtype == RKNN_TENSOR_INT64 ? 8 : attr.dtype == RKNN_TENSOR_FLOAT32 ? 4 : 1;
        begin("attr", context);
        fprintf(stderr, ", \"name\": \"%s\", \"dtype\": %d, \"n_elems\": %u, \"null\": %d, \"bytes\": \"",
                name, attr.dtype, attr.n_elems, attr.data == NULL);
        for (size_t at = 0; attr.data && at < attr.n_elems * width; at++) {
            fprintf(stderr, "%02x", ((const unsigned char *)attr.data)[at]);
        }
        fputc('"', stderr);
        end();
    }
    free(names);
}

static int init(rknn_custom_op_context *context, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    static uintptr_t serial;
    begin("init", context);
    report_tensors("inputs", inputs, n_inputs, 0);
    report_tensors("outputs", outputs, n_outputs, 0);
    end();
    report_attrs(context);
    if (setting("PROBE_INIT") == 0) context->priv_data = (void *)++serial;
    return setting("PROBE_INIT");
}

/* Whether the descriptor shows what is written through virt_addr. */
static int fd_maps_data(const rknn_custom_op_tensor *tensor) {
    size_t size = (size_t)tensor->mem.offset + sizeof(float);
    char *mapped = mmap(NULL, size, PROT_READ, MAP_SHARED, tensor->mem.fd, 0);
    if (mapped == MAP_FAILED) return 0;
    *data_of(tensor) = 12345.5f;
    int same = memcmp(mapped + tensor->mem.offset, data_of(tensor), sizeof(float)) == 0;
    munmap(mapped, size);
    return same;
}

static int compute(rknn_custom_op_context *context, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                   rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    int on_gpu = context->target == RKNN_TARGET_TYPE_GPU;
    if (on_gpu) {
        int (*finish)(void *) = (int (*)(void *))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clFinish");
        finish(context->gpu_ctx.cl_command_queue);
    }
    begin("compute", context);
    fprintf(stderr, ", \"fd_maps_output\": %d", fd_maps_data(&outputs[0]));
    report_tensors("inputs", inputs, n_inputs, 1);
    report_tensors("outputs", outputs, n_outputs, 0);
    end();
    for (uint32_t i = 0; i < n_outputs; i++) {
        for (uint32_t at = 0; at < outputs[i].attr.n_elems; at++) {
            data_of(&outputs[i])[at] = data_of(&inputs[0])[at % inputs[0].attr.n_elems] + 1;
        }
    }
    return setting(on_gpu ? "PROBE_GPU_COMPUTE" : "PROBE_COMPUTE");
}

#define REPORT_ONLY(name)                                                                              \
    static int name(rknn_custom_op_context *context, rknn_custom_op_tensor *inputs, uint32_t n_inputs, \
                    rknn_custom_op_tensor *outputs, uint32_t n_outputs) {                              \
        begin(#name, context);                                                                         \
        report_tensors("inputs", inputs, n_inputs, 0);                                                 \
        report_tensors("outputs", outputs, n_outputs, 0);                                              \
        end();                                                                                         \
        return 0;                                                                                      \
    }
REPORT_ONLY(prepare)

static int compute_native(rknn_custom_op_context *context, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                          rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    begin("compute_native", context);
    report_tensors("inputs", inputs, n_inputs, 1);
    report_tensors("outputs", outputs, n_outputs, 0);
    end();
    for (uint32_t i = 0; i < n_outputs; i++) memset(data_of(&outputs[i]), 0, outputs[i].attr.size);
    return 0;
}

static int destroy(rknn_custom_op_context *context) {
    begin("destroy", context);
    end();
    return 0;
}

RKNN_CUSTOM_OP_EXPORT rknn_custom_op *get_rknn_custom_op(void) {
    static rknn_custom_op op = {
        .version = 1,
        .target = RKNN_TARGET_TYPE_CPU,
        .op_type = "cstProbe",
        .init = init,
        .prepare = prepare,
        .compute = compute,
        .destroy = destroy,
    };
    op.compute_native = setting("PROBE_NATIVE") ? compute_native : NULL;
    if (setting("PROBE_NATIVE") == 2) op.compute = NULL;
    return &op;
}
