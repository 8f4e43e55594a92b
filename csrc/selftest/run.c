/* One trial: what an application does, with a clock round each plugin. */
#include "selftest.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../bundle/files.h"
#include "rs_edges.h"

#define RUNTIME_CALLS(X)                                                                        \
    X(rknn_init) X(rknn_destroy) X(rknn_query) X(rknn_inputs_set) X(rknn_run) X(rknn_outputs_get) \
    X(rknn_outputs_release) X(rknn_set_input_shapes) X(rknn_register_custom_ops) X(rknn_custom_op_get_op_attr)

static struct {
#define DECLARE(name) __typeof__(name) *name;
    RUNTIME_CALLS(DECLARE)
} api;

/* The callbacks get no argument of ours. */
static test *the_test;
static trial *the_trial;

#define FAILS(...) rs_fail(&the_trial->failure, __VA_ARGS__)
#define CALL(name, ...) (the_trial->stage = #name, succeeded(api.name(__VA_ARGS__)))
#define DAMAGED "manifest.json: its sample does not fit the model. Run rknn-sobel deploy again."

static bool succeeded(int status) {
    if (status == RKNN_ERR_TARGET_PLATFORM_UNMATCH)
        return FAILS(
            "the model is for another chip. Run rknn-sobel deploy again, with this one as --platform.");
    return status == RKNN_SUCC ||
           FAILS("%s returned %d. The runtime's log has the cause.", the_trial->stage, status);
}

static double milliseconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * (double)time.tv_sec + 1e-6 * (double)time.tv_nsec;
}

/* The version that the file states, for a runtime that never gives us a context to ask. */
static void read_version(const char *path) {
    static const char MARK[] = "librknnrt version: ";
    uint32_t size;
    char *data = rs_read_file(path, UINT32_MAX - 1, &size), *version = the_trial->versions.api_version;
    const char *mark = data ? memmem(data, size, MARK, strlen(MARK)) : NULL;
    if (mark) snprintf(version, sizeof the_trial->versions.api_version, "%s", mark + strlen(MARK));
    free(data);
}

