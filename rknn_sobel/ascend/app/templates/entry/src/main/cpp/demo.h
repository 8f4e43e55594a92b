// What the page's two buttons do.
#pragma once

#include "npu_model.h"
#include "picture.h"

struct Result {
    Picture picture;      // of the op's first output
    double milliseconds;  // of the op alone
    size_t differences;   // how many elements of all outputs differ from the CPU's
};

Result RunOnCpu(const Picture& picture);
Result RunOnNpu(NpuModel& model, const Picture& picture);
