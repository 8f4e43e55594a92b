/* Runs a model the way an application on a board does: open the runtime, open the plugins, register
 * their ops in one call, run. It serves librknnrt and the stand-in alike.
 *
 *   host RUNTIME MODEL [--shape DIMS]... [PLUGIN]...     a shape for each input picks one of several sizes
 *   host RUNTIME MODEL --ask OP_TYPE [ATTRIBUTE]...      describes that op's nodes, and cannot run
 *
 * The model runs once for each line on stdin. It reads input0.bin, input1.bin and so on in the current
 * folder, and writes output0.bin likewise. Each holds one raw float32 tensor, in the order that the runtime
 * reports. An input that the runtime reports as int64 or bool has that type.
 *
 * A tensor goes through rs_edges.h if there is a file such as input0.edge or output0.edge. An input's holds
 * its mean and then its std as float32, or nothing.
 *
 * With RKNN_SOBEL_COUNT set, each run is marked for the instruction counter: see rs_count.h.
 *
 * Stdout carries one fact a line, and whatever the runtime or a plugin prints goes to stderr:
 *
 *   stage NAME                      what starts now, so that a crash can be placed
 *   input FORMAT TYPE DIMS NAME     DIMS as 1x8x8x3; `output` likewise
 *   op TYPE                         a plugin's op_type
 *   attr NAME TYPE HEX              with --ask: an attribute of the next node
 *   node DIMS...                    with --ask: a node, and its inputs
 *   ready                           the ops are registered
 *   done JOBS                       one run; JOBS went to the mock NPU, and is 0 without the mock
 *   failed TEXT                     the last line before exit status 1
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "rknn_abi.h"

#include "count_plugins.h"
#include "rs_edges.h"

#define RUNTIME_CALLS(X)        \
    X(rknn_init)                \
    X(rknn_destroy)             \
    X(rknn_query)               \
    X(rknn_inputs_set)          \
    X(rknn_run)                 \
    X(rknn_outputs_get)         \
    X(rknn_outputs_release)     \
    X(rknn_register_custom_ops) \
    X(rknn_custom_op_get_op_attr)

static struct {
#define DECLARE(name) __typeof__(name) *name;
    RUNTIME_CALLS(DECLARE)
#undef DECLARE
} api;

/* Only a runtime that takes models of several sizes has these. */
static int (*set_input_shapes)(rknn_context, uint32_t, rknn_tensor_attr *);
enum { CURRENT_OUTPUTS = 15 };

static FILE *facts;

__attribute__((format(printf, 1, 2))) static void tell(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(facts, format, arguments);
    va_end(arguments);
    fputc('\n', facts);
    fflush(facts);
}

#define FAIL(...)                    \
    do {                             \
        tell("failed " __VA_ARGS__); \
        exit(1);                     \
    } while (0)

#define CALL(name, ...)                                      \
    do {                                                     \
        int status = api.name(__VA_ARGS__);                  \
        if (status != 0) FAIL(#name " returned %d", status); \
    } while (0)

#define COUNTED_CALL(part, ...)         \
    do {                                \
        rs_count(RS_COUNT_ENTER, part); \
        CALL(__VA_ARGS__);              \
        rs_count(RS_COUNT_LEAVE, 0);    \
    } while (0)

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) FAIL("out of memory");
    return memory;
}

static void *read_file(const char *path, uint32_t *size) {
    FILE *file = fopen(path, "rb");
    long length = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    if (length < 0) FAIL("cannot read %s: %s", path, strerror(errno));
    if ((unsigned long long)length > UINT32_MAX) FAIL("%s is larger than 4 GiB", path);
    *size = (uint32_t)length;
    void *data = allocate(*size, 1);
    rewind(file);
    if (fread(data, 1, *size, file) != *size) FAIL("cannot read all of %s", path);
    fclose(file);
    return data;
}

static void write_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0) {
        FAIL("cannot write %s: %s", path, strerror(errno));
    }
}

