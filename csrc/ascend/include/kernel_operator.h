// The Ascend C kernel API, as the emulator models it. A kernel compiles against this header unchanged.
//
// These headers are thin and use no C++ library, so that a kernel compiles in a fraction of a second. Each
// call hands its operands and its own file and line to the core, which checks the rules and does the work.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define __aicore__
#define __global__
#define __gm__
#define __ubuf__
#define GM_ADDR uint8_t*

// CANN generates the kernel's tiling struct from the host's. So does the emulator, as EmulatedTilingData.
#define GET_TILING_DATA_WITH_STRUCT(type, name, address) \
    type name;                                           \
    ::emulator::ReadTiling(&name, address, sizeof(name), ::emulator::Site::Here())
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(EmulatedTilingData, name, address)
#define REGISTER_TILING_DEFAULT(type) using EmulatedTilingData = type
#define TILING_KEY_IS(key) (::emulator::TilingKey() == (key))
#define KERNEL_TASK_TYPE_DEFAULT(type) ::emulator::SetKernelType(type)

#include "emulator/copy.h"
#include "emulator/pipe.h"
#include "emulator/tensor.h"
#include "emulator/vector.h"

namespace AscendC {

inline int64_t GetBlockIdx() { return emulator::BlockIndex(); }
inline int64_t GetBlockNum() { return emulator::BlockCount(); }
inline void SyncAll(EMULATOR_SITE) {
    TPipe* const own = TPipe::current;
    emulator::SyncAll(site);
    TPipe::current = own;
}
inline uint8_t* GetUserWorkspace(uint8_t* workspace) { return workspace; }
constexpr int16_t GetDataBlockSizeInBytes() { return emulator::kBlockBytes; }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b == 0 ? 0 : (a + b - 1) / b; }

template <typename T, typename U>
struct IsSameType {
    static constexpr bool value = __is_same(T, U);
};

template <typename... Args>
void printf(const char* format, Args... args) {
    emulator::Print(format, args...);
}

}  // namespace AscendC
