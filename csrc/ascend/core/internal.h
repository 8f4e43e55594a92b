// What the parts of the core share. The core runs one request in one process and ends, so its state is
// global.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "emulator/core.h"
#include "tiling/platform/platform_ascendc.h"

namespace emulator {

template <typename T>
constexpr T Smaller(T a, T b) {
    return a < b ? a : b;
}

template <typename T>
constexpr T Larger(T a, T b) {
    return a > b ? a : b;
}

constexpr int64_t RoundUpToBlock(int64_t bytes) {
    return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

// Messages print every number as %lld.
#define N(number) static_cast<long long>(number)

// ---- request.cpp: the driver's side of the conversation

int64_t ReadNumber();
const char* ReadText();
void ReadBytes(void* data, size_t bytes);
__attribute__((format(printf, 1, 2))) void Reply(const char* format, ...);
void ReplyBytes(const void* data, size_t bytes);

// ---- fault.cpp

// "op_kernel/x.cpp:12", for a message.
struct Where {
    explicit Where(Site site);
    char text[160];
};

Site CurrentSite();
void NoteProgress();
void* Allocate(size_t bytes);

// ---- chip.cpp: the chip's row of the table, and the counters

constexpr int kTypeCount = static_cast<int>(Type::Bool) + 1;
constexpr int kCallCount = static_cast<int>(Call::DataCopyLocal) + 1;
constexpr int kRepeatBytes = 256;

struct Chip : fe::PlatFormInfos {
    const char* soc;
    int64_t maxBuffers, maxQueueBuffers, maxCopyBlocks, maxGatherBytes, selectScratchBytes;
    bool castToHalfSaturates, allowsEmptyCalls, hasShortGatherIndices, syncsCores;
    int lastBit;
};

struct Counters {
    int64_t calls[kCallCount], bytesRead, bytesWritten, peakBufferBytes, scalarAccesses;
};

extern Chip chip;
extern Counters counters;

void ReadChip();
void ReplyCounters();
const char* NameOf(Call call);
const char* NameOf(Type type);
Type TypeNamed(const char* name);
int SizeOf(Type type);

// Each starts a call: counts it, and checks its dtypes and count. False if there is nothing to do.
bool StartCall(Call call, Type type, int64_t count, Site site);
bool StartCast(Type from, Type to, AscendC::RoundMode mode, int64_t count, Site site);

// ---- sync.cpp: which calls are known to have ended before another starts

constexpr int kPipeCount = 3;  // the compiler orders the scalar unit with the others by itself
constexpr int64_t kMaxUbBytes = 256 * 1024;

// The flag with which a queue passes a buffer from one pipe to another.
struct Handover {
    bool pending;
    AscendC::HardEvent event;
    int id;
};

uint32_t Issue(pipe_t pipe);
Handover HandOver(pipe_t from, pipe_t to);
void TakeOver(const Handover& handover, pipe_t pipe);
void Touch(pipe_t pipe, int64_t start, int64_t bytes, bool write);
bool HasEnded(pipe_t earlier, uint32_t number, pipe_t later);
[[noreturn]] void FailUnordered(pipe_t earlier, uint32_t number, pipe_t later, const char* what);
void FinishPipes();

// ---- buffers.cpp: the Unified Buffer

// Beside each byte lie its undefined bits and, if it has any, the line that first read them.
struct UnifiedBuffer {
    alignas(64) uint8_t data[kMaxUbBytes];
    alignas(64) uint8_t undefined[kMaxUbBytes];
    alignas(64) uint16_t origin[kMaxUbBytes];
};

extern UnifiedBuffer ub;

template <typename T>
T* At(int64_t start) {
    return reinterpret_cast<T*>(ub.data + start);
}

// An operand that passed CheckOperand.
struct Span {
    int64_t start, bytes;
    const char* role;
};

int64_t AllocatedBytes();
bool SetPipeOpen(bool isOpen);  // tells how it was
Span CheckRange(const Local& tensor, int64_t offset, int64_t bytes, const char* role);
Span CheckOperand(const Local& tensor, int64_t bytes, const char* role);
void CheckDisjoint(const Span& a, const Span& b);
void CheckSameOrDisjoint(const Span& dst, const Span& src);

// CheckOperand, and Touch for the vector pipe.
Span VectorSource(const Local& tensor, int64_t bytes, const char* role);
Span VectorDestination(const Local& tensor, int64_t bytes, const char* role = "the destination");

// ---- undefined.cpp

// How undefined bits of the sources spread in the result.
enum class Spread { Everywhere, Upwards, Same, And, Or, Left, Right, RightSigned };

void MarkDefined(int64_t start, int64_t bytes);
void MarkNeverWritten(int64_t start, int64_t bytes);
void MarkBits(int64_t start, int size, uint32_t bits, uint16_t origin);
void MoveMarks(int64_t to, int64_t from, int64_t bytes);
int64_t FirstUndefined(int64_t start, int64_t bytes);  // `bytes` if there is none
uint32_t UndefinedBits(int64_t start, int size);
uint16_t OriginOf(int64_t start, int size);
void RequireDefined(int64_t start, int64_t bytes, const char* use);

// Marks `count` results from their sources. Call it before computing: the sources may be overwritten.
void Propagate(const Span& dst, const Span& a, const Span* b, int64_t count, Spread spread, int shift = 0);

// ---- global.cpp: the op's tensors

enum class Role { Input, Output, Workspace };

uint8_t* NewGlobal(Role role, const char* name, const gert::Tensor& tensor);
void StartCore();
void StartRound();
void RequireOutputsWritten(Site kernel);

// ---- host.cpp

struct Launch {
    uint32_t blocks;
    uint64_t key;
    uint8_t* tiling;
    size_t tilingBytes;
    size_t workspaceBytes;
    bool startsTogether;
};

void DefineOp();
void ReplyDescription();
void ReadAttrs();
void InferOutputs(int64_t variant);
Launch Tile();
const char* ParamName(Role role, size_t index);

// ---- cores.cpp

extern Launch launch;

// Runs `kernel` once for each block.
void RunCores(void (*kernel)());

// ---- numbers

// Calls `body` with a value of the C++ type of `type`, one of those that the vector unit computes in.
template <typename Body>
void WithArithmeticType(Type type, Body body) {
    if (type == Type::Half) return body(half{});
    if (type == Type::Float) return body(float{});
    if (type == Type::Int16) return body(int16_t{});
    if (type == Type::Int32) return body(int32_t{});
    if (type == Type::Uint16) return body(uint16_t{});
    if (type == Type::Uint32) return body(uint32_t{});
    Fail("dtype", "the emulator does not compute in %s", NameOf(type));
}

// The same for calls that only move bits.
template <typename Body>
void WithBits(Type type, Body body) {
    if (SizeOf(type) == 1) return body(uint8_t{});
    if (SizeOf(type) == 2) return body(uint16_t{});
    return body(uint32_t{});
}

template <typename T>
constexpr bool kIsFloat = __is_same(T, half) || __is_same(T, float);

template <typename T>
T Load(const void* bytes) {
    T value;
    memcpy(&value, bytes, sizeof(T));
    return value;
}

// Operands are the same range or disjoint, which the compiler cannot see.
#define FOR_EACH_LANE(i, count) \
    _Pragma("clang loop vectorize(assume_safety)") for (int64_t i = 0; i < (count); ++i)

}  // namespace emulator
