/* The callbacks of a native plugin. Where no kernel serves a call, its tensors go through float32. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "native.h"
#include "scratch.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static rknn_custom_op op;

/* Looking it up takes longer than a small node does, so the last answer is kept. */
static rs_get_op_attr attribute_reader(const void *caller) {
    static const void *last_caller;
    static rs_get_op_attr last;
    pthread_mutex_lock(&lock);
    rs_get_op_attr found = caller == last_caller ? last : NULL;
    pthread_mutex_unlock(&lock);
    if (found) return found;
    found = rs_find_get_op_attr(caller);
    pthread_mutex_lock(&lock);
    last_caller = caller;
    last = found;
    pthread_mutex_unlock(&lock);
    return found;
}

static rs_arguments float32_arguments(const rs_native_call *call) {
    return (rs_arguments){call->as_float32, call->as_float32 + call->n_inputs, call->n_inputs,
                          call->n_tensors - call->n_inputs};
}

/* 0 for a constant, which is float32 already. */
static uint64_t room_for(const rs_native_call *call, uint32_t tensor) {
    if (call->forms[tensor].type == RKNN_TENSOR_FLOAT32) return 0;
    return ((uint64_t)call->as_float32[tensor].attr.size + RS_MARGIN - 1) / RS_MARGIN * RS_MARGIN;
}

static int compute_in_float32(rknn_custom_op_context *context, rs_native_call *call, const void *caller,
                              rs_message *why) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < call->n_tensors; i++) total += room_for(call, i);
    rs_block *block = total <= SIZE_MAX / 2 ? rs_take_block((size_t)total) : NULL;
    if (!block) return rs_say(why, "out of memory."), -1;

    char *next = (char *)block + RS_MARGIN;
    for (uint32_t i = 0; i < call->n_tensors; next += room_for(call, i++)) {
        rknn_custom_op_tensor *tensor = &call->as_float32[i];
        void *values = room_for(call, i) ? next : call->data[i];
        tensor->mem = (rknn_tensor_mem){.virt_addr = values, .fd = -1, .size = tensor->attr.size};
        if (i < call->n_inputs && values != call->data[i]) rs_unpack(&call->forms[i], call->data[i], values);
    }
    const rs_arguments arguments = float32_arguments(call);
    const int status = rs_compute(context, &arguments, caller);
    for (uint32_t i = call->n_inputs; status == 0 && i < call->n_tensors; i++)
        if (room_for(call, i)) rs_pack(&call->forms[i], call->as_float32[i].mem.virt_addr, call->data[i]);
    rs_give_block(block);
    return status;
}

static int serve(rknn_custom_op_context *context, const rs_arguments *arguments, const void *caller,
                 bool computes) {
    rs_native_call call = {0};
    rs_message why;
    why.text[0] = '\0';
    int status = -1;
    if (!context) {
        rs_say(&why, "the context is NULL.");
    } else if (rs_describe_native(&call, arguments, attribute_reader(caller), context, &why)) {
        const rs_arguments converted = float32_arguments(&call);
        if (!computes)
            status = rs_init(context, &converted, caller);
        else if (rs_locate_native(&call, arguments, &why))
            status =
                rs_run_native_kernel(context, &call) ? 0 : compute_in_float32(context, &call, caller, &why);
    }
    if (*why.text) rs_print(op.op_type, &why);
    rs_free_native(&call);
    return status;
}

static int check_node(rknn_custom_op_context *context, const rs_arguments *arguments, const void *caller) {
    return serve(context, arguments, caller, false);
}

static int compute_node(rknn_custom_op_context *context, const rs_arguments *arguments, const void *caller) {
    return serve(context, arguments, caller, true);
}

RS_CALLBACK(init, check_node)
RS_CALLBACK(compute, compute_node)

/* `compute` stays, for a runtime that ignores compute_native. */
rknn_custom_op *rs_choose_op(rknn_custom_op *float32_op) {
    const char *setting = getenv("RKNN_SOBEL_NATIVE");
    if (setting && strcmp(setting, "0") == 0) return float32_op;
    pthread_mutex_lock(&lock);
    if (!op.compute_native) {
        op = *float32_op;
        op.init = init;
        op.compute_native = compute;
    }
    pthread_mutex_unlock(&lock);
    return &op;
}
