/* librknnrt's entry points. */
#include "standin.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Errors and files ---- */

static _Thread_local char *captured;
static _Thread_local uint32_t captured_size;

void rknn_standin_capture_error(char *buffer, uint32_t size) {
    captured = size ? buffer : NULL;
    captured_size = size;
    if (captured) captured[0] = '\0';
}

int fail(int code, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!captured || code == RKNN_SUCC)
        fprintf(stderr, "E stand-in runtime: %s\n", message);
    else if (!captured[0])
        snprintf(captured, captured_size, "%s", message);
    return code;
}

char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rbe");
    if (!file) return NULL;
    const long length = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    char *text = length >= 0 && length < INT32_MAX ? calloc((size_t)length + 1, 1) : NULL;
    rewind(file);
    if (text && fread(text, 1, (size_t)length, file) != (size_t)length) {
        free(text);
        text = NULL;
    }
    fclose(file);
    *size = (size_t)length;
    return text;
}

/* ---- Contexts. Handles are never reused, so a stale one is always refused. ---- */

static pthread_mutex_t models_lock = PTHREAD_MUTEX_INITIALIZER;
static Model *models;
static rknn_context last_handle;

static rknn_context remember(Model *model) {
    pthread_mutex_lock(&models_lock);
    const rknn_context handle = model->handle = ++last_handle;
    model->next = models;
    models = model;
    pthread_mutex_unlock(&models_lock);
    return handle;
}

typedef enum { KEEP, FORGET } Lookup;

static Model *find(rknn_context handle, Lookup lookup) {
    pthread_mutex_lock(&models_lock);
    Model **link = &models;
    while (*link && (*link)->handle != handle) link = &(*link)->next;
    Model *model = *link;
    if (model && lookup == FORGET) *link = model->next;
    pthread_mutex_unlock(&models_lock);
    if (!model) fail(RKNN_ERR_CTX_INVALID, "the context was destroyed, or never made");
    return model;
}

/* The size that was chosen, or else the first. */
static Model *find_size(rknn_context handle) {
    Model *first = find(handle, KEEP);
    return first && first->chosen_size ? first->chosen_size : first;
}

int rknn_init(rknn_context *context, void *file, uint32_t size, uint32_t flag, void *extend) {
    (void)flag, (void)extend;
    if (!context || !file) return fail(RKNN_ERR_PARAM_INVALID, "rknn_init was given NULL");
    *context = 0;
    size_t file_size = size;
    char *loaded = NULL;
    if (size == 0 && !(loaded = read_file(file, &file_size)))
        return fail(RKNN_ERR_MODEL_INVALID, "%s cannot be read", (const char *)file);
    Model *model;
    const int status = model_load(loaded ? loaded : file, file_size, &model);
    free(loaded);
    if (status == RKNN_SUCC) *context = remember(model);
    return status;
}

int rknn_dup_context(rknn_context *original_handle, rknn_context *copy_handle) {
    if (!original_handle || !copy_handle)
        return fail(RKNN_ERR_PARAM_INVALID, "rknn_dup_context was given NULL");
    Model *original = find(*original_handle, KEEP), *copy;
    if (!original) return RKNN_ERR_CTX_INVALID;
    int status = model_load(original->file, original->file_size, &copy);
    if (status != RKNN_SUCC) return status;
    for (Model *to = copy, *from = original; to; to = to->next_size, from = from->next_size) {
        to->gpu = from->gpu;
        gpu_retain(&to->gpu);
        for (uint32_t i = 0; i < to->n_nodes && status == RKNN_SUCC; i++)
            status = node_share(to, &to->nodes[i], &from->nodes[i]);
    }
    if (status != RKNN_SUCC) {
        model_free(copy);
        return status;
    }
    original->was_duplicated = true;
    *copy_handle = remember(copy);
    return RKNN_SUCC;
}

int rknn_destroy(rknn_context context) {
    Model *model = find(context, FORGET);
    if (!model) return RKNN_ERR_CTX_INVALID;
    for (Model *size = model; size; size = size->next_size)
        for (uint32_t i = 0; i < size->n_nodes; i++) node_destroy(size, &size->nodes[i]);
    model_free(model);
    return RKNN_SUCC;
}

/* ---- Queries ---- */

static int query_tensor(const Model *model, bool is_input, rknn_tensor_attr *attr) {
    if (attr->index >= (is_input ? model->inputs : model->outputs).count)
        return fail(RKNN_ERR_PARAM_INVALID, "there is no tensor %u", attr->index);
    if (is_input)
        tensor_describe_input(model, attr->index, attr);
    else
        tensor_describe(model->outputs.items[attr->index], attr->index, attr);
    return RKNN_SUCC;
}

