/* The plugin's two exports and its callbacks. */
#include <stdio.h>

#include "native.h"

/* A cpu plugin's nodes have no `gpu`, whatever the context says. */
static bool on_gpu(const rs_node *node, const rknn_custom_op_context *context) {
    return node->gpu && context->target == RKNN_TARGET_TYPE_GPU;
}

static int refuse(const char *reason) {
    fprintf(stderr, "%s: %s\n", rs_op.op_type, reason);
    return -1;
}

/* Reads the node's attributes and checks its tensors. What is wrong goes into node->failure. */
static rs_node *examine(rknn_custom_op_context *context, const rs_arguments *arguments, const void *caller) {
    rs_node *node = rs_node_create();
    if (node && rs_read_settings(&node->settings, rs_find_get_op_attr(caller), context, &node->failure)) {
        rs_call call;
        rs_plan_call(&call, arguments, &node->settings, &node->failure);
        rs_free_call(&call);
    }
    return node;
}

int rs_init(rknn_custom_op_context *context, const rs_arguments *arguments, const void *caller) {
    if (!context) return refuse("the context is NULL.");
    /* Registering again runs init again, with no destroy. */
    rs_node_unlist(context->priv_data);
    context->priv_data = NULL;

    rs_node *node = examine(context, arguments, caller);
    if (!node) {
        refuse("out of memory.");
        return context->target == RKNN_TARGET_TYPE_GPU ? 0 : -1;
    }
    if (*node->failure.text) rs_print(node->settings.name, &node->failure);
    /* The runtime crashes after a GPU init that fails, so there compute reports it. */
    const bool accepted = !*node->failure.text || on_gpu(node, context);
    if (accepted) context->priv_data = rs_node_list(node);
    rs_node_release(node);
    return accepted ? 0 : -1;
}

/* The node of a compute whose token is not listed. */
static rs_node *recover(rknn_custom_op_context *context, const rs_arguments *arguments, const void *caller) {
    rs_node *node = examine(context, arguments, caller);
    if (!node || *node->failure.text) return node;
    /* A duplicate of this context was destroyed, and took the shared node with it. */
    if (rs_token_was_issued(context->priv_data))
        rs_node_relist(node, context->priv_data);
    else
        rs_say(&node->failure, "init has failed or has not run. Register the plugin again.");
    return node;
}

static bool run(rs_node *node, const rknn_custom_op_context *context, rs_call *call, rs_message *why) {
    if (on_gpu(node, context)) return rs_gpu_run(node->gpu, &context->gpu_ctx, call, why);
    if (rs_cpu_run(call->variant->kernel, call->data, call->sizes, call->params, node->settings.threads) == 0)
        return true;
    return rs_say(why, "%s", rs_cpu_error());
}

int rs_compute(rknn_custom_op_context *context, const rs_arguments *arguments, const void *caller) {
    if (!context) return refuse("the context is NULL.");
    rs_node *node = rs_node_hold(context->priv_data);
    if (!node) node = recover(context, arguments, caller);
    if (!node) return refuse("out of memory.");

    rs_message why = node->failure;
    rs_call call = {0};
    const bool done = !*why.text && rs_plan_call(&call, arguments, &node->settings, &why) &&
                      rs_locate_data(&call, &why) && run(node, context, &call, &why);
    if (*why.text) rs_print(node->settings.name, &why);
    rs_free_call(&call);
    rs_node_release(node);
    return done ? 0 : -1;
}

static int destroy(rknn_custom_op_context *context) {
    /* priv_data stays: a duplicate of this context shares it, and may go on computing. */
    if (context) rs_node_unlist(context->priv_data);
    return 0;
}

RS_CALLBACK(init, rs_init)
RS_CALLBACK(compute, rs_compute)

static rknn_custom_op op = {.version = 1, .init = init, .compute = compute, .destroy = destroy};

__attribute__((constructor)) static void describe_op(void) {
    snprintf(op.op_type, sizeof op.op_type, "%s", rs_op.op_type);
    rs_gpu_describe(&op);
}

RKNN_CUSTOM_OP_EXPORT rknn_custom_op *get_rknn_custom_op(void) { return rs_choose_op(&op); }

RKNN_CUSTOM_OP_EXPORT rknn_custom_op *get_custom_op(void) { return rs_choose_op(&op); }
