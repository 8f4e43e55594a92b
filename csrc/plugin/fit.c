/* Which layouts a call's tensors are in, as spec/wire.py decides it, and which variant computes them. */
#include <string.h>

#include "shim.h"

typedef struct {
    rs_verdict nearest;
    rs_message detail;
} search;

static const rs_tensor *declared(const rs_call *call, uint32_t tensor) {
    return &rs_op.tensors[rs_declared_at(call, tensor)];
}

/* The layout of each of rs_op.tensors. */
static const uint8_t *layouts_in(uint32_t arrangement) {
    return &rs_op.arrangements[arrangement * (rs_op.n_inputs + rs_op.n_outputs)];
}

static bool is_preferred(uint32_t arrangement, const rs_settings *settings) {
    return settings->layout != RS_DECLARED &&
           memchr(layouts_in(arrangement), (int)settings->layout, rs_op.n_inputs + rs_op.n_outputs);
}

/* Puts back the leading 1s that a node may drop from a tensor in the declared layout. */
static void arrange(rs_call *call, uint32_t arrangement) {
    for (uint32_t i = 0; i < call->n_tensors; i++) {
        const rs_tensor *spec = declared(call, i);
        const rs_shape *given = &call->given[i];
        uint32_t missing = spec->rank > given->rank ? spec->rank - given->rank : 0;
        const bool is_declared = layouts_in(arrangement)[rs_declared_at(call, i)] == RS_DECLARED;
        if (missing > spec->droppable || !is_declared) missing = 0;
        rs_shape *shape = &call->arranged[i];
        shape->rank = missing + given->rank;
        for (uint32_t axis = 0; axis < shape->rank; axis++)
            shape->dims[axis] = axis < missing ? 1 : given->dims[axis - missing];
    }
}

/* The runtime shows a scalar as [1]. */
static bool has_rank(const rs_shape *shape, uint32_t rank) {
    return shape->rank == rank || (rank == 0 && shape->rank == 1 && shape->dims[0] == 1);
}

static bool is_as_wanted(const rs_call *call, uint32_t tensor) {
    const rs_shape *shape = &call->arranged[tensor], *wanted = &call->wanted[tensor];
    return has_rank(shape, wanted->rank) &&
           memcmp(shape->dims, wanted->dims, wanted->rank * sizeof *shape->dims) == 0;
}

static bool is_empty(const rs_shape *shape) {
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < 1) return true;
    return false;
}

static rs_verdict judge(rs_call *call, const rs_variant *variant, const char **broken_check) {
    for (uint32_t i = 0; i < call->n_inputs; i++) {
        const rs_tensor *spec = declared(call, i);
        if (has_rank(&call->arranged[i], variant->input_ranks[i])) continue;
        return spec->any_rank && call->arranged[i].rank >= spec->rank ? RS_NO_VARIANT : RS_INPUT_MISFIT;
    }
    const rs_verdict misfit = variant->pins_sizes ? RS_NO_VARIANT : RS_INPUT_MISFIT;
    if (!variant->measure(call->arranged, call->sizes, call->wanted)) return misfit;
    for (uint32_t i = 0; i < call->n_inputs; i++)
        if (!is_as_wanted(call, i)) return misfit;
    for (uint32_t i = call->n_inputs; i < call->n_tensors; i++)
        if (declared(call, i)->declared && is_empty(&call->wanted[i])) return RS_TOO_SMALL;
    /* The signature comes before the graph's checks: it alone says whether this is the node's layout. */
    for (uint32_t i = call->n_inputs; i < call->n_tensors; i++)
        if (declared(call, i)->declared && !is_as_wanted(call, i)) return RS_OUTPUT_MISFIT;
    if ((*broken_check = variant->check(call->sizes))) return RS_UNSERVED;
    for (uint32_t i = call->n_inputs; i < call->n_tensors; i++)
        if (!is_as_wanted(call, i)) return RS_OUTPUT_MISFIT;
    return RS_FITS;
}

