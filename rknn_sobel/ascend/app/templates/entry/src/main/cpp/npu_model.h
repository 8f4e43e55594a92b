// An offline model (.omc) on the Kirin NPU, through NNCore and HiAI Foundation.
#pragma once

#include <memory>

#include "neural_network_runtime/neural_network_core.h"
#include "tensor.h"

// Every failure is a std::runtime_error that names the call. Whatever was taken until then is released.
class NpuModel {
public:
    // `omc` need not outlive this call. The model must have these tensors.
    NpuModel(const void* omc, size_t size, const std::vector<Tensor>& inputs,
             const std::vector<Tensor>& outputs);

    void SetInputs(const std::vector<Bytes>& inputs);
    void Run();
    std::vector<Bytes> Outputs() const;

private:
    struct Destroy {
        void operator()(OH_NNCompilation* compilation) const;
        void operator()(OH_NNExecutor* executor) const;
        void operator()(NN_TensorDesc* description) const;
        void operator()(NN_Tensor* tensor) const;
    };
    template <typename T>
    using Owned = std::unique_ptr<T, Destroy>;

    // Memory that the CPU and the NPU share.
    struct Shared {
        Owned<NN_Tensor> tensor;
        uint8_t* data;
        size_t bytes;
    };

    void Build(const void* omc, size_t size);
    Shared Share(Owned<NN_TensorDesc> description, const Tensor& expected) const;

    size_t device_;
    Owned<OH_NNExecutor> executor_;  // before the tensors, so that it is destroyed after them
    std::vector<Shared> inputs_;
    std::vector<Shared> outputs_;
};
