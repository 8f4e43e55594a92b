// The graph engine's basic types, as far as host code needs them.
#pragma once

#include "emulator/base.h"

namespace ge {

using graphStatus = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0;
constexpr graphStatus GRAPH_FAILED = 0xFFFFFFFF;
constexpr graphStatus GRAPH_PARAM_INVALID = 50331649;

// In the order of emulator::Type. The numbers differ from CANN's, and host code has no use for them.
enum DataType {
    DT_INT8,
    DT_UINT8,
    DT_INT16,
    DT_UINT16,
    DT_INT32,
    DT_UINT32,
    DT_INT64,
    DT_UINT64,
    DT_FLOAT16,
    DT_FLOAT,
    DT_DOUBLE,
    DT_BOOL,
    DT_UNDEFINED,
};

enum Format { FORMAT_NCHW, FORMAT_NHWC, FORMAT_ND };

int GetSizeByDataType(DataType type);

}  // namespace ge
