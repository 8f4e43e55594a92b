// NNCore and HiAI Foundation, with NNCore's checks of its arguments and of the order of calls.
//
// A model is text: "omc", then a line "in|out BYTES DIM..." for each tensor. A run writes its inputs to
// input0, input1, ... and takes its outputs from output0, output1, ...
#include <sstream>

#include "hiai_foundation/hiai_helper.h"
#include "hiai_foundation/hiai_options.h"
#include "stub.h"

#define REQUIRE(condition, failure) \
    if (Fails(__func__) || !(condition)) return failure
#define CHECK(condition) REQUIRE(condition, OH_NN_FAILED)

struct Handle {
    Handle() { ++liveHandles; }
    ~Handle() { --liveHandles; }
};

struct Layout {
    size_t bytes;
    std::vector<int32_t> shape;
};

struct Model {
    std::vector<Layout> inputs, outputs;
};

struct OH_NNCompilation : Handle {
    std::string_view text;  // NNCore does not copy it either
    size_t device = 0;
    bool built = false;
    Model model;
};

struct OH_NNExecutor : Handle {
    Model model;
};

struct NN_TensorDesc : Handle {
    mutable Layout layout;
};

struct NN_Tensor : Handle {
    mutable std::string data;
};

namespace {

constexpr size_t kOtherDevice = 7, kNpu = 9;

template <typename T>
OH_NN_ReturnCode Destroy(T** handle, const char* call) {
    delete *handle;
    *handle = nullptr;
    return Fails(call) ? OH_NN_FAILED : OH_NN_SUCCESS;
}

template <typename T>
OH_NN_ReturnCode Give(T* place, T value) {
    *place = value;
    return OH_NN_SUCCESS;
}

bool Fit(NN_Tensor* tensors[], size_t count, const std::vector<Layout>& layouts) {
    for (size_t i = 0; count == layouts.size() && i < count; ++i) {
        if (tensors[i]->data.size() != layouts[i].bytes) return false;
    }
    return count == layouts.size();
}

}  // namespace

HiAI_Compatibility HMS_HiAICompatibility_CheckFromBuffer(const void* data, size_t size) {
    REQUIRE(std::string_view(static_cast<const char*>(data), size).substr(0, 4) == "omc\n",
            HIAI_COMPATIBILITY_INCOMPATIBLE);
    return HIAI_COMPATIBILITY_COMPATIBLE;
}

OH_NN_ReturnCode HMS_HiAIOptions_SetBandMode(OH_NNCompilation* compilation, HiAI_BandMode) {
    CHECK(!compilation->built);
    return OH_NN_SUCCESS;
}

OH_NN_ReturnCode HMS_HiAIOptions_SetModelDeviceOrder(OH_NNCompilation* compilation,
                                                     HiAI_ExecuteDevice* devices, size_t count) {
    CHECK(!compilation->built && count == 1 && devices[0] == HIAI_EXECUTE_DEVICE_NPU);
    return OH_NN_SUCCESS;
}

OH_NN_ReturnCode OH_NNDevice_GetAllDevicesID(const size_t** devices, uint32_t* count) {
    static const size_t all[] = {kOtherDevice, kNpu};
    CHECK(*devices == nullptr);
    *devices = all;
    return Give<uint32_t>(count, hasNpu ? 2 : 1);
}

OH_NN_ReturnCode OH_NNDevice_GetName(size_t device, const char** name) {
    CHECK(*name == nullptr);
    return Give(name, device == kNpu ? "HIAI_F" : "HIAI_Fake");
}

OH_NNCompilation* OH_NNCompilation_ConstructWithOfflineModelBuffer(const void* data, size_t size) {
    REQUIRE(data != nullptr && size > 0, nullptr);
    auto* compilation = new OH_NNCompilation;
    compilation->text = {static_cast<const char*>(data), size};
    return compilation;
}

OH_NN_ReturnCode OH_NNCompilation_SetDevice(OH_NNCompilation* compilation, size_t device) {
    CHECK(!compilation->built);
    return Give(&compilation->device, device);
}

