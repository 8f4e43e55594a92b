/* The door: all that a callback is given is checked here, before a kernel sees it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shim.h"

/* Kernels index with int32, and the runtime counts bytes in a uint32. */
static const uint64_t MOST_ELEMENTS = UINT32_MAX / sizeof(float);

/* What the runtime passes for an optional input that the node skips. */
static const char PLACEHOLDER[] = "empty_placeholder";

uint32_t rs_declared_at(const rs_call *call, uint32_t tensor) {
    return tensor < call->n_inputs ? tensor : tensor - call->n_inputs + rs_op.n_inputs;
}

static const char *name_of(const rs_call *call, uint32_t tensor) {
    return rs_op.tensors[rs_declared_at(call, tensor)].name;
}

static bool count_tensors(rs_call *call, const rs_arguments *arguments, rs_message *why) {
    uint32_t n_inputs = arguments->n_inputs;
    if (n_inputs < rs_op.least_inputs || n_inputs > rs_op.n_inputs ||
        arguments->n_outputs != rs_op.n_outputs) {
        rs_say(why, "the node has %" PRIu32 " input(s) and %" PRIu32 " output(s), but the op has ", n_inputs,
               arguments->n_outputs);
        if (rs_op.least_inputs < rs_op.n_inputs) rs_say(why, "%" PRIu32 " to ", rs_op.least_inputs);
        return rs_say(why, "%" PRIu32 " and %" PRIu32 ". Fix the model.", rs_op.n_inputs, rs_op.n_outputs);
    }
    if ((n_inputs && !arguments->inputs) || !arguments->outputs)
        return rs_say(why, "the list of tensors is NULL.");
    while (n_inputs > rs_op.least_inputs &&
           strncmp(arguments->inputs[n_inputs - 1].attr.name, PLACEHOLDER, sizeof PLACEHOLDER - 1) == 0)
        n_inputs--;
    call->n_inputs = n_inputs;
    call->n_tensors = n_inputs + rs_op.n_outputs;
    return true;
}

bool rs_allocate_call(rs_call *call) {
    const size_t count = call->n_tensors;
    return (call->tensors = calloc(count, sizeof *call->tensors)) &&
           (call->given = calloc(count, sizeof *call->given)) &&
           (call->arranged = calloc(count, sizeof *call->arranged)) &&
           (call->wanted = calloc(count, sizeof *call->wanted)) &&
           (call->bytes = calloc(count, sizeof *call->bytes)) &&
           (call->data = calloc(count, sizeof *call->data)) &&
           (call->sizes = calloc(rs_op.most_sizes + 1, sizeof *call->sizes)) &&
           (call->params = calloc(rs_op.most_params + 1, sizeof *call->params));
}

void rs_free_call(rs_call *call) {
    free(call->tensors);
    free(call->given);
    free(call->arranged);
    free(call->wanted);
    free(call->bytes);
    free(call->data);
    free(call->sizes);
    free(call->params);
}

static bool read_shape(rs_call *call, uint32_t tensor, rs_message *why) {
    const rknn_tensor_attr *attr = &call->tensors[tensor]->attr;
    const char *name = name_of(call, tensor);
    if (attr->type != RKNN_TENSOR_FLOAT32)
        return rs_say(why, "%s has type %d, but custom ops take float32 (type 0).", name, (int)attr->type);
    if (attr->n_dims > RKNN_MAX_DIMS)
        return rs_say(why, "%s has %" PRIu32 " dimensions; the most is %d.", name, attr->n_dims,
                      RKNN_MAX_DIMS);

    rs_shape *shape = &call->given[tensor];
    uint64_t elements = 1;
    for (shape->rank = 0; shape->rank < attr->n_dims; shape->rank++) {
        shape->dims[shape->rank] = attr->dims[shape->rank];
        elements *= attr->dims[shape->rank];
        if (elements == 0) return rs_say(why, "%s is empty. Every dimension must be at least 1.", name);
        if (elements > MOST_ELEMENTS) return rs_say(why, "%s takes 4 GiB or more. Split the input.", name);
    }
    if (attr->n_elems != 0 && attr->n_elems != elements)
        return rs_say(why, "%s has n_elems %" PRIu32 ", but its dimensions give %" PRIu64 ".", name,
                      attr->n_elems, elements);
    call->bytes[tensor] = (size_t)elements * sizeof(float);
    return true;
}

bool rs_plan_call(rs_call *call, const rs_arguments *arguments, const rs_settings *settings,
                  rs_message *why) {
    *call = (rs_call){0};
    if (!count_tensors(call, arguments, why)) return false;
    if (!rs_allocate_call(call)) return rs_say(why, "out of memory.");
    for (uint32_t i = 0; i < call->n_tensors; i++) {
        call->tensors[i] =
            i < call->n_inputs ? &arguments->inputs[i] : &arguments->outputs[i - call->n_inputs];
        if (!read_shape(call, i, why)) return false;
    }
    return rs_fit(call, settings, why);
}

static bool overlap(const rs_call *call, uint32_t a, uint32_t b) {
    const uintptr_t start_a = (uintptr_t)call->data[a], start_b = (uintptr_t)call->data[b];
    return start_a < start_b ? start_b - start_a < call->bytes[a] : start_a - start_b < call->bytes[b];
}

bool rs_locate_data(rs_call *call, rs_message *why) {
    for (uint32_t i = 0; i < call->n_tensors; i++) {
        const rknn_tensor_mem *mem = &call->tensors[i]->mem;
        const char *name = name_of(call, i);
        if (!mem->virt_addr) return rs_say(why, "the data of %s is NULL.", name);
        if (mem->offset < 0 || ((uintptr_t)mem->virt_addr + (uintptr_t)mem->offset) % sizeof(float) != 0)
            return rs_say(why, "the data of %s, at offset %" PRId32 ", is before its buffer or not aligned.",
                          name, mem->offset);
        /* A host that leaves the size at 0 does not say. */
        if (mem->size != 0 && mem->size < call->bytes[i])
            return rs_say(why, "the buffer of %s has %" PRIu32 " bytes, but its shape needs %zu.", name,
                          mem->size, call->bytes[i]);
        call->data[i] = (char *)mem->virt_addr + mem->offset;
        for (uint32_t earlier = 0; i >= call->n_inputs && earlier < i; earlier++)
            if (overlap(call, earlier, i))
                return rs_say(why, "%s overlaps %s. Give each output a buffer of its own.", name,
                              name_of(call, earlier));
    }
    return true;
}
