// The op's tensors, as the CPU, the NPU and the screen all see them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "scalar.h"

using Bytes = std::vector<uint8_t>;

// How to read and write one element of a dtype, whichever it is.
struct Dtype {
    size_t bytes;
    bool isLevels;  // whether its values can be shown as they are
    double (*read)(const void* data, size_t index);
    void (*writeLevel)(void* data, size_t index, uint8_t level);  // a picture's 0..255
};

template <typename T>
constexpr Dtype DtypeOf() {
    return {
        sizeof(T),
        kIs<T, uint8_t>,
        [](const void* data, size_t index) {
            return static_cast<double>(static_cast<const T*>(data)[index]);
        },
        [](void* data, size_t index, uint8_t level) {
            const int value = kIs<T, bool> ? level > 127 : kIs<T, int8_t> ? level - 128 : level;
            static_cast<T*>(data)[index] = static_cast<T>(value);
        },
    };
}

struct Tensor {
    const char* name;
    Dtype dtype;
    std::vector<int64_t> shape;

    size_t Elements() const {
        size_t count = 1;
        for (int64_t size : shape) count *= size;
        return count;
    }
    size_t ByteSize() const { return Elements() * dtype.bytes; }
};
