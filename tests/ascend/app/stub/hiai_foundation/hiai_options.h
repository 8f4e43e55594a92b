// The part of HiAI Foundation's options that the app uses.
#pragma once

#include "neural_network_runtime/neural_network_core.h"

enum HiAI_BandMode { HIAI_BANDMODE_NORMAL = 2 };
enum HiAI_ExecuteDevice { HIAI_EXECUTE_DEVICE_NPU };

extern "C" {
OH_NN_ReturnCode HMS_HiAIOptions_SetBandMode(OH_NNCompilation*, HiAI_BandMode);
OH_NN_ReturnCode HMS_HiAIOptions_SetModelDeviceOrder(OH_NNCompilation*, HiAI_ExecuteDevice*, size_t);
}
