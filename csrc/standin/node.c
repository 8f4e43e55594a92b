/* Calling a node's callbacks the way librknnrt does. */
#include "standin.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* What the real runtime leaves uninitialised. As a pointer it faults; as an fd it is not open. */
enum { GARBAGE = 0x5A };
enum { NATIVE_OFFSET = 64 };

static uint32_t argument_count(const Node *node) { return node->inputs.count + node->outputs.count; }

static Tensor *argument(const Node *node, uint32_t index) {
    const uint32_t n_inputs = node->inputs.count;
    return index < n_inputs ? node->inputs.items[index] : node->outputs.items[index - n_inputs];
}

static bool has_op(const Node *node) { return node->op.compute || node->op.compute_native; }

/* What the callbacks get. */
static Fenced *memory_of(const Node *node, uint32_t index) {
    return node->native ? &node->native[index] : &argument(node, index)->memory;
}

/* Habit: native tensors share a buffer, so their offset is seldom 0. */
static uint32_t offset_of(const Model *model, const Node *node) {
    return node->native ? NATIVE_OFFSET : model->offset;
}

/* Habit: op_ctx is at another address in every call, and for a CPU op its gpu_ctx is garbage. */
static rknn_custom_op_context *begin_call(const Model *model, Node *node, rknn_target_type target) {
    rknn_custom_op_context *context = &node->slots[node->next_slot++ % CONTEXT_SLOTS];
    memset(context, GARBAGE, sizeof *context);
    context->target = target;
    context->internal_ctx = (uintptr_t)node->shared;
    context->priv_data = node->shared->priv_data;
    if (target == RKNN_TARGET_TYPE_GPU)
        context->gpu_ctx = (rknn_gpu_op_context){model->gpu.context, model->gpu.queue, node->cl_kernel};
    return context;
}

/* A call that leaves priv_data alone must not undo what a duplicate's `init` did meanwhile. */
static void end_call(Node *node, rknn_custom_op_context *context, const void *priv_data_before) {
    if (context->priv_data != priv_data_before) node->shared->priv_data = context->priv_data;
    memset(context, GARBAGE, sizeof *context);
}

static int call(const Model *model, Node *node, rknn_custom_op_callback callback, rknn_target_type target) {
    const uint32_t n_inputs = node->inputs.count;
    for (uint32_t i = 0; i < argument_count(node); i++) {
        const Tensor *tensor = argument(node, i);
        rknn_tensor_mem *mem = &node->arguments[i].mem;
        tensor_describe(tensor, i < n_inputs ? i : i - n_inputs, &node->arguments[i].attr);
        if (node->native) native_describe(tensor, &node->arguments[i].attr);
        /* Habit: for a CPU op, fd and phys_addr are not the tensor's. */
        memset(mem, GARBAGE, sizeof *mem);
        mem->virt_addr = (uint8_t *)memory_of(node, i)->data - offset_of(model, node);
        mem->offset = (int32_t)offset_of(model, node);
        mem->size = (uint32_t)memory_of(node, i)->size;
        mem->flags = 0;
        if (target == RKNN_TARGET_TYPE_GPU) mem->fd = tensor->memory.fd;
    }
    rknn_custom_op_context *context = begin_call(model, node, target);
    const void *priv_data = context->priv_data;
    const int status =
        callback(context, node->arguments, n_inputs, node->arguments + n_inputs, node->outputs.count);
    end_call(node, context, priv_data);
    /* No kernel may still be running when its tensors are reused or unmapped. */
    if (target == RKNN_TARGET_TYPE_GPU) gpu_finish(&model->gpu);
    return status;
}

/* Habit: each tensor of a GPU op has an fd of its own. */
static int give_tensors_fds(const Model *model, Node *node) {
    for (uint32_t i = 0; i < argument_count(node); i++) {
        Fenced *memory = &argument(node, i)->memory, shared;
        if (memory->fd >= 0) continue;
        if (!fence_create(&shared, memory->size, model->offset, true))
            return fail(RKNN_ERR_MALLOC_FAIL, "no memory or file descriptor is left for a GPU tensor");
        memcpy(shared.data, memory->data, memory->size);
        fence_free(memory);
        *memory = shared;
    }
    return RKNN_SUCC;
}