static void try_arrangement(rs_call *call, uint32_t arrangement, const rs_settings *settings, search *found) {
    arrange(call, arrangement);
    for (uint32_t i = 0; i < rs_op.n_variants && found->nearest != RS_FITS; i++) {
        const rs_variant *variant = &rs_op.variants[i];
        if (variant->arrangement != arrangement || variant->n_inputs != call->n_inputs) continue;
        if (!rs_variant_serves(variant, settings)) continue;
        const char *broken_check = NULL;
        const rs_verdict result = judge(call, variant, &broken_check);
        if (result <= found->nearest) continue;
        found->nearest = result;
        found->detail.text[0] = '\0';
        if (result == RS_FITS) call->variant = variant;
        if (result == RS_UNSERVED) rs_say(&found->detail, "%s", broken_check);
        if (result == RS_OUTPUT_MISFIT)
            rs_say_shapes(&found->detail, call->wanted + call->n_inputs, rs_op.n_outputs);
    }
}

static bool accepts(uint32_t tensor, uint32_t layout) {
    for (uint32_t i = 0; i < rs_op.n_arrangements; i++)
        if (layouts_in(i)[tensor] == layout) return true;
    return false;
}

static void say_signatures(rs_message *why, const rs_call *call, uint32_t first, uint32_t end) {
    for (uint32_t i = first; i < end; i++) {
        const rs_tensor *spec = declared(call, i);
        rs_say(why, "%s%s: %s", i > first ? ", " : "", spec->name, spec->signature);
        for (uint32_t layout = RS_DECLARED + 1; layout < rs_op.n_layouts; layout++)
            if (accepts(rs_declared_at(call, i), layout))
                rs_say(why, " (or %s)", rs_op.layouts[layout].words);
    }
}

static bool explain(const rs_call *call, const search *found, rs_message *why) {
    rs_say(why, "the node's input is ");
    rs_say_shapes(why, call->given, call->n_inputs);
    switch (found->nearest) {
        case RS_INPUT_MISFIT:
            rs_say(why, ", but must be ");
            say_signatures(why, call, 0, call->n_inputs);
            return rs_say(why, ". Fix the model.");
        case RS_TOO_SMALL:
            rs_say(why, ", which is too small for the output ");
            say_signatures(why, call, call->n_inputs, call->n_tensors);
            return rs_say(why, ". Use a larger input.");
        case RS_OUTPUT_MISFIT:
            rs_say(why, ", which gives %s, but its output is ", found->detail.text);
            rs_say_shapes(why, call->given + call->n_inputs, rs_op.n_outputs);
            return rs_say(why, ". Fix the model.");
        case RS_UNSERVED: rs_say(why, ", but this plugin needs %s", found->detail.text); break;
        default: rs_say(why, ", but this plugin was built for other shapes, or another number of inputs");
    }
    return rs_say(why, ". Run rknn-sobel build again, with --model MODEL.onnx.");
}

rs_verdict rs_search(rs_call *call, const rs_settings *settings, rs_message *detail) {
    search found = {.nearest = RS_NO_VARIANT};
    /* An arrangement that fits the signature is the node's, even if no variant serves its sizes. */
    for (uint32_t i = rs_op.n_arrangements; i-- > 0 && found.nearest < RS_UNSERVED;)
        if (is_preferred(i, settings)) try_arrangement(call, i, settings, &found);
    for (uint32_t i = 0; i < rs_op.n_arrangements && found.nearest < RS_UNSERVED; i++)
        if (!is_preferred(i, settings)) try_arrangement(call, i, settings, &found);
    *detail = found.detail;
    return found.nearest;
}

bool rs_fit(rs_call *call, const rs_settings *settings, rs_message *why) {
    search found;
    found.nearest = rs_search(call, settings, &found.detail);
    if (found.nearest != RS_FITS) return explain(call, &found, why);
    const char *problem = call->variant->prepare(call->sizes, settings->attrs, call->params);
    return !problem || rs_say(why, "%s", problem);
}
