/* Between a standalone kernel's public functions and the plugins' shim, which picks the variant. */
#ifndef RS_STANDALONE_H
#define RS_STANDALONE_H

#include "shim.h"
/* After stdint.h, as in a kernel's header. */
#include "rs_array.h"

#define RS_EXPORT __attribute__((visibility("default")))

/* ---- Generated ---- */

/* Of each of rs_op.tensors. */
extern const rs_dtype rs_dtypes[];
/* The op and its signature as JSON, for rs.load_kernel. */
RS_EXPORT const char *rs_kernel_description(void);

/* ---- kernel.c. rs.load_kernel calls these, and so do the public functions. ---- */

/* `arrays` has every input, then every output. `attrs` has every attribute, and `threads` may be 0. */
RS_EXPORT int rs_kernel_shapes(rs_array *const *arrays, const rs_value *attrs, rs_error *error);
RS_EXPORT int rs_kernel_run(const rs_array *const *arrays, const rs_value *attrs, int threads,
                            rs_error *error);

/* ---- strides.c ---- */

/* An array with every stride written out, and the addresses that it spans. */
typedef struct {
    rs_array array;
    size_t item_size, bytes;
    uintptr_t start, end;
    bool is_plain; /* dense and aligned */
    bool overlaps_itself;
} rs_view;

/* For an array whose dtype and shape are valid. False if it reaches outside the address space. */
bool rs_view_of(const rs_array *array, rs_view *view);
void rs_gather(const rs_view *view, char *dense);
void rs_scatter(const rs_view *view, char *dense);

#endif
