/* Takes the place of native.c in a float32 plugin. */
#include "native.h"

rknn_custom_op *rs_choose_op(rknn_custom_op *float32_op) { return float32_op; }