static bool open_runtime(const char *named) {
    static const char *const PLACES[] = {"librknnrt.so", "/usr/lib/librknnrt.so",
                                         "/vendor/lib64/librknnrt.so"};
    the_trial->stage = "loading the runtime";
    void *library = dlopen(named ? named : *PLACES, RTLD_NOW);
    if (!library) FAILS("the runtime cannot be loaded (%s). Name librknnrt.so with --runtime.", dlerror());
    for (size_t i = 1; !library && !named && i < sizeof PLACES / sizeof *PLACES; i++)
        library = dlopen(PLACES[i], RTLD_NOW);
    if (!library) return false;
    *the_trial->failure.text = '\0';

#define FIND(name) api.name = (__typeof__(api.name))dlsym(library, #name);
    RUNTIME_CALLS(FIND)
    Dl_info info;
    if (!api.rknn_init || !dladdr((void *)api.rknn_init, &info))
        return FAILS("%s: is not an RKNN runtime. Name librknnrt.so with --runtime.",
                     named ? named : *PLACES);
    snprintf(the_trial->runtime_path, sizeof the_trial->runtime_path, "%s", info.dli_fname);
    read_version(info.dli_fname);
#define NEED(name) \
    if (!api.name) \
        return FAILS("the runtime is too old for this model: it has no " #name ". Use 1.6.0 or later.");
    RUNTIME_CALLS(NEED)
    return true;
}

static int timed(bool native, rknn_custom_op_context *node, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                 rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    const rs_bundle *bundle = &the_test->bundle;
    const int at = rs_op_of_node(bundle->ops, bundle->n_plugins, node, api.rknn_custom_op_get_op_attr);
    if (at < 0) return -1;
    const rknn_custom_op *op = &bundle->ops[at];
    const double start = milliseconds_now();
    const int status =
        (native ? op->compute_native : op->compute)(node, inputs, n_inputs, outputs, n_outputs);
    the_trial->plugins[at].milliseconds += (milliseconds_now() - start) / the_test->runs;
    return status;
}

static int timed_float32(rknn_custom_op_context *node, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                         rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    return timed(false, node, inputs, n_inputs, outputs, n_outputs);
}

static int timed_native(rknn_custom_op_context *node, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                        rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    return timed(true, node, inputs, n_inputs, outputs, n_outputs);
}

static bool register_plugins(rknn_context context, rs_bundle *bundle) {
    the_trial->stage = "loading the plugins";
    rknn_custom_op *ops = calloc(bundle->n_plugins + 1, sizeof *ops);
    if (!ops) return FAILS("out of memory.");
    if (!rs_bundle_load_plugins(bundle, &the_trial->failure)) return false;
    for (uint32_t i = 0; i < bundle->n_plugins; i++) {
        ops[i] = bundle->ops[i];
        if (ops[i].compute) ops[i].compute = timed_float32;
        if (ops[i].compute_native) ops[i].compute_native = timed_native;
    }
    return bundle->n_plugins == 0 || CALL(rknn_register_custom_ops, context, ops, bundle->n_plugins);
}

static void *read_listed(rs_json file, uint32_t *size) {
    char name[RS_PATH_BYTES];
    rs_json_text(file, name, sizeof name);
    return rs_bundle_read(&the_test->bundle, name, size, &the_trial->failure);
}

/* The sample is for the first of the model's sizes. */
static bool choose_size(rknn_context context, rs_json tensors, uint32_t count) {
    if (rs_json_count(rs_json_member(rs_json_first(tensors), "rknn_shapes")) < 2) return true;
    rknn_tensor_attr *attrs = calloc(count, sizeof *attrs);
    if (!attrs) return FAILS("out of memory.");
    rs_json tensor = rs_json_first(tensors);
    for (uint32_t i = 0; i < count; i++, tensor = rs_json_next(tensor)) {
        rknn_tensor_attr *attr = &attrs[i];
        attr->index = i;
        if (!CALL(rknn_query, context, RKNN_QUERY_INPUT_ATTR, attr, sizeof *attr)) return false;
        rs_json dim = rs_json_first(rs_json_first(rs_json_member(tensor, "rknn_shapes")));
        const bool is_nhwc = attr->fmt == RKNN_TENSOR_NHWC && attr->n_dims == 4;
        for (uint32_t axis = 0; axis < attr->n_dims && dim; axis++, dim = rs_json_next(dim)) {
            const double size = rs_json_number(dim);
            if (!(size >= 1 && size <= UINT32_MAX)) return FAILS(DAMAGED);
            attr->dims[is_nhwc ? (uint32_t[]){0, 3, 1, 2}[axis] : axis] = (uint32_t)size;
        }
    }
    return CALL(rknn_set_input_shapes, context, count, attrs);
}

static bool describe_input(rs_json tensor, rs_json file, rknn_input *input) {
    /* By rknn_tensor_type. */
    static const char *const DTYPES[] = {"float32", "float16", "int8",   "uint8", "int16",
                                         "uint16",  "int32",   "uint32", "int64", "bool"};
    while (!rs_json_is(rs_json_member(tensor, "buffer_dtype"), DTYPES[input->type]))
        if (++input->type == sizeof DTYPES / sizeof *DTYPES) return FAILS(DAMAGED);
    const bool is_nhwc = rs_json_is(rs_json_member(tensor, "buffer_format"), "NHWC");
    input->fmt = is_nhwc ? RKNN_TENSOR_NHWC : RKNN_TENSOR_UNDEFINED;
    return (input->buf = read_listed(file, &input->size));
}

static bool is_edge(rs_json tensor) {
    return the_trial->is_native && rs_json_is_true(rs_json_member(tensor, "pass_through"));
}

/* NULL unless the list has this many, and at least one. */
static float *read_floats(rs_json list, size_t count) {
    float *values = count && rs_json_count(list) == count ? calloc(count, sizeof *values) : NULL;
    rs_json item = rs_json_first(list);
    for (size_t i = 0; values && i < count; i++, item = rs_json_next(item))
        values[i] = (float)rs_json_number(item);
    return values;
}

/* As Session does. An input that is not served stays as it is. */
static void pass_through(rknn_context context, rs_json tensor, rknn_input *input) {
    rknn_tensor_attr plain = {.index = input->index}, native = plain;
    if (!is_edge(tensor) || api.rknn_query(context, RKNN_QUERY_INPUT_ATTR, &plain, sizeof plain) != 0 ||
        api.rknn_query(context, RKNN_QUERY_NATIVE_INPUT_ATTR, &native, sizeof native) != 0)
        return;
    const rs_json means = rs_json_member(tensor, "mean");
    const float *mean = read_floats(means, plain.dims[3]),
                *std = read_floats(rs_json_member(tensor, "std"), plain.dims[3]);
    if (mean || !rs_json_count(means))
        rs_pack_input(&plain, &native, mean, std, input, malloc(native.size_with_stride));
}

static bool is_read_as_halves(rknn_context context, rs_json tensor, uint32_t index) {
    rknn_tensor_attr attr = {.index = index};
    return is_edge(tensor) && api.rknn_query(context, RKNN_QUERY_OUTPUT_ATTR, &attr, sizeof attr) == 0 &&
           attr.type == RKNN_TENSOR_FLOAT16;
}

static bool compare_output(const rknn_output *found, rs_json expected, output_result *result) {
    const rs_json how = rs_json_member(expected, "compare");
    uint32_t size;
    if (result->outcome == DIFFERS) return true; /* in an earlier run */
    result->outcome = NOT_COMPARED;
    if (rs_json_is(how, "none")) return true;
    float *values = read_listed(rs_json_member(expected, "file"), &size);
    if (!values) return false;
    if (found->size < size)
        return FAILS("output '%s' is smaller than the stored one. " DAMAGED, result->name);
    result->min_cosine = rs_json_number(rs_json_member(expected, "min_cosine"));
    result->max_difference = rs_json_number(rs_json_member(expected, "max_difference"));
    compare(found->buf, values, size / sizeof *values, rs_json_is(how, "sorted"), result);
    free(values);
    return true;
}

static bool compare_outputs(rknn_context context, rs_json sample) {
    const uint32_t count = the_test->n_outputs;
    rknn_output *outputs = calloc(count + 1, sizeof *outputs);
    if (!outputs) return FAILS("out of memory.");
    rs_json tensor = rs_json_first(rs_json_member(the_test->bundle.manifest, "outputs"));
    for (uint32_t i = 0; i < count; i++, tensor = rs_json_next(tensor))
        outputs[i] = (rknn_output){.want_float = !is_read_as_halves(context, tensor, i), .index = i};
    if (!CALL(rknn_outputs_get, context, count, outputs, NULL)) return false;
    rs_json expected = rs_json_first(rs_json_member(sample, "outputs"));
    for (uint32_t i = 0; i < count; i++, expected = rs_json_next(expected)) {
        rknn_output found = outputs[i];
        float *widened = found.want_float ? NULL : calloc(found.size / 2 + 1, sizeof *widened);
        if (!found.want_float && !widened) return FAILS("out of memory.");
        if (widened)
            rs_unpack_output(found.buf, widened, found.size / 2), found.buf = widened, found.size *= 2;
        const bool is_compared = compare_output(&found, expected, &the_trial->outputs[i]);
        free(widened);
        if (!is_compared) return false;
    }
    return CALL(rknn_outputs_release, context, count, outputs);
}

/* The first run warms the caches, and is not timed. Its results count, as do the last one's. */
static bool run_sample(rknn_context context, const rs_bundle *bundle) {
    const rs_json sample = rs_json_member(bundle->manifest, "sample");
    const rs_json tensors = rs_json_member(bundle->manifest, "inputs"),
                  files = rs_json_member(sample, "inputs");
    rknn_input_output_num counts = {0};
    if (!CALL(rknn_query, context, RKNN_QUERY_IN_OUT_NUM, &counts, sizeof counts)) return false;
    if (rs_json_count(files) != counts.n_input || the_test->n_outputs != counts.n_output)
        return FAILS(DAMAGED);
    rknn_input *inputs = calloc(counts.n_input + 1, sizeof *inputs);
    if (!inputs) return FAILS("out of memory.");
    rs_json tensor = rs_json_first(tensors), file = rs_json_first(files);
    for (uint32_t i = 0; i < counts.n_input; i++, tensor = rs_json_next(tensor), file = rs_json_next(file)) {
        inputs[i].index = i;
        if (!describe_input(tensor, file, &inputs[i])) return false;
        pass_through(context, tensor, &inputs[i]);
    }
    if (!choose_size(context, tensors, counts.n_input)) return false;

    for (unsigned run = 0; run <= the_test->runs; run++) {
        if (!CALL(rknn_inputs_set, context, counts.n_input, inputs)) return false;
        const double start = milliseconds_now();
        if (!CALL(rknn_run, context, NULL)) return false;
        if (run > 0) the_trial->milliseconds += (milliseconds_now() - start) / the_test->runs;
        for (uint32_t i = 0; run == 0 && i < bundle->n_plugins; i++) the_trial->plugins[i].milliseconds = 0;
        if ((run == 0 || run == the_test->runs) && !compare_outputs(context, sample)) return false;
    }
    return true;
}

bool run_trial(test *test, trial *trial) {
    the_test = test, the_trial = trial;
    setenv("RKNN_SOBEL_NATIVE", trial->is_native ? "1" : "0", 1);
    unsigned (*const mocked_jobs)(void) = (unsigned (*)(void))dlsym(RTLD_DEFAULT, "rknn_sobel_mock_jobs");
    trial->is_mocked = mocked_jobs;

    uint32_t size;
    rknn_context context = 0;
    void *model = rs_bundle_read(&test->bundle, RS_MODEL_FILE, &size, &trial->failure);
    if (!model || !open_runtime(test->runtime) || !CALL(rknn_init, &context, model, size, 0, NULL) ||
        !CALL(rknn_query, context, RKNN_QUERY_SDK_VERSION, &trial->versions, sizeof trial->versions) ||
        !register_plugins(context, &test->bundle) || !run_sample(context, &test->bundle))
        return false;
    trial->mocked_jobs = mocked_jobs ? mocked_jobs() : 0;
    return CALL(rknn_destroy, context);
}
