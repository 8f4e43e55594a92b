/* librs_edges.so: a model's inputs and outputs, converted in vector code.
 *
 * The runtime takes 40 to 60 instructions for each element that it converts on the way in, and 20 on the way
 * out. These take 1 to 4. Include rknn_api.h or rknn_abi.h first. Any thread may call them.
 */
#ifndef RS_EDGES_H
#define RS_EDGES_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)
/* cffi: begin */

/* For an input whose entry in manifest.json has "pass_through": true, before rknn_inputs_set.
 *
 * `plain` and `native` are what rknn_query gives for RKNN_QUERY_INPUT_ATTR and RKNN_QUERY_NATIVE_INPUT_ATTR.
 * `mean` and `std` are the manifest's, or NULL if it has none. `input` is float32 or uint8, and may be NCHW.
 * `room` has native->size_with_stride bytes.
 *
 * Returns 1 if it has filled `room` and made `input` pass that through. Returns 0, and changes nothing, for a
 * form that it does not know or that the runtime converts as quickly. */
int rs_pack_input(const rknn_tensor_attr *plain, const rknn_tensor_attr *native, const float *mean,
                  const float *std, rknn_input *input, void *room);

/* For a float16 output that was read with want_float = 0. */
void rs_unpack_output(const void *halves, float *values, size_t count);

/* cffi: end */
#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
