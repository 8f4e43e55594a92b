#include "npu_model.h"

#include <cstring>
#include <stdexcept>
#include <string>

#include "hiai_foundation/hiai_helper.h"
#include "hiai_foundation/hiai_options.h"
#include "hilog/log.h"

namespace {

constexpr char kNpuName[] = "HIAI_F";
constexpr char kConvertAgain[] = " Convert the model again, as README.md says.";

void Checked(OH_NN_ReturnCode code, const char* call) {
    if (code == OH_NN_SUCCESS) return;
    throw std::runtime_error(std::string(call) + " failed with code " + std::to_string(code) + ".");
}

template <typename T>
T* Checked(T* result, const char* call) {
    if (result == nullptr) throw std::runtime_error(std::string(call) + " failed.");
    return result;
}

#define CALL(function, ...) Checked(function(__VA_ARGS__), #function)

// A destructor cannot throw, so its failures go to the log.
void Logged(OH_NN_ReturnCode code, const char* call) {
    if (code == OH_NN_SUCCESS) return;
    OH_LOG_Print(LOG_APP, LOG_ERROR, 0, "NpuModel", "%{public}s failed with code %{public}d.", call, code);
}

size_t FindNpu() {
    const size_t* devices = nullptr;
    uint32_t count = 0;
    CALL(OH_NNDevice_GetAllDevicesID, &devices, &count);
    for (uint32_t i = 0; i < count; ++i) {
        const char* name = nullptr;
        CALL(OH_NNDevice_GetName, devices[i], &name);
        if (name != nullptr && std::strcmp(name, kNpuName) == 0) return devices[i];
    }
    throw std::runtime_error(std::string("This device has no Kirin NPU (") + kNpuName + ").");
}

void RequireCount(const char* what, size_t actual, size_t expected) {
    if (actual == expected) return;
    throw std::runtime_error("The model has " + std::to_string(actual) + " " + what + ", and the app needs " +
                             std::to_string(expected) + "." + kConvertAgain);
}

// Without axes of size 1, since a converter may pad a shape to four axes.
template <typename Size>
std::string Describe(const Size* shape, size_t rank, size_t bytes) {
    std::string text;
    for (size_t axis = 0; axis < rank; ++axis) {
        if (shape[axis] != 1) text += (text.empty() ? "" : "x") + std::to_string(shape[axis]);
    }
    return (text.empty() ? "1" : text) + " (" + std::to_string(bytes) + " bytes)";
}

}  // namespace

void NpuModel::Destroy::operator()(OH_NNCompilation* compilation) const {
    OH_NNCompilation_Destroy(&compilation);
}

void NpuModel::Destroy::operator()(OH_NNExecutor* executor) const { OH_NNExecutor_Destroy(&executor); }

void NpuModel::Destroy::operator()(NN_TensorDesc* description) const {
    Logged(OH_NNTensorDesc_Destroy(&description), "OH_NNTensorDesc_Destroy");
}

void NpuModel::Destroy::operator()(NN_Tensor* tensor) const {
    Logged(OH_NNTensor_Destroy(&tensor), "OH_NNTensor_Destroy");
}

void NpuModel::Build(const void* omc, size_t size) {
    const Owned<OH_NNCompilation> compilation(
        CALL(OH_NNCompilation_ConstructWithOfflineModelBuffer, omc, size));
    device_ = FindNpu();
    CALL(OH_NNCompilation_SetDevice, compilation.get(), device_);
    CALL(HMS_HiAIOptions_SetBandMode, compilation.get(), HIAI_BANDMODE_NORMAL);
    HiAI_ExecuteDevice npuOnly = HIAI_EXECUTE_DEVICE_NPU;
    CALL(HMS_HiAIOptions_SetModelDeviceOrder, compilation.get(), &npuOnly, 1);
    CALL(OH_NNCompilation_Build, compilation.get());
    executor_.reset(CALL(OH_NNExecutor_Construct, compilation.get()));
}

NpuModel::NpuModel(const void* omc, size_t size, const std::vector<Tensor>& inputs,
                   const std::vector<Tensor>& outputs) {
    // As in Huawei's sample, a model that fails the compatibility check is tried all the same.
    const std::string doubt = "HMS_HiAICompatibility_CheckFromBuffer: this is no model for this device.";
    const bool isKnown = HMS_HiAICompatibility_CheckFromBuffer(omc, size) == HIAI_COMPATIBILITY_COMPATIBLE;
    if (!isKnown) OH_LOG_Print(LOG_APP, LOG_ERROR, 0, "NpuModel", "%{public}s", doubt.c_str());
    try {
        Build(omc, size);
    } catch (const std::runtime_error& error) {
        if (isKnown) throw;
        throw std::runtime_error(error.what() + (" " + doubt) + kConvertAgain);
    }

    size_t count = 0;
    CALL(OH_NNExecutor_GetInputCount, executor_.get(), &count);
    RequireCount("inputs", count, inputs.size());
    for (size_t i = 0; i < count; ++i) {
        Owned<NN_TensorDesc> description(CALL(OH_NNExecutor_CreateInputTensorDesc, executor_.get(), i));
        inputs_.push_back(Share(std::move(description), inputs[i]));
    }
    CALL(OH_NNExecutor_GetOutputCount, executor_.get(), &count);
    RequireCount("outputs", count, outputs.size());
    for (size_t i = 0; i < count; ++i) {
        Owned<NN_TensorDesc> description(CALL(OH_NNExecutor_CreateOutputTensorDesc, executor_.get(), i));
        outputs_.push_back(Share(std::move(description), outputs[i]));
    }
}

NpuModel::Shared NpuModel::Share(Owned<NN_TensorDesc> description, const Tensor& expected) const {
    int32_t* shape = nullptr;
    size_t rank = 0;
    size_t bytes = 0;
    CALL(OH_NNTensorDesc_GetShape, description.get(), &shape, &rank);
    CALL(OH_NNTensorDesc_GetByteSize, description.get(), &bytes);
    const std::string actual = Describe(shape, rank, bytes);
    const std::string needed = Describe(expected.shape.data(), expected.shape.size(), expected.ByteSize());
    if (actual != needed) {
        throw std::runtime_error(std::string("The model's ") + expected.name + " is " + actual +
                                 ", and the app needs " + needed + "." + kConvertAgain);
    }
    Owned<NN_Tensor> tensor(CALL(OH_NNTensor_Create, device_, description.get()));
    void* data = CALL(OH_NNTensor_GetDataBuffer, tensor.get());
    size_t room = 0;
    CALL(OH_NNTensor_GetSize, tensor.get(), &room);
    if (room < bytes) throw std::runtime_error("OH_NNTensor_Create gave less memory than the tensor needs.");
    return {std::move(tensor), static_cast<uint8_t*>(data), bytes};
}

void NpuModel::SetInputs(const std::vector<Bytes>& inputs) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
        std::memcpy(inputs_[i].data, inputs[i].data(), inputs_[i].bytes);
    }
}

void NpuModel::Run() {
    std::vector<NN_Tensor*> inputs;
    std::vector<NN_Tensor*> outputs;
    for (const Shared& input : inputs_) inputs.push_back(input.tensor.get());
    for (const Shared& output : outputs_) outputs.push_back(output.tensor.get());
    CALL(OH_NNExecutor_RunSync, executor_.get(), inputs.data(), inputs.size(), outputs.data(),
         outputs.size());
}

std::vector<Bytes> NpuModel::Outputs() const {
    std::vector<Bytes> outputs;
    for (const Shared& output : outputs_) outputs.emplace_back(output.data, output.data + output.bytes);
    return outputs;
}