/* Habit: with compute_native, `init` gets the NPU's own tensors too. What a GPU op would get is not known. */
static int give_native_tensors(Node *node) {
    if (!node->op.compute_native || node->op.target != RKNN_TARGET_TYPE_CPU) return RKNN_SUCC;
    bool made = (node->native = calloc(argument_count(node), sizeof *node->native));
    for (uint32_t i = 0; made && i < argument_count(node); i++)
        made = fence_create(&node->native[i], (size_t)native_size(argument(node, i)), NATIVE_OFFSET, false);
    if (made) return RKNN_SUCC;
    node_unregister(node);
    return fail(RKNN_ERR_MALLOC_FAIL, "no memory is left for a native tensor");
}

void node_unregister(Node *node) {
    for (uint32_t i = 0; node->native && i < argument_count(node); i++) fence_free(&node->native[i]);
    free(node->native);
    node->native = NULL;
    if (node->cl_kernel) gpu_release_kernel(node->cl_kernel);
    node->cl_kernel = NULL;
    node->op = (rknn_custom_op){0};
    node->init_status = 0;
    node->has_run = false;
}

/* Habits: `prepare` is never called. A failed `init` fails the registration only for a GPU op. */
static int initialize(Model *model, Node *node) {
    if (give_native_tensors(node) != RKNN_SUCC) return RKNN_ERR_MALLOC_FAIL;
    node->init_status = node->op.init ? call(model, node, node->op.init, node->op.target) : 0;
    if (node->op.target == RKNN_TARGET_TYPE_CPU || node->init_status == 0 ||
        node->init_status == RKNN_WARNING_SKIP_CUSTOM_OP_COMPUTE)
        return RKNN_SUCC;
    return fail(RKNN_ERR_FAIL, "the GPU init of %s:%s returned %d", node->shared->op_type, node->shared->name,
                node->init_status);
}

/* Habit: registering again runs `init` again, on the old priv_data, with no `destroy` in between. */
int node_register(Model *model, Node *node, const rknn_custom_op *op) {
    node_unregister(node);
    if (op->target == RKNN_TARGET_TYPE_GPU) {
        int status = give_tensors_fds(model, node);
        if (status == RKNN_SUCC) status = gpu_build_kernel(&model->gpu, op, &node->cl_kernel);
        if (status != RKNN_SUCC) return status;
    }
    node->op = *op;
    return initialize(model, node);
}

/* Habit: a duplicate shares the node. For a CPU op, `init` runs on it again, and later `destroy` twice. */
int node_share(Model *model, Node *node, const Node *original) {
    shared_release(node->shared);
    node->shared = original->shared;
    node->shared->users++;
    node->op = original->op;
    if (original->cl_kernel) {
        node->cl_kernel = original->cl_kernel;
        gpu_retain_kernel(node->cl_kernel);
        node->init_status = original->init_status;
        return give_tensors_fds(model, node);
    }
    return has_op(node) ? initialize(model, node) : RKNN_SUCC;
}

/* The stand-in has one op of its own, so that an `init` that returns -14 has something to defer to. */
static bool run_own_op(Node *node) {
    if (strcmp(node->shared->op_type, "Floor") != 0 || node->inputs.count != 1 || node->outputs.count != 1)
        return false;
    const Tensor *x = node->inputs.items[0], *y = node->outputs.items[0];
    if (x->n_elems != y->n_elems) return false;
    for (uint32_t i = 0; i < x->n_elems; i++) y->memory.data[i] = floorf(x->memory.data[i]);
    return true;
}

