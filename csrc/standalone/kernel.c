/* The door of a standalone kernel: all that it is given is checked here. */
#include <stdlib.h>
#include <string.h>

#include "standalone.h"

enum { MOST_DIMS = sizeof((rs_array *)0)->shape / sizeof(int64_t), MOST_THREADS = 1024 };

#define REFUSE(status, ...) (rs_say(why, __VA_ARGS__), status)

static const rs_tensor *spec_of(const rs_call *call, uint32_t tensor) {
    return &rs_op.tensors[rs_declared_at(call, tensor)];
}

static int64_t element_count(const rs_shape *shape) {
    int64_t count = 1;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < 1 || __builtin_mul_overflow(count, shape->dims[axis], &count)) return 0;
    return count <= INT32_MAX ? count : 0;
}

static rs_status read_shape(rs_call *call, uint32_t tensor, const rs_array *const *arrays, rs_message *why) {
    const uint32_t at = rs_declared_at(call, tensor);
    const rs_tensor *spec = &rs_op.tensors[at];
    const rs_array *array = arrays[at];
    if (!array) return REFUSE(RS_ERROR_NULL, "%s is NULL. Give an rs_array.", spec->name);
    if (array->dtype != rs_dtypes[at])
        return REFUSE(RS_ERROR_DTYPE, "%s has another dtype than %s. Convert it.", spec->name,
                      spec->signature);
    if (array->rank < 0 || array->rank > MOST_DIMS)
        return REFUSE(RS_ERROR_SHAPE, "%s has rank %d, but must be %s.", spec->name, array->rank,
                      spec->signature);
    rs_shape *shape = &call->given[tensor];
    memcpy(shape->dims, array->shape, (shape->rank = (uint32_t)array->rank) * sizeof *shape->dims);
    if (element_count(shape)) return RS_OK;
    return REFUSE(RS_ERROR_SHAPE, "%s is empty, or has 2^31 elements or more. Give 1 to 2^31 - 1.",
                  spec->name);
}

static rs_status explain(const rs_call *call, rs_verdict verdict, const rs_message *detail, rs_message *why) {
    rs_say(why, "the input is ");
    rs_say_shapes(why, call->given, call->n_inputs);
    if (verdict == RS_INPUT_MISFIT) {
        for (uint32_t i = 0; i < call->n_inputs; i++)
            rs_say(why, "%s%s: %s", i ? ", " : ", but must be ", spec_of(call, i)->name,
                   spec_of(call, i)->signature);
        return REFUSE(RS_ERROR_SHAPE, ".");
    }
    if (verdict == RS_TOO_SMALL)
        return REFUSE(RS_ERROR_SHAPE, ", which gives an empty or too large an output.");
    if (verdict == RS_UNSERVED) rs_say(why, ", but this library needs %s", detail->text);
    if (verdict != RS_UNSERVED) rs_say(why, ", but this library was built for other shapes or attributes");
    return REFUSE(RS_ERROR_SHAPE,
                  ". Run rknn-sobel build --standalone again, with --input-shape and --attr.");
}

/* Picks the variant by the inputs. The outputs' shapes are then in call->wanted. */
static rs_status plan(rs_call *call, const rs_array *const *arrays, const rs_value *attrs, rs_message *why) {
    call->n_inputs = rs_op.n_inputs;
    while (call->n_inputs > rs_op.least_inputs && !arrays[call->n_inputs - 1]) call->n_inputs--;
    call->n_tensors = call->n_inputs + rs_op.n_outputs;
    if (!rs_allocate_call(call)) return REFUSE(RS_ERROR_MEMORY, "out of memory.");
    for (uint32_t i = 0; i < call->n_inputs; i++) {
        const rs_status status = read_shape(call, i, arrays, why);
        if (status != RS_OK) return status;
    }
    rs_call inputs = *call;
    inputs.n_tensors = call->n_inputs;
    rs_message detail = {0};
    rs_verdict verdict = rs_search(&inputs, &(rs_settings){.attrs = (rs_value *)attrs}, &detail);
    for (uint32_t i = call->n_inputs; i < call->n_tensors && verdict >= RS_UNSERVED; i++)
        if ((verdict == RS_FITS || spec_of(call, i)->declared) && !element_count(&call->wanted[i]))
            verdict = RS_TOO_SMALL;
    if (verdict != RS_FITS) return explain(call, verdict, &detail, why);
    const char *problem = (call->variant = inputs.variant)->prepare(call->sizes, attrs, call->params);
    return problem ? REFUSE(RS_ERROR_OPTION, "%s", problem) : RS_OK;
}