/* RTLD_LOCAL, as RKNNLite loads it: a plugin cannot lean on the runtime's symbols being global. */
static void load_runtime(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) FAIL("%s", dlerror());
#define FIND(name) \
    if (!(api.name = (__typeof__(api.name))dlsym(library, #name))) FAIL("%s has no " #name, path);
    RUNTIME_CALLS(FIND)
#undef FIND
    set_input_shapes = (__typeof__(set_input_shapes))dlsym(library, "rknn_set_input_shapes");
}

static rknn_custom_op load_plugin(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) FAIL("%s", dlerror());
    get_custom_op_func get_op = (get_custom_op_func)dlsym(library, "get_rknn_custom_op");
    if (!get_op) get_op = (get_custom_op_func)dlsym(library, "get_custom_op");
    if (!get_op) FAIL("%s exports neither get_rknn_custom_op nor get_custom_op", path);
    const rknn_custom_op *op = get_op();
    if (!op) FAIL("%s gave no op", path);
    tell("op %.255s", op->op_type);
    return *op;
}

static void put_dims(const rknn_tensor_attr *tensor) {
    fprintf(facts, " %u", tensor->n_dims ? tensor->dims[0] : 1);
    for (uint32_t axis = 1; axis < tensor->n_dims && axis < RKNN_MAX_DIMS; axis++)
        fprintf(facts, "x%u", tensor->dims[axis]);
}

static rknn_tensor_attr *query(rknn_context context, rknn_query_cmd command, uint32_t count) {
    rknn_tensor_attr *tensors = allocate(count, sizeof *tensors);
    for (uint32_t i = 0; i < count; i++) {
        tensors[i].index = i;
        CALL(rknn_query, context, command, &tensors[i], sizeof *tensors);
    }
    return tensors;
}

static void describe(const char *side, rknn_tensor_attr *tensors, uint32_t count) {
    for (rknn_tensor_attr *tensor = tensors; tensor < tensors + count; tensor++) {
        fprintf(facts, "%s %d %d", side, tensor->fmt, tensor->type);
        put_dims(tensor);
        tensor->name[RKNN_MAX_NAME_LEN - 1] = '\0';
        tell(" %.*s", (int)strcspn(tensor->name, "\r\n"), tensor->name);
    }
}

/* `dims` has a 4-D shape in the model's order, NCHW. */
static void resize(rknn_tensor_attr *tensor, char *dims) {
    const int moves_channels = tensor->fmt == RKNN_TENSOR_NHWC && tensor->n_dims == 4;
    tensor->n_elems = 1;
    for (uint32_t axis = 0; axis < tensor->n_dims && axis < RKNN_MAX_DIMS; axis++) {
        const uint32_t place = moves_channels ? (uint32_t[]){0, 3, 1, 2}[axis] : axis;
        tensor->n_elems *= tensor->dims[place] = (uint32_t)strtoul(dims, &dims, 10);
        dims += *dims == 'x';
    }
}

static char **asked_attributes; /* up to a NULL */

static int describe_node(rknn_custom_op_context *context, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                         rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    (void)outputs, (void)n_outputs;
    for (char **name = asked_attributes; *name; name++) {
        rknn_custom_op_attr attr = {0};
        api.rknn_custom_op_get_op_attr(context, *name, &attr);
        const size_t item_size = attr.dtype == RKNN_TENSOR_INT64     ? 8
                                 : attr.dtype == RKNN_TENSOR_FLOAT32 ? 4
                                                                     : attr.dtype == RKNN_TENSOR_UINT8;
        if (item_size == 0 || (attr.n_elems && !attr.data)) continue;
        fprintf(facts, "attr %s %d ", *name, attr.dtype);
        for (size_t at = 0; at < attr.n_elems * item_size; at++)
            fprintf(facts, "%02x", ((uint8_t *)attr.data)[at]);
        fputc('\n', facts);
    }
    fputs("node", facts);
    for (uint32_t i = 0; i < n_inputs; i++) put_dims(&inputs[i].attr);
    fputc('\n', facts);
    return 0;
}

/* Registering runs `init` on each node of the type. The status is dropped: 1.6.0 fails if there is none. */
static void ask(rknn_context context, const char *op_type, char **attributes) {
    rknn_custom_op op = {.target = RKNN_TARGET_TYPE_CPU, .init = describe_node, .compute = describe_node};
    snprintf(op.op_type, sizeof op.op_type, "%s", op_type);
    asked_attributes = attributes;
    api.rknn_register_custom_ops(context, &op, 1);
}

static void register_plugins(rknn_context context, char **paths, uint32_t count) {
    tell("stage plugins");
    rknn_custom_op *ops = allocate(count, sizeof *ops);
    for (uint32_t i = 0; i < count; i++) ops[i] = load_plugin(paths[i]);
    if (getenv("RKNN_SOBEL_COUNT")) {
        counted.ops = allocate(count, sizeof *ops);
        counted.get_op_attr = api.rknn_custom_op_get_op_attr;
        count_plugins(ops, count);
    }
    tell("stage register");
    if (count) CALL(rknn_register_custom_ops, context, ops, count);
    free(ops);
}

static bool is_edge(const char *side, uint32_t index, char path[32]) {
    snprintf(path, 32, "%s%u.edge", side, index);
    return access(path, F_OK) == 0;
}

static void pass_through(rknn_context context, const rknn_tensor_attr *plain, rknn_input *input) {
    char path[32];
    rknn_tensor_attr native = {.index = input->index};
    if (!is_edge("input", input->index, path) ||
        api.rknn_query(context, RKNN_QUERY_NATIVE_INPUT_ATTR, &native, sizeof native) != 0)
        return;
    uint32_t size;
    float *scaling = read_file(path, &size), *mean = size ? scaling : NULL;
    void *given = input->buf, *room = allocate(native.size_with_stride, 1);
    if (size && size != 2 * plain->dims[3] * sizeof *mean) FAIL("%s does not fit the input's channels", path);
    rs_count(RS_COUNT_ENTER, RS_PART_INPUTS);
    const int is_packed =
        rs_pack_input(plain, &native, mean, mean ? mean + plain->dims[3] : NULL, input, room);
    rs_count(RS_COUNT_LEAVE, 0);
    free(is_packed ? given : room);
    free(scaling);
}

static void set_inputs(rknn_context context, const rknn_tensor_attr *tensors, uint32_t count) {
    rknn_input *inputs = allocate(count, sizeof *inputs);
    for (uint32_t i = 0; i < count; i++) {
        char path[32];
        snprintf(path, sizeof path, "input%u.bin", i);
        const size_t item = tensors[i].type == RKNN_TENSOR_INT64 ? 8 : tensors[i].type == RKNN_TENSOR_BOOL ? 1 : 4;
        const rknn_tensor_type type = item == 4 ? RKNN_TENSOR_FLOAT32 : tensors[i].type;
        inputs[i] = (rknn_input){.index = i, .type = type, .fmt = tensors[i].fmt};
        inputs[i].buf = read_file(path, &inputs[i].size);
        if (inputs[i].size != (uint64_t)tensors[i].n_elems * item) {
            FAIL("%s must hold %u values", path, tensors[i].n_elems);
        }
        pass_through(context, &tensors[i], &inputs[i]);
    }
    COUNTED_CALL(RS_PART_INPUTS, rknn_inputs_set, context, count, inputs);
    for (uint32_t i = 0; i < count; i++) free(inputs[i].buf);
    free(inputs);
}

static void save_halves(const char *path, const rknn_output *output) {
    const size_t count = output->size / 2;
    float *values = allocate(count, sizeof *values);
    rs_count(RS_COUNT_ENTER, RS_PART_OUTPUTS);
    rs_unpack_output(output->buf, values, count);
    rs_count(RS_COUNT_LEAVE, 0);
    write_file(path, values, count * sizeof *values);
    free(values);
}

static void save_outputs(rknn_context context, const rknn_tensor_attr *tensors, uint32_t count) {
    char path[32];
    rknn_output *outputs = allocate(count, sizeof *outputs);
    for (uint32_t i = 0; i < count; i++) {
        const bool as_halves = tensors[i].type == RKNN_TENSOR_FLOAT16 && is_edge("output", i, path);
        outputs[i] = (rknn_output){.want_float = !as_halves, .index = i};
    }
    COUNTED_CALL(RS_PART_OUTPUTS, rknn_outputs_get, context, count, outputs, NULL);
    for (uint32_t i = 0; i < count; i++) {
        snprintf(path, sizeof path, "output%u.bin", i);
        if (outputs[i].want_float)
            write_file(path, outputs[i].buf, outputs[i].size);
        else
            save_halves(path, &outputs[i]);
    }
    CALL(rknn_outputs_release, context, count, outputs);
    free(outputs);
}

static unsigned mock_jobs(void) {
    unsigned (*count)(void) = (unsigned (*)(void))dlsym(RTLD_DEFAULT, "rknn_sobel_mock_jobs");
    return count ? count() : 0;
}

static int next_line(void) {
    int byte;
    while ((byte = getchar()) != EOF && byte != '\n') {
    }
    return byte != EOF;
}

int main(int argc, char **argv) {
    facts = fdopen(dup(STDOUT_FILENO), "w");
    if (!facts || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) return 1;
    setvbuf(stdout, NULL, _IONBF, 0);               /* or a crash loses the runtime's last words */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* qemu takes seconds to write a core that nobody reads */
    if (argc < 3) FAIL("usage: host RUNTIME MODEL [PLUGIN]...");
    const char *runtime_path = argv[1], *model_path = argv[2];

    tell("stage runtime");
    load_runtime(runtime_path);

    tell("stage model");
    rknn_context context = 0;
    uint32_t model_size;
    void *model = read_file(model_path, &model_size);
    if (model_size == 0) FAIL("%s is empty", model_path);
    CALL(rknn_init, &context, model, model_size, 0, NULL);
    free(model);

    rknn_input_output_num counts = {0};
    CALL(rknn_query, context, RKNN_QUERY_IN_OUT_NUM, &counts, sizeof counts);
    rknn_tensor_attr *inputs = query(context, RKNN_QUERY_INPUT_ATTR, counts.n_input);
    char **rest = argv + 3;
    uint32_t resized = 0;
    for (; resized < counts.n_input && rest[0] && rest[1] && strcmp(rest[0], "--shape") == 0; rest += 2)
        resize(&inputs[resized++], rest[1]);
    if (resized && (!set_input_shapes || set_input_shapes(context, counts.n_input, inputs) != 0))
        FAIL("rknn_set_input_shapes is missing, or refused the size");
    rknn_tensor_attr *outputs =
        query(context, resized ? (rknn_query_cmd)CURRENT_OUTPUTS : RKNN_QUERY_OUTPUT_ATTR, counts.n_output);
    describe("input", inputs, counts.n_input);
    describe("output", outputs, counts.n_output);

    if (rest[0] && rest[1] && strcmp(rest[0], "--ask") == 0)
        ask(context, rest[1], rest + 2);
    else
        register_plugins(context, rest, (uint32_t)(argv + argc - rest));
    tell("ready");

    while (next_line()) {
        tell("stage run");
        unsigned jobs_before = mock_jobs();
        set_inputs(context, inputs, counts.n_input);
        COUNTED_CALL(RS_PART_RUNTIME, rknn_run, context, NULL);
        save_outputs(context, outputs, counts.n_output);
        rs_count(RS_COUNT_REPORT, 0);
        tell("done %u", mock_jobs() - jobs_before);
    }

    tell("stage destroy");
    CALL(rknn_destroy, context);
    free(inputs);
    free(outputs);
    return 0;
}
