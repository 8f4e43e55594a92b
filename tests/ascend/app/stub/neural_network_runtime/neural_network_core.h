// The part of NNCore that the app uses.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct OH_NNCompilation;
struct OH_NNExecutor;
struct NN_TensorDesc;
struct NN_Tensor;

enum [[nodiscard]] OH_NN_ReturnCode{OH_NN_SUCCESS, OH_NN_FAILED, OH_NN_INVALID_PARAMETER};

extern "C" {
OH_NN_ReturnCode OH_NNDevice_GetAllDevicesID(const size_t**, uint32_t*);
OH_NN_ReturnCode OH_NNDevice_GetName(size_t, const char**);

OH_NNCompilation* OH_NNCompilation_ConstructWithOfflineModelBuffer(const void*, size_t);
OH_NN_ReturnCode OH_NNCompilation_SetDevice(OH_NNCompilation*, size_t);
OH_NN_ReturnCode OH_NNCompilation_Build(OH_NNCompilation*);
void OH_NNCompilation_Destroy(OH_NNCompilation**);

OH_NNExecutor* OH_NNExecutor_Construct(OH_NNCompilation*);
OH_NN_ReturnCode OH_NNExecutor_GetInputCount(const OH_NNExecutor*, size_t*);
OH_NN_ReturnCode OH_NNExecutor_GetOutputCount(const OH_NNExecutor*, size_t*);
NN_TensorDesc* OH_NNExecutor_CreateInputTensorDesc(const OH_NNExecutor*, size_t);
NN_TensorDesc* OH_NNExecutor_CreateOutputTensorDesc(const OH_NNExecutor*, size_t);
OH_NN_ReturnCode OH_NNExecutor_RunSync(OH_NNExecutor*, NN_Tensor*[], size_t, NN_Tensor*[], size_t);
void OH_NNExecutor_Destroy(OH_NNExecutor**);

OH_NN_ReturnCode OH_NNTensorDesc_GetShape(const NN_TensorDesc*, int32_t**, size_t*);
OH_NN_ReturnCode OH_NNTensorDesc_GetByteSize(const NN_TensorDesc*, size_t*);
OH_NN_ReturnCode OH_NNTensorDesc_Destroy(NN_TensorDesc**);

NN_Tensor* OH_NNTensor_Create(size_t, NN_TensorDesc*);
void* OH_NNTensor_GetDataBuffer(const NN_Tensor*);
OH_NN_ReturnCode OH_NNTensor_GetSize(const NN_Tensor*, size_t*);
OH_NN_ReturnCode OH_NNTensor_Destroy(NN_Tensor**);
}