int rknn_query(rknn_context context, rknn_query_cmd cmd, void *info, uint32_t size) {
    const Model *model = find_size(context);
    if (!model) return RKNN_ERR_CTX_INVALID;
    if (!info) return fail(RKNN_ERR_PARAM_INVALID, "rknn_query was given NULL");
    if (cmd == RKNN_QUERY_CURRENT_OUTPUT_ATTR) cmd = RKNN_QUERY_OUTPUT_ATTR;
    if ((cmd == RKNN_QUERY_INPUT_ATTR || cmd == RKNN_QUERY_OUTPUT_ATTR) && size >= sizeof(rknn_tensor_attr))
        return query_tensor(model, cmd == RKNN_QUERY_INPUT_ATTR, info);
    if (cmd == RKNN_QUERY_INPUT_DYNAMIC_RANGE && size >= sizeof(rknn_input_range))
        return sizes_query(find(context, KEEP), info);
    if (cmd == RKNN_QUERY_IN_OUT_NUM && size >= sizeof(rknn_input_output_num))
        *(rknn_input_output_num *)info = (rknn_input_output_num){model->inputs.count, model->outputs.count};
    else if (cmd == RKNN_QUERY_SDK_VERSION && size >= sizeof(rknn_sdk_version))
        *(rknn_sdk_version *)info = (rknn_sdk_version){"stand-in", "none"};
    else
        return fail(RKNN_ERR_PARAM_INVALID, "query %d is unknown, or needs more than %u bytes", cmd, size);
    return RKNN_SUCC;
}

int rknn_standin_choose_device(rknn_context context, const char *wanted) {
    Model *model = find(context, KEEP);
    if (!model) return RKNN_ERR_CTX_INVALID;
    for (; model; model = model->next_size)
        snprintf(model->gpu.wanted, sizeof model->gpu.wanted, "%s", wanted ? wanted : "");
    return RKNN_SUCC;
}

int rknn_standin_device_name(rknn_context context, char *buffer, uint32_t size) {
    const Model *model = find(context, KEEP);
    if (!model) return RKNN_ERR_CTX_INVALID;
    snprintf(buffer, size, "%s", model->gpu.name);
    return RKNN_SUCC;
}

int rknn_standin_compute_seconds(rknn_context context, double *seconds) {
    const Model *model = find_size(context);
    if (!model) return RKNN_ERR_CTX_INVALID;
    *seconds = model->compute_seconds;
    return RKNN_SUCC;
}

/* ---- Running ---- */

/* It has three cores, as an RK3588 has. */
int rknn_set_core_mask(rknn_context context, int mask) {
    if (!find(context, KEEP)) return RKNN_ERR_CTX_INVALID;
    const bool is_known = (mask >= 0 && mask <= 4) || mask == 7 || mask == 0xFFFF;
    return is_known ? RKNN_SUCC : fail(RKNN_ERR_PARAM_INVALID, "there is no core mask %d", mask);
}

int rknn_set_input_shapes(rknn_context context, uint32_t n_inputs, rknn_tensor_attr *attrs) {
    Model *model = find(context, KEEP);
    return model ? sizes_choose(model, n_inputs, attrs) : RKNN_ERR_CTX_INVALID;
}

int rknn_inputs_set(rknn_context context, uint32_t n_inputs, rknn_input *inputs) {
    Model *model = find_size(context);
    if (!model) return RKNN_ERR_CTX_INVALID;
    if (n_inputs != model->inputs.count || (n_inputs && !inputs))
        return fail(RKNN_ERR_PARAM_INVALID, "the model takes %u inputs", model->inputs.count);
    for (uint32_t i = 0; i < n_inputs; i++) {
        if (inputs[i].index >= n_inputs)
            return fail(RKNN_ERR_PARAM_INVALID, "there is no input %u", inputs[i].index);
        const int status =
            tensor_set(model->inputs.items[inputs[i].index], &inputs[i], model->flags & MODEL_NHWC_INPUTS);
        if (status != RKNN_SUCC) return status;
    }
    return RKNN_SUCC;
}

int rknn_run(rknn_context context, void *extend) {
    (void)extend;
    Model *model = find(context, KEEP);
    if (!model) return RKNN_ERR_CTX_INVALID;
    /* Habit: a duplicate takes the custom nodes over. */
    if (model->was_duplicated)
        return fail(RKNN_ERR_FAIL,
                    "this context was duplicated, so the real runtime would run its custom ops on the "
                    "duplicate's tensors. Make each context with rknn_init");
    if (model->next_size && !(model = model->chosen_size))
        return fail(
            RKNN_ERR_FAIL,
            "the model has several sizes, so the real runtime would abort. Call rknn_set_input_shapes");
    int status = RKNN_SUCC;
    model->compute_seconds = 0;
    for (uint32_t i = 0; i < model->n_nodes && status == RKNN_SUCC; i++)
        status = node_run(model, &model->nodes[i]);
    return status;
}

