/* Between dense float32 and the NPU's forms of a tensor. rknn_sobel/spec/native.py is the reference. */
#ifndef RS_CONVERT_H
#define RS_CONVERT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "rknn_abi.h"

/* `block` is the C2 of NC1HWC2. A dense tensor has 0 there, and all its elements as `pixels`. */
typedef struct {
    rknn_tensor_type type;
    uint32_t block;
    size_t images, channels, pixels;
    float scale;
    int32_t zero_point;
} rs_form;

/* Whether the functions below take this type in blocks of this size. */
bool rs_is_known_form(rknn_tensor_type type, uint32_t block);
size_t rs_element_size(rknn_tensor_type type);
/* With the spare lanes and the padding. */
uint64_t rs_stored_bytes(const rs_form *form);

void rs_unpack(const rs_form *form, const void *stored, float *values);
/* Spare lanes and padding become zero bytes. */
void rs_pack(const rs_form *form, const float *values, void *stored);
/* One block, of this many channels, with no padding after it. */
void rs_pack_plane(const rs_form *form, const float *values, void *stored, size_t channels);
/* Completes what a kernel wrote as [N,C1,H,W,C2]: spreads the planes, and clears what is spare. */
void rs_pad_blocks(const rs_form *form, void *stored);

#endif
