#include "demo.h"

#include <chrono>

#include "op.h"

namespace {

// Every second input is mirrored, so that an op of two pictures has something to compare.
std::vector<Bytes> InputsFrom(const Picture& picture) {
    std::vector<Bytes> inputs;
    for (const Tensor& tensor : kInputs) inputs.push_back(ToTensor(picture, tensor, inputs.size() % 2 == 1));
    return inputs;
}

template <typename Work>
double Milliseconds(Work work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

struct CpuRun {
    explicit CpuRun(const std::vector<Bytes>& inputs) {
        for (const Tensor& tensor : kOutputs) outputs.emplace_back(tensor.ByteSize());
        std::vector<const void*> from;
        std::vector<void*> to;
        for (const Bytes& input : inputs) from.push_back(input.data());
        for (Bytes& output : outputs) to.push_back(output.data());
        milliseconds = Milliseconds([&] { ComputeOnCpu(from.data(), to.data()); });
    }

    std::vector<Bytes> outputs;
    double milliseconds;
};

bool Agree(double expected, double actual) {
    if (!isfinite(expected)) return isnan(expected) ? isnan(actual) : actual == expected;
    return fabs(actual - expected) <= kAbsoluteTolerance + kRelativeTolerance * fabs(expected);
}

size_t CountDifferences(const std::vector<Bytes>& expected, const std::vector<Bytes>& actual) {
    size_t count = 0;
    for (size_t output = 0; output < kOutputs.size(); ++output) {
        const auto read = kOutputs[output].dtype.read;
        for (size_t i = 0, end = kOutputs[output].Elements(); i < end; ++i) {
            count += !Agree(read(expected[output].data(), i), read(actual[output].data(), i));
        }
    }
    return count;
}

}  // namespace

Result RunOnCpu(const Picture& picture) {
    const CpuRun cpu(InputsFrom(picture));
    return {ToPicture(cpu.outputs[0], kOutputs[0]), cpu.milliseconds, 0};
}

Result RunOnNpu(NpuModel& model, const Picture& picture) {
    const std::vector<Bytes> inputs = InputsFrom(picture);
    model.SetInputs(inputs);
    const double milliseconds = Milliseconds([&] { model.Run(); });
    const std::vector<Bytes> outputs = model.Outputs();
    return {ToPicture(outputs[0], kOutputs[0]), milliseconds,
            CountDifferences(CpuRun(inputs).outputs, outputs)};
}
