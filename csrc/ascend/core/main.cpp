// The program that one project is linked into. It describes the op, or runs it once.
#include "internal.h"

namespace emulator {

// The generated launcher defines these. The program that only describes the op is linked without it.
__attribute__((weak)) void LaunchKernel(uint8_t** arguments);
__attribute__((weak)) extern const char kKernelFile[];

namespace {

uint8_t* arguments[2 * kMaxParams + 2];

void ReadInputs() {
    inputs.count = ReadNumber();
    for (size_t i = 0; i < inputs.count; ++i) {
        inputs.present[i] = ReadNumber();
        if (!inputs.present[i]) continue;
        gert::Tensor& tensor = inputs.items[i];
        tensor.type = static_cast<ge::DataType>(TypeNamed(ReadText()));
        for (int64_t rank = ReadNumber(); rank > 0; --rank) tensor.shape.AppendDim(ReadNumber());
        arguments[i] = NewGlobal(Role::Input, ParamName(Role::Input, i), tensor);
    }
}

void RunBlocks() {
    launch = Tile();
    gert::Tensor workspace;
    workspace.type = ge::DT_UINT8;
    workspace.shape.AppendDim(launch.workspaceBytes);
    arguments[inputs.count + outputs.count] = NewGlobal(Role::Workspace, "the workspace", workspace);
    arguments[inputs.count + outputs.count + 1] = launch.tiling;
    RunCores([] {
        Begin("the kernel", {kKernelFile, 0});
        LaunchKernel(arguments);
    });
    RequireOutputsWritten({kKernelFile, 0});
}

void ReplyOutputs(uint8_t** data) {
    for (size_t i = 0; i < outputs.count; ++i) {
        const gert::Tensor& tensor = outputs.items[i];
        Reply("array\t%s", NameOf(static_cast<Type>(tensor.type)));
        for (size_t axis = 0; axis < tensor.shape.GetDimNum(); ++axis) Reply("\t%lld", N(tensor.shape[axis]));
        Reply("\n");
    }
    Reply("done\n");
    for (size_t i = 0; i < outputs.count; ++i) {
        ReplyBytes(data[i], outputs.items[i].GetShapeSize() * ge::GetSizeByDataType(outputs.items[i].type));
    }
}

void Run() {
    ReadChip();
    const int64_t variant = ReadNumber();
    ReadAttrs();
    ReadInputs();
    InferOutputs(variant);
    bool anyElement = false;
    for (size_t i = 0; i < outputs.count; ++i) {
        arguments[inputs.count + i] = NewGlobal(Role::Output, ParamName(Role::Output, i), outputs.items[i]);
        anyElement |= outputs.items[i].GetShapeSize() > 0;
    }
    if (anyElement) RunBlocks();  // CANN launches nothing for empty outputs either
    ReplyCounters();
    ReplyOutputs(arguments + inputs.count);
}

}  // namespace

int64_t BlockCount() { return launch.blocks; }
uint64_t TilingKey() { return launch.key; }

void ReadTiling(void* destination, const uint8_t* address, size_t bytes, Site site) {
    Begin("GET_TILING_DATA", site);
    if (address != launch.tiling) Fail("tiling", "it is not given the kernel's last parameter");
    if (bytes > launch.tilingBytes) {
        Fail("tiling", "the kernel reads %zu bytes, and TilingFunc gave %zu to SetDataSize", bytes,
             launch.tilingBytes);
    }
    memcpy(destination, address, bytes);
}

}  // namespace emulator

int main() {
    emulator::DefineOp();
    if (emulator::LaunchKernel != nullptr) {
        emulator::Run();
    } else {
        emulator::ReplyDescription();
        emulator::Reply("done\n");
    }
}
