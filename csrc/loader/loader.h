/* librs_bundle.so stands between a program and three calls of librknnrt:
 *
 *   rknn_init          to know each context's model, and to register RKNN_SOBEL_BUNDLE on its own
 *   rknn_dup_context   since duplicates share their custom nodes, and then all but the newest give zeros
 *   rknn_destroy       to forget the context
 */
#ifndef RS_LOADER_H
#define RS_LOADER_H

#define _GNU_SOURCE
#include "../bundle/bundle.h"

/* ---- runtime.c ---- */

/* The runtime's own functions. One that it lacks is NULL. */
typedef struct {
    __typeof__(rknn_init) *init;
    __typeof__(rknn_dup_context) *dup_context;
    __typeof__(rknn_destroy) *destroy;
    __typeof__(rknn_register_custom_ops) *register_custom_ops;
    __typeof__(rknn_custom_op_get_op_attr) *get_op_attr;
} rs_runtime;

/* The first runtime that was found in this process, or NULL. `hint` is a handle that may lead to one. */
const rs_runtime *rs_find_runtime(void *hint);

typedef void *rs_dlsym(void *library, const char *name);
/* The C library's. */
rs_dlsym *rs_real_dlsym(void);

/* ---- contexts.c ---- */

__typeof__(rknn_init) rs_hook_init;
__typeof__(rknn_dup_context) rs_hook_dup_context;
__typeof__(rknn_destroy) rs_hook_destroy;

/* Prints the reason, keeps it for rs_bundle_error, and returns `code`. */
int rs_report(int code, const rs_reason *why);

/* ---- guard.c ---- */

/* Registers on a context that the hooks have not seen, such that duplicating it makes its runs fail. */
int rs_register_guarded(const rs_runtime *runtime, rknn_context context, const rs_bundle *bundle);

/* ---- intercept.c ---- */

/* The hook that stands for the runtime's function of this name, or NULL. */
void *rs_hook_named(const char *name);

#endif
