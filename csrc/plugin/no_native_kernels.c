/* Takes the place of native_kernels.c in a native plugin that has none. */
#include "native.h"

bool rs_run_native_kernel(rknn_custom_op_context *context, const rs_native_call *call) {
    (void)context, (void)call;
    return false;
}