OH_NN_ReturnCode OH_NNCompilation_Build(OH_NNCompilation* compilation) {
    CHECK(!compilation->built && compilation->device == kNpu);
    if (compilation->text.substr(0, 3) != "omc") return OH_NN_INVALID_PARAMETER;
    std::istringstream lines(std::string(compilation->text.substr(4)));
    for (std::string line, side; std::getline(lines, line);) {
        std::istringstream words(line);
        Layout layout = {};
        words >> side >> layout.bytes;
        for (int32_t size; words >> size;) layout.shape.push_back(size);
        (side == "in" ? compilation->model.inputs : compilation->model.outputs).push_back(layout);
    }
    return Give(&compilation->built, true);
}

OH_NNExecutor* OH_NNExecutor_Construct(OH_NNCompilation* compilation) {
    REQUIRE(compilation->built, nullptr);
    return new OH_NNExecutor{{}, compilation->model};
}

OH_NN_ReturnCode OH_NNExecutor_GetInputCount(const OH_NNExecutor* executor, size_t* count) {
    CHECK(executor != nullptr);
    return Give(count, executor->model.inputs.size());
}

OH_NN_ReturnCode OH_NNExecutor_GetOutputCount(const OH_NNExecutor* executor, size_t* count) {
    CHECK(executor != nullptr);
    return Give(count, executor->model.outputs.size());
}

NN_TensorDesc* OH_NNExecutor_CreateInputTensorDesc(const OH_NNExecutor* executor, size_t index) {
    REQUIRE(index < executor->model.inputs.size(), nullptr);
    return new NN_TensorDesc{{}, executor->model.inputs[index]};
}

NN_TensorDesc* OH_NNExecutor_CreateOutputTensorDesc(const OH_NNExecutor* executor, size_t index) {
    REQUIRE(index < executor->model.outputs.size(), nullptr);
    return new NN_TensorDesc{{}, executor->model.outputs[index]};
}

OH_NN_ReturnCode OH_NNExecutor_RunSync(OH_NNExecutor* executor, NN_Tensor* inputs[], size_t inputCount,
                                       NN_Tensor* outputs[], size_t outputCount) {
    const Model& model = executor->model;
    CHECK(Fit(inputs, inputCount, model.inputs) && Fit(outputs, outputCount, model.outputs));
    for (size_t i = 0; i < inputCount; ++i) WriteFile("input" + std::to_string(i), inputs[i]->data);
    for (size_t i = 0; i < outputCount; ++i) {
        ReadFile("output" + std::to_string(i)).copy(outputs[i]->data.data(), outputs[i]->data.size());
    }
    return OH_NN_SUCCESS;
}

OH_NN_ReturnCode OH_NNTensorDesc_GetShape(const NN_TensorDesc* description, int32_t** shape, size_t* rank) {
    CHECK(*shape == nullptr);
    *shape = description->layout.shape.data();
    return Give(rank, description->layout.shape.size());
}

OH_NN_ReturnCode OH_NNTensorDesc_GetByteSize(const NN_TensorDesc* description, size_t* bytes) {
    CHECK(description != nullptr);
    return Give(bytes, description->layout.bytes);
}

NN_Tensor* OH_NNTensor_Create(size_t device, NN_TensorDesc* description) {
    REQUIRE(device == kNpu, nullptr);
    return new NN_Tensor{{}, std::string(description->layout.bytes, '?')};
}

void* OH_NNTensor_GetDataBuffer(const NN_Tensor* tensor) {
    REQUIRE(tensor != nullptr, nullptr);
    return tensor->data.data();
}

OH_NN_ReturnCode OH_NNTensor_GetSize(const NN_Tensor* tensor, size_t* bytes) {
    CHECK(tensor != nullptr);
    return Give(bytes, tensor->data.size());
}

void OH_NNCompilation_Destroy(OH_NNCompilation** handle) { static_cast<void>(Destroy(handle, __func__)); }
void OH_NNExecutor_Destroy(OH_NNExecutor** handle) { static_cast<void>(Destroy(handle, __func__)); }
OH_NN_ReturnCode OH_NNTensorDesc_Destroy(NN_TensorDesc** handle) { return Destroy(handle, __func__); }
OH_NN_ReturnCode OH_NNTensor_Destroy(NN_Tensor** handle) { return Destroy(handle, __func__); }