/* Habit: this succeeds even after a failed run. */
int rknn_outputs_get(rknn_context context, uint32_t n_outputs, rknn_output *outputs, void *extend) {
    (void)extend;
    const Model *model = find_size(context);
    if (!model) return RKNN_ERR_CTX_INVALID;
    if (!outputs || n_outputs > model->outputs.count)
        return fail(RKNN_ERR_PARAM_INVALID, "the model has %u outputs", model->outputs.count);
    for (uint32_t i = 0; i < n_outputs; i++) {
        rknn_output *output = &outputs[i];
        /* Hosts that let the runtime allocate often leave every index 0. */
        if (!output->is_prealloc) output->index = i;
        if (output->index >= model->outputs.count)
            return fail(RKNN_ERR_PARAM_INVALID, "there is no output %u", output->index);
        const Fenced *memory = &model->outputs.items[output->index]->memory;
        if (!output->is_prealloc) {
            output->size = (uint32_t)memory->size;
            if (!(output->buf = malloc(memory->size))) return fail(RKNN_ERR_MALLOC_FAIL, "out of memory");
        }
        if (!output->buf || output->size < memory->size)
            return fail(RKNN_ERR_PARAM_INVALID, "output %u needs %zu bytes", output->index, memory->size);
        memcpy(output->buf, memory->data, memory->size);
    }
    return RKNN_SUCC;
}

int rknn_outputs_release(rknn_context context, uint32_t n_outputs, rknn_output *outputs) {
    if (!find(context, KEEP)) return RKNN_ERR_CTX_INVALID;
    for (uint32_t i = 0; outputs && i < n_outputs; i++) {
        if (outputs[i].is_prealloc) continue;
        free(outputs[i].buf);
        outputs[i].buf = NULL;
    }
    return RKNN_SUCC;
}

/* ---- Custom ops ---- */

static const char *without_prefix(const char *op_type) {
    return strncmp(op_type, "cst", 3) == 0 ? op_type + 3 : op_type;
}

static const rknn_custom_op *op_for(const Model *model, const Shared *node, const rknn_custom_op *ops,
                                    uint32_t n_ops) {
    for (uint32_t i = 0; i < n_ops; i++) {
        if (strcmp(ops[i].op_type, node->op_type) == 0) return &ops[i];
        /* A model made from ONNX has not been through the converter, which adds the prefix. */
        if (model->flags & MODEL_ANY_PREFIX && strcmp(without_prefix(ops[i].op_type), node->op_type) == 0)
            return &ops[i];
    }
    return NULL;
}

int rknn_register_custom_ops(rknn_context context, rknn_custom_op *ops, uint32_t n_ops) {
    Model *model = find(context, KEEP);
    if (!model) return RKNN_ERR_CTX_INVALID;
    if (!ops || n_ops == 0) return fail(RKNN_ERR_PARAM_INVALID, "there is no op to register");
    for (uint32_t i = 0; i < n_ops; i++) {
        if (!memchr(ops[i].op_type, '\0', RKNN_MAX_NAME_LEN))
            return fail(RKNN_ERR_PARAM_INVALID, "the op_type of op %u has no NUL", i);
        if (!ops[i].compute && !ops[i].compute_native)
            return fail(RKNN_ERR_PARAM_INVALID, "%s has no compute", ops[i].op_type);
        if (ops[i].target != RKNN_TARGET_TYPE_CPU && ops[i].target != RKNN_TARGET_TYPE_GPU)
            return fail(RKNN_ERR_PARAM_INVALID, "the target of %s is neither CPU nor GPU", ops[i].op_type);
    }
    /* Habit: an op that the model lacks is accepted. */
    for (; model; model = model->next_size) {
        for (uint32_t i = 0; i < model->n_nodes; i++) {
            const rknn_custom_op *op = op_for(model, model->nodes[i].shared, ops, n_ops);
            const int status = op ? node_register(model, &model->nodes[i], op) : RKNN_SUCC;
            if (status != RKNN_SUCC) return status;
        }
    }
    return RKNN_SUCC;
}

void rknn_custom_op_get_op_attr(rknn_custom_op_context *op_ctx, const char *name, rknn_custom_op_attr *attr) {
    if (!attr) return;
    *attr = (rknn_custom_op_attr){.dtype = RKNN_TENSOR_TYPE_MAX};
    if (!op_ctx || !op_ctx->internal_ctx || !name) return;
    const Shared *node = (const Shared *)op_ctx->internal_ctx;
    for (uint32_t i = 0; i < node->n_attrs; i++) {
        if (strcmp(node->attrs[i].name, name) != 0) continue;
        *attr = node->attrs[i];
        return;
    }
    /* Habit: asking for a missing attribute logs an error. */
    fail(RKNN_SUCC, "%s:%s has no attribute '%s'", node->op_type, node->name, name);
}
