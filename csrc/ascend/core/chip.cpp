// The chip's limits and allow-lists, which the driver sends, and the count of calls.
#include "internal.h"

namespace emulator {

Chip chip;
Counters counters;

namespace {

#define X(name) #name,
const char* const kCallNames[] = {EMULATOR_CALLS(X)};
#undef X
#define X(name, type, text) text,
const char* const kTypeNames[] = {EMULATOR_TYPES(X)};
#undef X
#define X(name, type, text) sizeof(type),
const int kTypeSizes[] = {EMULATOR_TYPES(X)};
#undef X
const char* const kModeNames[] = {"NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"};

// Sets of types, and of rounding modes, with a bit for each.
uint32_t allowedTypes[kCallCount];
uint32_t allowedModes[kTypeCount][kTypeCount];

template <int count>
int IndexOf(const char* const (&names)[count], const char* name) {
    for (int i = 0; i < count; ++i) {
        if (strcmp(names[i], name) == 0) return i;
    }
    Fail("emulator", "the core does not know the name %s", name);
}

template <int count>
uint32_t ReadSet(const char* const (&names)[count]) {
    uint32_t set = 0;
    for (int64_t left = ReadNumber(); left > 0; --left) set |= 1u << IndexOf(names, ReadText());
    return set;
}

struct Listed {
    template <int count>
    Listed(const char* const (&names)[count], uint32_t set) {
        for (int i = 0; i < count; ++i) {
            if ((set >> i & 1) == 0) continue;
            if (text[0] != '\0') strcat(text, ", ");
            strcat(text, names[i]);
        }
    }
    char text[160] = "";
};

// The name in the kernel's source, where the table has several rows for it.
const char* CallName(Call call) {
    if (call == Call::CompareEQ) return "Compare";
    if (call == Call::Compares || call == Call::ComparesEQ) return "CompareScalar";
    if (call == Call::TransposeBlock) return "Transpose";
    if (call == Call::DataCopyLocal) return "DataCopy";
    return NameOf(call);
}

bool CountCall(Call call, int64_t count) {
    ++counters.calls[static_cast<int>(call)];
    if (count < 0) Fail("count", "the count is %lld", N(count));
    if (count == 0 && !chip.allowsEmptyCalls) {
        Fail("count", "the count or length is 0, which %s is not promised to ignore. Skip the call",
             chip.soc);
    }
    return count > 0;
}

}  // namespace

const char* NameOf(Call call) { return kCallNames[static_cast<int>(call)]; }
const char* NameOf(Type type) { return kTypeNames[static_cast<int>(type)]; }
Type TypeNamed(const char* name) { return static_cast<Type>(IndexOf(kTypeNames, name)); }
int SizeOf(Type type) { return kTypeSizes[static_cast<int>(type)]; }

void ReadChip() {
    chip.soc = ReadText();
    chip.arch = ReadNumber();
    chip.cores = ReadNumber();
    chip.ubBytes = ReadNumber();
    chip.systemWorkspaceBytes = ReadNumber();
    chip.selectScratchBytes = ReadNumber();
    chip.maxBuffers = ReadNumber();
    chip.maxQueueBuffers = ReadNumber();
    chip.maxCopyBlocks = ReadNumber();
    chip.maxGatherBytes = ReadNumber();
    chip.castToHalfSaturates = ReadNumber();
    chip.allowsEmptyCalls = ReadNumber();
    chip.hasShortGatherIndices = ReadNumber();
    chip.lastBit = ReadNumber();
    chip.syncsCores = ReadNumber();
    if (chip.ubBytes > kMaxUbBytes) Fail("emulator", "the core's Unified Buffer is smaller than the chip's");
    for (int64_t left = ReadNumber(); left > 0; --left) {
        const int call = IndexOf(kCallNames, ReadText());
        allowedTypes[call] = ReadSet(kTypeNames);
    }
    for (int64_t left = ReadNumber(); left > 0; --left) {
        const int from = IndexOf(kTypeNames, ReadText());
        const int to = IndexOf(kTypeNames, ReadText());
        allowedModes[from][to] = ReadSet(kModeNames);
    }
}

bool StartCall(Call call, Type type, int64_t count, Site site) {
    Begin(CallName(call), site);
    const uint32_t allowed = allowedTypes[static_cast<int>(call)];
    if (allowed == 0) Fail("dtype", "%s does not have this form of the call", chip.soc);
    if ((allowed >> static_cast<int>(type) & 1) == 0) {
        Fail("dtype", "%s has this call for %s, and not for %s", chip.soc, Listed(kTypeNames, allowed).text,
             NameOf(type));
    }
    return CountCall(call, count);
}

bool StartCast(Type from, Type to, AscendC::RoundMode mode, int64_t count, Site site) {
    Begin("Cast", site);
    const uint32_t allowed = allowedModes[static_cast<int>(from)][static_cast<int>(to)];
    if (allowed == 0) {
        Fail("dtype", "%s cannot cast %s to %s. Go through another type, or use ReinterpretCast", chip.soc,
             NameOf(from), NameOf(to));
    }
    if (mode > AscendC::RoundMode::CAST_ODD || (allowed >> static_cast<int>(mode) & 1) == 0) {
        Fail("dtype", "%s casts %s to %s only with the rounding modes %s", chip.soc, NameOf(from), NameOf(to),
             Listed(kModeNames, allowed).text);
    }
    return CountCall(Call::Cast, count);
}

void ReplyCounters() {
    for (int i = 0; i < kCallCount; ++i) {
        const Call call = static_cast<Call>(i);
        const bool copy = call == Call::DataCopy || call == Call::DataCopyPad;
        if (counters.calls[i] > 0)
            Reply("%s\t%s\t%lld\n", copy ? "copy" : "vector", CallName(call), N(counters.calls[i]));
    }
    Reply("counters\t%lld\t%lld\t%lld\t%lld\t%lld\n", N(counters.bytesRead), N(counters.bytesWritten),
          N(counters.peakBufferBytes), N(BlockCount()), N(counters.scalarAccesses));
}

}  // namespace emulator
