// The core's entry points for kernel code. The templates in the other headers erase their types into these.
#pragma once

#include "emulator/base.h"

using half = _Float16;

enum pipe_t { PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_S, PIPE_ALL };

enum KernelMetaType { KERNEL_TYPE_AIV_ONLY, KERNEL_TYPE_MIX_AIV_1_0 };

namespace AscendC {

enum class TPosition : uint8_t { GM, VECIN, VECOUT, VECCALC };
using QuePosition = TPosition;

enum class RoundMode : uint8_t {
    CAST_NONE,
    CAST_RINT,
    CAST_FLOOR,
    CAST_CEIL,
    CAST_ROUND,
    CAST_TRUNC,
    CAST_ODD
};
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class TransposeType : uint8_t { TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW };

// An event's number is 4 * (the pipe that sets it) + (the pipe that waits for it).
enum class HardEvent : uint8_t {
#define EVENT(from, to) from##_##to = 4 * PIPE_##from + PIPE_##to
    EVENT(V, MTE2),
    EVENT(V, MTE3),
    EVENT(V, S),
    EVENT(MTE2, V),
    EVENT(MTE2, MTE3),
    EVENT(MTE2, S),
    EVENT(MTE3, V),
    EVENT(MTE3, MTE2),
    EVENT(MTE3, S),
    EVENT(S, V),
    EVENT(S, MTE2),
    EVENT(S, MTE3),
#undef EVENT
};

struct TransposeParamsExt {
    TransposeParamsExt() {}
    TransposeParamsExt(uint16_t n, uint16_t c, uint16_t h, uint16_t w, TransposeType type)
        : nSize(n), cSize(c), hSize(h), wSize(w), transposeType(type) {}
    uint16_t nSize = 0;
    uint16_t cSize = 0;
    uint16_t hSize = 0;
    uint16_t wSize = 0;
    TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
};

}  // namespace AscendC

namespace emulator {

constexpr int kBlockBytes = 32;

// The rows of the chips' allow-list (rknn_sobel/ascend/chips.py).
// clang-format off
#define EMULATOR_CALLS(X)                                                                                \
    X(Add) X(Sub) X(Mul) X(Div) X(Min) X(Max) X(And) X(Or) X(Adds) X(Muls) X(Mins) X(Maxs) X(ShiftLeft)  \
    X(ShiftRight) X(Abs) X(Sqrt) X(Exp) X(Ln) X(Not) X(Relu) X(Cast) X(Compare) X(CompareEQ) X(Compares) \
    X(ComparesEQ) X(Select) X(Duplicate) X(CreateVecIndex) X(Gather) X(Transpose) X(TransposeBlock)      \
    X(WholeReduceSum) X(WholeReduceMin) X(WholeReduceMax) X(DataCopy) X(DataCopyPad) X(DataCopyLocal)
// clang-format on

enum class Call : uint8_t {
#define X(name) name,
    EMULATOR_CALLS(X)
#undef X
};

// A tensor in the Unified Buffer: its bytes from `start` up to `end`.
struct Local {
    int64_t start = 0;
    int64_t end = 0;
    int32_t buffer = -1;
    uint32_t lease = 0;  // which use of that buffer it belongs to, so that a stale tensor is caught
    Type type = Type::Uint8;
};

// A place in global memory. `base` tells which tensor it belongs to, however far `offset` strays.
struct Global {
    uint8_t* base = nullptr;
    int64_t offset = 0;
};

// A strided copy. Everything is in bytes; the gaps lie between one row's end and the next one's start.
struct Rows {
    int64_t count;
    int64_t bytes;
    int64_t globalGap;
    int64_t localGap;
};

struct Padding {
    bool fill = false;
    int left = 0;  // elements
    int right = 0;
    const void* value = nullptr;
};

int64_t BlockIndex();
int64_t BlockCount();
void SetKernelType(KernelMetaType type);
void SyncAll(Site site);
uint64_t TilingKey();
void ReadTiling(void* destination, const uint8_t* address, size_t bytes, Site site);
void Print(const char* format, ...);

// Queues and scratch buffers are named by a handle; 0 means that InitBuffer was not called.
void OpenPipe(Site site);
void ClosePipe();
void ResetPipe(Site site);
int NewQueue(AscendC::TPosition from, AscendC::TPosition to, int depth, int buffers, int64_t bytes,
             Site site);
int NewScratch(int64_t bytes, Site site);
Local WholeScratch(int handle, Site site);
Local ScratchPart(int handle, int64_t offset, int64_t bytes, Site site);
Local AllocTensor(int handle, Site site);
void EnQue(int handle, const Local& tensor, Site site);
Local DeQue(int handle, Site site);
void FreeTensor(int handle, const Local& tensor, Site site);
int QueuedCount(int handle);
int IdleCount(int handle);

int EventId(AscendC::HardEvent event, bool reserve, Site site);
void ReleaseEventId(AscendC::HardEvent event, int id, Site site);
void SetFlag(AscendC::HardEvent event, int id, Site site);
void WaitFlag(AscendC::HardEvent event, int id, Site site);
void Barrier(pipe_t pipe, Site site);

void CopyIn(Call call, const Local& dst, const Global& src, const Rows& rows, const Padding& padding,
            Site site);
void CopyOut(Call call, const Global& dst, const Local& src, const Rows& rows, Site site);
void CopyLocal(const Local& dst, const Local& src, int64_t bytes, Site site);
void GetLocal(const Local& tensor, int64_t index, void* value, Site site);
void SetLocal(const Local& tensor, int64_t index, const void* value, Site site);
void GetGlobal(const Global& place, int bytes, void* value, Site site);
void SetGlobal(const Global& place, int bytes, const void* value, Site site);

// The second operand is the tensor `b`, or `scalar`, or, for a call with one source, neither.
void Elementwise(Call call, const Local& dst, const Local& a, const Local* b, const void* scalar,
                 int64_t count, Site site);
void Compare(const Local& mask, const Local& a, const Local* b, const void* scalar, AscendC::CMPMODE mode,
             int64_t count, Site site);
void Select(const Local& dst, const Local& mask, const Local& a, const Local* b, const void* scalar,
            AscendC::SELMODE mode, int64_t count, Site site);
void Cast(const Local& dst, const Local& src, AscendC::RoundMode mode, int64_t count, Site site);
void Duplicate(const Local& dst, const void* value, int64_t count, Site site);
void CreateVecIndex(const Local& dst, const void* first, int64_t count, Site site);
void Gather(const Local& dst, const Local& src, const Local& offsets, uint32_t base, int64_t count,
            Site site);
// The strides are the manual's: in results for the destination, and in blocks for the source.
void WholeReduce(Call call, const Local& dst, const Local& src, int64_t mask, int64_t repeats, int64_t dstStride,
                 int64_t blockStride, int64_t repeatStride, Site site);
void TransposeBlock(const Local& dst, const Local& src, Site site);
void Transpose(const Local& dst, const Local& src, const Local& scratch,
               const AscendC::TransposeParamsExt& params, Site site);

}  // namespace emulator

// The last parameter of every API call.
#define EMULATOR_SITE ::emulator::Site site = ::emulator::Site::Here()
