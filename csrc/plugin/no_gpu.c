/* Takes the place of gpu.c in a cpu plugin. */
#include "shim.h"

void rs_gpu_describe(rknn_custom_op *op) { op->target = RKNN_TARGET_TYPE_CPU; }

bool rs_gpu_create(rs_gpu **gpu) {
    *gpu = NULL;
    return true;
}

bool rs_gpu_run(rs_gpu *gpu, const rknn_gpu_op_context *handles, const rs_call *call, rs_message *why) {
    (void)gpu, (void)handles, (void)call;
    return rs_say(why, "this plugin has no GPU kernel. Build one with --backend opencl.");
}

void rs_gpu_free(rs_gpu *gpu) { (void)gpu; }
