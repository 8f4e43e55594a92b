/* Arrays that are not dense: the kernels get copies of them. */
#include <string.h>

#include "standalone.h"

static const uint8_t ITEM_SIZES[] = {
    [RS_BOOL] = 1,  [RS_UINT8] = 1, [RS_INT8] = 1,    [RS_UINT16] = 2,  [RS_INT16] = 2,
    [RS_INT32] = 4, [RS_INT64] = 8, [RS_FLOAT16] = 2, [RS_FLOAT32] = 4, [RS_FLOAT64] = 8,
};

static uint64_t magnitude(int64_t stride) { return stride < 0 ? -(uint64_t)stride : (uint64_t)stride; }

/* Each step must clear all that the smaller steps reach. That passes every view that slicing can make. */
static bool overlaps_itself(const rs_array *array, size_t item_size) {
    for (int axis = 0; axis < array->rank; axis++) {
        const uint64_t step = magnitude(array->strides[axis]);
        uint64_t reach = item_size;
        for (int other = 0; other < array->rank; other++)
            if (other != axis && magnitude(array->strides[other]) <= step)
                reach += magnitude(array->strides[other]) * (uint64_t)(array->shape[other] - 1);
        if (array->shape[axis] > 1 && step < reach) return true;
    }
    return false;
}

bool rs_view_of(const rs_array *array, rs_view *view) {
    const size_t item_size = ITEM_SIZES[array->dtype];
    const uintptr_t address = (uintptr_t)array->data;
    *view = (rs_view){*array, item_size, item_size, address, address + item_size, address % item_size == 0};
    int64_t following = (int64_t)item_size;
    for (int axis = array->rank; axis-- > 0;) {
        int64_t *stride = &view->array.strides[axis];
        const int64_t size = array->shape[axis];
        if (*stride == 0) *stride = following;
        if (size > 1 && *stride != (int64_t)view->bytes) view->is_plain = false;
        uintptr_t reach;
        if (magnitude(*stride) > INT64_MAX || __builtin_mul_overflow(magnitude(*stride), size, &following) ||
            __builtin_mul_overflow(magnitude(*stride), size - 1, &reach) ||
            __builtin_mul_overflow(view->bytes, size, &view->bytes) ||
            (*stride < 0 ? __builtin_sub_overflow(view->start, reach, &view->start)
                         : __builtin_add_overflow(view->end, reach, &view->end)))
            return false;
    }
    view->overlaps_itself = !view->is_plain && overlaps_itself(&view->array, item_size);
    return true;
}

/* From `axis` inwards. The axes from `run_axis` on are one run of `run` bytes. Returns the end in `dense`. */
static char *copy(const rs_array *array, int axis, int run_axis, size_t run, char *at, char *dense,
                  bool gathers) {
    if (axis == run_axis) {
        memcpy(gathers ? dense : at, gathers ? at : dense, run);
        return dense + run;
    }
    for (int64_t i = 0; i < array->shape[axis]; i++)
        dense = copy(array, axis + 1, run_axis, run, at + i * array->strides[axis], dense, gathers);
    return dense;
}

static void copy_all(const rs_view *view, char *dense, bool gathers) {
    const rs_array *array = &view->array;
    size_t run = view->item_size;
    int axis = array->rank;
    while (axis > 0 && (array->shape[axis - 1] == 1 || array->strides[axis - 1] == (int64_t)run))
        run *= (size_t)array->shape[--axis];
    copy(array, 0, axis, run, array->data, dense, gathers);
}

void rs_gather(const rs_view *view, char *dense) { copy_all(view, dense, true); }

void rs_scatter(const rs_view *view, char *dense) { copy_all(view, dense, false); }
