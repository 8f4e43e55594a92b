/* Reads a stand-in model. rknn_sobel/rknn/standin/model.py writes them and describes the format.
 * No count, size or index in the file is trusted. */
#include "standin.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

static const char MAGIC[8] = {'R', 'K', 'S', 'T', 'A', 'N', 'D', '1'};
enum { MAX_ITEMS = 4096, MAX_SIZES = 512, MAX_OFFSET = 1 << 20, MAX_BLOCK = 64 };

/* After the first fault every read gives zeros, so callers check only before they use a result. */
typedef struct {
    uint8_t *at, *end;
    const char *fault;
    int code;
    uint64_t memory_left;
} Reader;

static bool require(Reader *reader, bool condition, const char *fault) {
    if (!condition && !reader->fault) reader->fault = fault;
    return !reader->fault;
}

static bool require_memory(Reader *reader, bool condition) {
    if (!condition && !reader->fault) reader->code = RKNN_ERR_MALLOC_FAIL;
    return require(reader, condition, "it needs more memory than this machine has");
}

static uint8_t *read_bytes(Reader *reader, size_t size) {
    if (!require(reader, size <= (size_t)(reader->end - reader->at), "it is cut short")) return NULL;
    reader->at += size;
    return reader->at - size;
}

static uint32_t read_number(Reader *reader) {
    uint32_t number = 0;
    const uint8_t *bytes = read_bytes(reader, sizeof number);
    if (bytes) memcpy(&number, bytes, sizeof number);
    return number;
}

static void read_name(Reader *reader, char name[RKNN_MAX_NAME_LEN]) {
    const uint32_t size = read_number(reader);
    const uint8_t *bytes = read_bytes(reader, size);
    if (require(reader, size < RKNN_MAX_NAME_LEN, "a name is too long")) memcpy(name, bytes, size);
}

/* Reads a count and allocates that many zeroed items. The count stays 0 on a fault. */
static void *read_array(Reader *reader, size_t item_size, uint32_t *count) {
    const uint32_t wanted = read_number(reader);
    if (!require(reader, wanted <= MAX_ITEMS, "a list is too long")) return NULL;
    void *items = calloc(wanted + 1, item_size);
    if (require_memory(reader, items != NULL)) *count = wanted;
    return items;
}

static void read_native_form(Reader *reader, Tensor *tensor, uint32_t offset) {
    const bool is_int8 = tensor->flags & TENSOR_INT8;
    if (is_int8) {
        const uint32_t scale = read_number(reader);
        memcpy(&tensor->scale, &scale, sizeof scale);
        tensor->zero_point = (int32_t)read_number(reader);
    }
    tensor->block = tensor->flags >> TENSOR_BLOCK_SHIFT;
    require(reader, !tensor->block || (tensor->n_dims == 4 && tensor->block <= MAX_BLOCK),
            "a tensor in blocks is not 4-D, or its blocks are too large");
    if (!reader->fault) require(reader, native_size(tensor) <= UINT32_MAX - offset, "a tensor is over 4 GiB");
}

static void read_tensor(Reader *reader, Tensor *tensor, uint32_t offset) {
    read_name(reader, tensor->name);
    tensor->flags = read_number(reader);
    tensor->n_dims = read_number(reader);
    if (!require(reader, tensor->n_dims <= RKNN_MAX_DIMS, "a tensor has too many dimensions")) return;
    uint64_t size = sizeof(float);
    for (uint32_t axis = 0; axis < tensor->n_dims; axis++) {
        tensor->dims[axis] = read_number(reader);
        size *= tensor->dims[axis];
        if (!require(reader, size > 0 && size <= UINT32_MAX - offset, "a tensor is empty or over 4 GiB"))
            return;
    }
    /* Habit: a scalar has one dimension. */
    if (tensor->n_dims == 0) tensor->n_dims = tensor->dims[0] = 1;
    tensor->n_elems = (uint32_t)(size / sizeof(float));
    read_native_form(reader, tensor, offset);

    const uint32_t constant_size = read_number(reader);
    const uint8_t *constant = read_bytes(reader, constant_size);
    if (!require(reader, constant_size == 0 || constant_size == size, "a constant has the wrong size") ||
        !require_memory(reader, size + offset <= reader->memory_left) ||
        !require_memory(reader, fence_create(&tensor->memory, (size_t)size, offset, false)))
        return;
    reader->memory_left -= size + offset;
    memcpy(tensor->memory.data, constant, constant_size);
    tensor->defined = constant_size > 0;
    if (tensor->defined) tensor->flags = (tensor->flags & TENSOR_INT64) | TENSOR_CONSTANT, tensor->block = 0;
}

typedef enum { USES, DEFINES } Role;

static void read_tensor_list(Reader *reader, Model *model, TensorList *list, Role role) {
    list->items = read_array(reader, sizeof *list->items, &list->count);
    for (uint32_t i = 0; i < list->count; i++) {
        const uint32_t index = read_number(reader);
        if (!require(reader, index < model->n_tensors, "it names a tensor that it lacks")) return;
        Tensor *tensor = list->items[i] = &model->tensors[index];
        if (role == USES) require(reader, tensor->defined, "a tensor is used before it is made");
        if (role == DEFINES) require(reader, !tensor->defined, "a tensor is made twice");
        tensor->defined = true;
    }
}

