/* A plugin does not link to librknnrt: it finds the one function that it needs while it runs. */
#ifndef RS_FIND_RUNTIME_H
#define RS_FIND_RUNTIME_H

#include "rknn_abi.h"

typedef void (*rs_get_op_attr)(rknn_custom_op_context *, const char *, rknn_custom_op_attr *);

/* rknn_custom_op_get_op_attr, or NULL. `caller` is a callback's return address. */
rs_get_op_attr rs_find_get_op_attr(const void *caller);

#endif
