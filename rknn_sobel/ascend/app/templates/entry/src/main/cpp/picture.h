// Between the screen's pictures and the op's tensors.
#pragma once

#include "tensor.h"

struct Picture {
    size_t width;
    size_t height;
    Bytes rgba;
};

// The picture, stretched to the tensor's size. Each frame of a batch gets it.
Bytes ToTensor(const Picture& picture, const Tensor& tensor, bool mirrored);

// The tensor's first frame. Any dtype but uint8 is scaled from its own range to 0..255.
Picture ToPicture(const Bytes& data, const Tensor& tensor);