static void read_attr(Reader *reader, rknn_custom_op_attr *attr) {
    read_name(reader, attr->name);
    const uint32_t dtype = read_number(reader);
    const uint32_t size = read_number(reader);
    const uint8_t *bytes = read_bytes(reader, size);
    const uint32_t item_size = dtype == RKNN_TENSOR_INT64     ? 8
                               : dtype == RKNN_TENSOR_FLOAT32 ? 4
                               : dtype == RKNN_TENSOR_UINT8   ? 1
                                                              : 0;
    if (!require(reader, item_size && size % item_size == 0, "an attribute has a bad type")) return;
    attr->dtype = (rknn_tensor_type)dtype;
    attr->n_elems = size / item_size;
    if (size == 0) return;
    /* Habit: text has no NUL. An allocation of the exact size lets a sanitizer see a read past it. */
    attr->data = malloc(size);
    if (!require_memory(reader, attr->data != NULL)) return;
    memcpy(attr->data, bytes, size);
    /* Habit: integers arrive as int64, but only those that fit int32 get that far. */
    const int64_t *integers = attr->data;
    for (uint32_t i = 0; dtype == RKNN_TENSOR_INT64 && i < attr->n_elems; i++)
        require(reader, integers[i] >= INT32_MIN && integers[i] <= INT32_MAX,
                "an integer attribute is outside int32, which aborts Rockchip's runtime");
}

static void read_node(Reader *reader, Model *model, Node *node) {
    Shared *shared = node->shared = calloc(1, sizeof *shared);
    if (shared) shared->users = 1;
    if (!require_memory(reader, shared != NULL)) return;
    read_name(reader, shared->op_type);
    read_name(reader, shared->name);
    read_tensor_list(reader, model, &node->inputs, USES);
    read_tensor_list(reader, model, &node->outputs, DEFINES);
    shared->attrs = read_array(reader, sizeof *shared->attrs, &shared->n_attrs);
    for (uint32_t i = 0; i < shared->n_attrs; i++) read_attr(reader, &shared->attrs[i]);
    if (!require(reader, node->outputs.count > 0, "a node has no output")) return;
    node->arguments = calloc(node->inputs.count + node->outputs.count, sizeof *node->arguments);
    require_memory(reader, node->arguments != NULL);
}

static void read_model(Reader *reader, Model *model) {
    const uint8_t *magic = read_bytes(reader, sizeof MAGIC);
    require(reader, magic && memcmp(magic, MAGIC, sizeof MAGIC) == 0,
            "it is not a stand-in model (a .rknn file needs Rockchip's runtime)");
    model->flags = read_number(reader);
    model->offset = read_number(reader);
    require(reader, model->offset <= MAX_OFFSET && model->offset % sizeof(float) == 0,
            "its offset is not a multiple of 4 up to 1 MiB");

    model->tensors = read_array(reader, sizeof *model->tensors, &model->n_tensors);
    for (uint32_t i = 0; i < model->n_tensors; i++) read_tensor(reader, &model->tensors[i], model->offset);
    read_tensor_list(reader, model, &model->inputs, DEFINES);
    model->nodes = read_array(reader, sizeof *model->nodes, &model->n_nodes);
    for (uint32_t i = 0; i < model->n_nodes; i++) read_node(reader, model, &model->nodes[i]);
    read_tensor_list(reader, model, &model->outputs, USES);
    require(reader, model->outputs.count > 0, "it has no output");
}

/* Further sizes follow the first, each a whole model. */
static void read_sizes(Reader *reader, Model *model) {
    read_model(reader, model);
    for (int count = 1; !reader->fault && reader->at != reader->end; count++) {
        const bool is_model = (size_t)(reader->end - reader->at) > sizeof MAGIC && *reader->at == *MAGIC;
        if (require(reader, is_model && count < MAX_SIZES, "it has bytes left over") &&
            require_memory(reader, (model->next_size = calloc(1, sizeof *model))))
            read_model(reader, model = model->next_size);
    }
}

int model_load(const void *file, size_t size, Model **result) {
    Model *model = calloc(1, sizeof *model);
    if (!model || !(model->file = malloc(size + 1))) {
        free(model);
        return fail(RKNN_ERR_MALLOC_FAIL, "out of memory");
    }
    memcpy(model->file, file, size);
    model->file_size = size;

    /* The kernel grants more than it has, and kills the process that then uses it. */
    struct sysinfo machine;
    const uint64_t memory =
        sysinfo(&machine) == 0 ? (uint64_t)machine.totalram * machine.mem_unit : UINT64_MAX;
    Reader reader = {model->file, model->file + size, NULL, RKNN_ERR_MODEL_INVALID, memory};
    read_sizes(&reader, model);
    if (reader.fault) {
        model_free(model);
        return fail(reader.code, "the model cannot be loaded: %s", reader.fault);
    }
    *result = model;
    return RKNN_SUCC;
}

void shared_release(Shared *shared) {
    if (!shared || --shared->users > 0) return;
    for (uint32_t i = 0; i < shared->n_attrs; i++) free(shared->attrs[i].data);
    free(shared->attrs);
    free(shared);
}

void model_free(Model *model) {
    if (model->next_size) model_free(model->next_size);
    for (uint32_t i = 0; i < model->n_nodes; i++) {
        Node *node = &model->nodes[i];
        node_unregister(node);
        shared_release(node->shared);
        free(node->inputs.items);
        free(node->outputs.items);
        free(node->arguments);
    }
    gpu_release(&model->gpu);
    for (uint32_t i = 0; i < model->n_tensors; i++) fence_free(&model->tensors[i].memory);
    free(model->tensors);
    free(model->nodes);
    free(model->inputs.items);
    free(model->outputs.items);
    free(model->file);
    free(model);
}
