/* Makes the calls that its arguments name, in order, and reports each as a line of JSON on stderr.
 *
 *   driver RUNTIME MODEL PROBE STEP...
 *
 *   register:TYPE,TYPE   the probe under these op types, in one call. Flags follow a type:
 *                        +gpu, +path (its kernel by path), +null (no compute)
 *   set, set:TYPE:FMT    input I holds input<I>.bin; the default is float32 in the queried format
 *   run, get, dup, swap, destroy    `swap` goes on with the other of two duplicated contexts
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rknn_abi.h"

#define API(name) ((__typeof__(&name))dlsym(runtime, #name))
enum { MOST = 8 };

static void *runtime;
static rknn_custom_op *probe;
static rknn_context context, other;

static void report(const char *call, int status) {
    fprintf(stderr, "\n@ {\"event\": \"%s\", \"status\": %d}\n", call, status);
}

static char *read_file(const char *path, uint32_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END) != 0) exit(2);
    *size = (uint32_t)ftell(file);
    rewind(file);
    char *data = calloc(*size + 1, 1);
    if (!data || fread(data, 1, *size, file) != *size) exit(2);
    fclose(file);
    return data;
}

static rknn_input_output_num counts(void) {
    rknn_input_output_num answer = {0};
    API(rknn_query)(context, RKNN_QUERY_IN_OUT_NUM, &answer, sizeof answer);
    return answer;
}

static rknn_tensor_attr query(rknn_query_cmd side, uint32_t index) {
    rknn_tensor_attr attr = {.index = index};
    API(rknn_query)(context, side, &attr, sizeof attr);
    return attr;
}

static void describe(const char *event, rknn_query_cmd side, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        rknn_tensor_attr attr = query(side, i);
        fprintf(stderr, "\n@ {\"event\": \"%s\", \"name\": \"%s\", \"fmt\": %d, \"dims\": [", event,
                attr.name, attr.fmt);
        for (uint32_t axis = 0; axis < attr.n_dims; axis++)
            fprintf(stderr, "%s%u", axis ? ", " : "", attr.dims[axis]);
        fputs("]}\n", stderr);
    }
}

static void register_ops(char *types) {
    rknn_custom_op ops[MOST];
    uint32_t count = 0;
    char *rest;
    for (char *type = strtok_r(types, ",", &rest); type && count < MOST; type = strtok_r(NULL, ",", &rest)) {
        rknn_custom_op *op = &ops[count++];
        *op = *probe;
        snprintf(op->op_type, sizeof op->op_type, "%.*s", (int)strcspn(type, "+"), type);
        if (strstr(type, "+null")) op->compute = NULL;
        if (!strstr(type, "+gpu")) continue;
        uint32_t size = 0;
        op->target = RKNN_TARGET_TYPE_GPU;
        op->cl_kernel_source = strstr(type, "+path") ? "kernel.cl" : read_file("kernel.cl", &size);
        op->cl_source_size = size ? 1 : 0; /* too short on purpose: the source is read up to its NUL */
        strcpy(op->cl_kernel_name, "probe");
        strcpy(op->cl_build_options, "-DOWN_OPTION");
    }
    report("register", API(rknn_register_custom_ops)(context, ops, count));
    memset(ops, 0xFF, sizeof ops); /* the runtime must have copied them */
    __asm__ volatile("" : : "r"(ops) : "memory");
}

static void set_inputs(const char *step) {
    rknn_input inputs[MOST] = {0};
    uint32_t count = counts().n_input;
    for (uint32_t i = 0; i < count; i++) {
        char name[32];
        int type = RKNN_TENSOR_FLOAT32, format = query(RKNN_QUERY_INPUT_ATTR, i).fmt;
        sscanf(step, "set:%d:%d", &type, &format);
        snprintf(name, sizeof name, "input%u.bin", i);
        inputs[i] = (rknn_input){.index = i, .type = type, .fmt = format};
        inputs[i].buf = read_file(name, &inputs[i].size);
    }
    report("set", API(rknn_inputs_set)(context, count, inputs));
}

static void get_outputs(void) {
    rknn_output outputs[MOST] = {0};
    uint32_t count = counts().n_output;
    for (uint32_t i = 0; i < count; i++) outputs[i] = (rknn_output){.index = i, .want_float = 1};
    int status = API(rknn_outputs_get)(context, count, outputs, NULL);
    report("get", status);
    if (status != 0) return;
    for (uint32_t i = 0; i < count; i++) {
        fputs("\n@ {\"event\": \"result\", \"bytes\": \"", stderr);
        for (uint32_t at = 0; at < outputs[i].size; at++)
            fprintf(stderr, "%02x", ((unsigned char *)outputs[i].buf)[at]);
        fputs("\"}\n", stderr);
    }
    API(rknn_outputs_release)(context, count, outputs);
}

static void take(char *step) {
    if (strncmp(step, "register:", 9) == 0) {
        register_ops(step + 9);
    } else if (strncmp(step, "set", 3) == 0) {
        set_inputs(step);
    } else if (strcmp(step, "run") == 0) {
        report("run", API(rknn_run)(context, NULL));
    } else if (strcmp(step, "get") == 0) {
        get_outputs();
    } else if (strcmp(step, "dup") == 0) {
        report("dup", API(rknn_dup_context)(&context, &other));
    } else if (strcmp(step, "swap") == 0) {
        rknn_context first = context;
        context = other;
        other = first;
    } else if (strcmp(step, "destroy") == 0) {
        report("close", API(rknn_destroy)(context));
    } else {
        exit(2);
    }
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IONBF, 0);
    void *plugin = argc > 3 ? dlopen(argv[3], RTLD_NOW) : NULL;
    if (!plugin || !(runtime = dlopen(argv[1], RTLD_NOW))) return 2;
    probe = ((get_custom_op_func)dlsym(plugin, "get_rknn_custom_op"))();
    *(void **)dlsym(plugin, "probe_get_attr") = dlsym(runtime, "rknn_custom_op_get_op_attr");

    uint32_t size;
    char *model = read_file(argv[2], &size);
    int status = API(rknn_init)(&context, model, size, 0, NULL);
    report("open", status);
    if (status != 0) return 0;
    describe("input", RKNN_QUERY_INPUT_ATTR, counts().n_input);
    describe("output", RKNN_QUERY_OUTPUT_ATTR, counts().n_output);
    for (int i = 4; i < argc; i++) take(argv[i]);
    return 0;
}