static rs_status check_output(rs_call *call, uint32_t tensor, const rs_array *const *arrays,
                              rs_message *why) {
    const rs_status status = read_shape(call, tensor, arrays, why);
    if (status != RS_OK) return status;
    /* Leading 1s may be left out. */
    const rs_shape *given = &call->given[tensor], *wanted = &call->wanted[tensor];
    if (given->rank <= wanted->rank && element_count(given) == element_count(wanted) &&
        memcmp(given->dims, wanted->dims + wanted->rank - given->rank, given->rank * sizeof *given->dims) ==
            0)
        return RS_OK;
    rs_say(why, "%s is ", spec_of(call, tensor)->name);
    rs_say_shapes(why, given, 1);
    rs_say(why, ", but this input gives ");
    rs_say_shapes(why, wanted, 1);
    return REFUSE(RS_ERROR_SHAPE, ".");
}

static rs_status look_at_memory(const rs_call *call, uint32_t tensor, const rs_array *const *arrays,
                                rs_view *views, rs_message *why) {
    const rs_array *array = arrays[rs_declared_at(call, tensor)];
    const char *name = spec_of(call, tensor)->name;
    rs_view *view = &views[tensor];
    if (!array->data) return REFUSE(RS_ERROR_NULL, "the data of %s is NULL.", name);
    if (!rs_view_of(array, view))
        return REFUSE(RS_ERROR_STRIDES, "%s reaches outside memory. Check its strides.", name);
    if (tensor < call->n_inputs) return RS_OK;
    if (view->overlaps_itself)
        return REFUSE(RS_ERROR_STRIDES, "elements of %s overlap. Its strides are in bytes.", name);
    for (uint32_t i = 0; i < tensor; i++) {
        const rs_view *other = &views[i];
        /* A copy keeps an input safe. Two outputs with gaps may lie in each other's gaps. */
        const bool is_safe = i < call->n_inputs
                                 ? !view->is_plain || !other->is_plain
                                 : !view->is_plain && !other->is_plain && view->start != other->start;
        if (!is_safe && view->start < other->end && other->start < view->end)
            return REFUSE(RS_ERROR_STRIDES, "%s overlaps %s. Give each output a buffer of its own.", name,
                          spec_of(call, i)->name);
    }
    return RS_OK;
}

static rs_status compute(rs_call *call, const rs_view *views, int threads, rs_message *why) {
    bool has_memory = true;
    for (uint32_t i = 0; i < call->n_tensors && has_memory; i++) {
        has_memory = (call->data[i] = views[i].is_plain ? views[i].array.data : malloc(views[i].bytes));
        if (has_memory && !views[i].is_plain && i < call->n_inputs) rs_gather(&views[i], call->data[i]);
    }
    const bool done =
        has_memory && rs_cpu_run(call->variant->kernel, call->data, call->sizes, call->params, threads) == 0;
    for (uint32_t i = 0; i < call->n_tensors; i++) {
        if (views[i].is_plain) continue;
        if (done && i >= call->n_inputs) rs_scatter(&views[i], call->data[i]);
        free(call->data[i]);
    }
    return done ? RS_OK : REFUSE(RS_ERROR_MEMORY, "%s", rs_cpu_error());
}

static rs_status run(rs_call *call, const rs_array *const *arrays, int threads, rs_message *why) {
    if (threads < 0)
        return REFUSE(RS_ERROR_OPTION, "threads is %d. Give 1 or more, or 0 to choose by size.", threads);
    rs_view views[call->n_tensors];
    for (uint32_t i = 0; i < call->n_tensors; i++) {
        rs_status status = i < call->n_inputs ? RS_OK : check_output(call, i, arrays, why);
        if (status == RS_OK) status = look_at_memory(call, i, arrays, views, why);
        if (status != RS_OK) return status;
    }
    return compute(call, views, threads < MOST_THREADS ? threads : MOST_THREADS, why);
}

static int finish(rs_status status, rs_call *call, const rs_message *why, rs_error *error) {
    _Static_assert(sizeof error->text == sizeof why->text, "a message fits an error");
    if (error) strcpy(error->text, why->text);
    rs_free_call(call);
    return status;
}

int rs_kernel_run(const rs_array *const *arrays, const rs_value *attrs, int threads, rs_error *error) {
    rs_call call = {0};
    rs_message why = {0};
    const rs_status status = plan(&call, arrays, attrs, &why);
    return finish(status == RS_OK ? run(&call, arrays, threads, &why) : status, &call, &why, error);
}

int rs_kernel_shapes(rs_array *const *arrays, const rs_value *attrs, rs_error *error) {
    rs_call call = {0};
    rs_message why = {0};
    const rs_status status = plan(&call, (const rs_array *const *)arrays, attrs, &why);
    for (uint32_t i = call.n_inputs; status == RS_OK && i < call.n_tensors; i++) {
        const uint32_t at = rs_declared_at(&call, i);
        if (!arrays[at]) continue;
        arrays[at]->dtype = rs_dtypes[at];
        arrays[at]->rank = (int)call.wanted[i].rank;
        memcpy(arrays[at]->shape, call.wanted[i].dims, sizeof arrays[at]->shape);
    }
    return finish(status, &call, &why, error);
}