static int compute(Model *model, Node *node) {
    /* Habit: compute_native, where it is set, replaces compute. */
    const rknn_custom_op_callback callback =
        node->op.compute_native ? node->op.compute_native : node->op.compute;
    if (node->op.target == RKNN_TARGET_TYPE_GPU) {
        /* Habit: a 4-D input is still on its way when `compute` starts. Once a node is enough to show a
         * callback that does not wait, and keeps the delay out of timings. */
        for (uint32_t i = 0; i < node->inputs.count && !node->has_run; i++) {
            if (node->inputs.items[i]->n_dims != 4) continue;
            gpu_deliver_late(&model->gpu, &node->inputs.items[i]->memory);
            break;
        }
        node->has_run = true;
        if (call(model, node, callback, RKNN_TARGET_TYPE_GPU) == 0) return 0;
        /* Habit: a failed GPU compute is called again with target CPU. */
    }
    return call(model, node, callback, RKNN_TARGET_TYPE_CPU);
}

static int check_fences(Node *node) {
    int status = RKNN_SUCC;
    for (uint32_t i = 0; i < argument_count(node); i++) {
        Tensor *tensor = argument(node, i);
        if (fence_is_intact(memory_of(node, i))) continue;
        fence_restore(memory_of(node, i));
        status = fail(RKNN_ERR_FAIL, "%s:%s wrote outside tensor '%s', whose data is at virt_addr + offset",
                      node->shared->op_type, node->shared->name, tensor->name);
    }
    return status;
}

/* The NPU reads whole blocks, and a stale NaN survives a weight of 0. */
static int read_native_outputs(Node *node) {
    for (uint32_t i = node->inputs.count; i < argument_count(node); i++)
        if (!native_read(argument(node, i), &node->native[i]))
            return fail(RKNN_ERR_FAIL, "%s:%s did not clear the spare lanes or the padding of tensor '%s'",
                        node->shared->op_type, node->shared->name, argument(node, i)->name);
    return RKNN_SUCC;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int node_run(Model *model, Node *node) {
    const bool deferred = !has_op(node) || node->init_status == RKNN_WARNING_SKIP_CUSTOM_OP_COMPUTE;
    if (!(deferred && run_own_op(node))) {
        if (!has_op(node))
            return fail(RKNN_ERR_FAIL, "no op is registered for %s:%s. Register one", node->shared->op_type,
                        node->shared->name);
        if (node->op.target == RKNN_TARGET_TYPE_GPU && node->init_status != 0)
            return fail(RKNN_ERR_FAIL,
                        "the GPU init of %s:%s failed, and the real runtime would now crash. "
                        "Return 0 from init, and fail in compute",
                        node->shared->op_type, node->shared->name);
        if (node->op.target == RKNN_TARGET_TYPE_GPU && gpu_check_process() != RKNN_SUCC) return RKNN_ERR_FAIL;
        /* NaN in every output shows the elements that `compute` leaves unwritten. */
        for (uint32_t i = 0; i < node->outputs.count; i++)
            memset(node->outputs.items[i]->memory.data, 0xFF, node->outputs.items[i]->memory.size);
        for (uint32_t i = 0; node->native && i < argument_count(node); i++)
            native_fill(argument(node, i), &node->native[i], i < node->inputs.count);
        const double start = now();
        /* Habit: this runs even after a failed CPU init. */
        const int status = compute(model, node);
        model->compute_seconds += now() - start;
        if (check_fences(node) != RKNN_SUCC) return RKNN_ERR_FAIL;
        if (status != 0)
            return fail(RKNN_ERR_FAIL, "compute of %s:%s returned %d", node->shared->op_type,
                        node->shared->name, status);
        if (node->native) return read_native_outputs(node);
    }
    /* Habit: tensors between nodes are float16 or int8. */
    for (uint32_t i = 0; i < node->outputs.count; i++) tensor_round(node->outputs.items[i]);
    return RKNN_SUCC;
}

void node_destroy(Model *model, Node *node) {
    if (!node->op.destroy) return;
    rknn_custom_op_context *context = begin_call(model, node, node->op.target);
    const void *priv_data = context->priv_data;
    node->op.destroy(context);
    end_call(node, context, priv_data);
}
