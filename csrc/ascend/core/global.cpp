// Global memory: the op's tensors, and the copies between them and the Unified Buffer.
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

namespace emulator {
namespace {

// Around each tensor. A raw pointer that strays there crashes, and a base there still names its tensor.
constexpr size_t kGuardBytes = 1 << 20;
constexpr int64_t kMaxBlockLen = (1 << 21) - 1;
constexpr uint32_t kNotWritten = 0;

struct Region {
    Role role;
    const char* name;
    gert::Tensor tensor;
    uint8_t* data;
    int64_t bytes;
    uint32_t* writers;  // for each byte of an output or the workspace, the number of the copy that wrote it
    uint32_t* readers;  // and the first copy of the first core that read it in the latest round
};

Region regions[2 * kMaxParams + 1];
int regionCount = 0;
// The cores run in turn, each as far as its next SyncAll. What was written before this round is safe to touch.
uint32_t firstCopyOfRound = 0;
uint32_t firstCopyOfCore = 0;

bool IsOfAnotherCore(uint32_t copy) { return copy >= firstCopyOfRound && copy < firstCopyOfCore; }

struct Place {
    Region& region;
    int64_t offset;
};

Place Locate(const Global& global, int64_t bytes, bool write) {
    const uintptr_t base = reinterpret_cast<uintptr_t>(global.base);
    for (int i = 0; i < regionCount; ++i) {
        Region& region = regions[i];
        const uintptr_t data = reinterpret_cast<uintptr_t>(region.data);
        if (base < data - kGuardBytes || base >= data + region.bytes + kGuardBytes) continue;
        const int64_t offset = static_cast<intptr_t>(base - data) + static_cast<uint64_t>(global.offset);
        if (offset < 0 || offset > region.bytes - bytes) {
            Fail("gm-bounds", "it %s %lld bytes at offset %lld of %s, which has %lld",
                 write ? "writes" : "reads", N(bytes), N(offset), region.name, N(region.bytes));
        }
        if (write && region.role == Role::Input) Fail("gm-bounds", "it writes to the input %s", region.name);
        return {region, offset};
    }
    Fail("gm-bounds", "the GlobalTensor points at none of the op's tensors. Check its SetGlobalBuffer");
}

[[noreturn]] void FailRace(const Region& region, int64_t offset, const char* does = "writes") {
    Fail("race", "another core %s byte %lld of %s too, and cores run in no fixed order", does, N(offset),
         region.name);
}

// Writing a byte twice with the same value, as overlapping edge tiles do, is right in any order.
void Write(Region& region, int64_t offset, const uint8_t* data, int64_t bytes, uint32_t copy, bool ordered) {
    uint32_t* writers = region.writers + offset;
    uint32_t anyWriter = kNotWritten;
    for (int64_t i = 0; i < bytes; ++i) anyWriter |= writers[i];
    if (anyWriter == kNotWritten) NoteProgress();
    for (int64_t i = 0; anyWriter != kNotWritten && i < bytes; ++i) {
        if (writers[i] == kNotWritten) NoteProgress();
        if (writers[i] == kNotWritten || region.data[offset + i] == data[i]) continue;
        if (IsOfAnotherCore(region.readers[offset + i])) FailRace(region, offset + i, "reads");
        if (IsOfAnotherCore(writers[i])) FailRace(region, offset + i);
        if (!ordered && !HasEnded(PIPE_MTE3, writers[i], PIPE_MTE3))
            FailUnordered(PIPE_MTE3, writers[i], PIPE_MTE3, "writing");
    }
    for (int64_t i = 0; i < bytes; ++i) writers[i] = copy;
    memcpy(region.data + offset, data, bytes);
}

bool IsWritten(const Region& region, int64_t offset, bool ordered) {
    const uint32_t writer = region.writers[offset];
    if (writer == kNotWritten) return false;
    if (region.readers[offset] < firstCopyOfRound) region.readers[offset] = firstCopyOfCore;
    if (IsOfAnotherCore(writer)) FailRace(region, offset);
    if (!ordered && !HasEnded(PIPE_MTE3, writer, PIPE_MTE2))
        FailUnordered(PIPE_MTE3, writer, PIPE_MTE2, "writing");
    return true;
}

bool StartCopy(Call call, Type type, const Global& global, const Rows& rows, Site site) {
    if (!StartCall(call, type, rows.count * rows.bytes, site)) return false;
    if (rows.count > chip.maxCopyBlocks)
        Fail("copy", "blockCount is %lld, over %lld", N(rows.count), N(chip.maxCopyBlocks));
    if (rows.bytes > kMaxBlockLen)
        Fail("copy", "blockLen is %lld bytes, over %lld", N(rows.bytes), N(kMaxBlockLen));
    if (rows.bytes % SizeOf(type) != 0)
        Fail("copy", "blockLen is %lld bytes, which is no whole number of %s", N(rows.bytes), NameOf(type));
    if (call == Call::DataCopy &&
        (reinterpret_cast<uintptr_t>(global.base) + global.offset) % SizeOf(type) != 0) {
        Fail("alignment", "the global address is not a multiple of the element's size. Use DataCopyPad");
    }
    return true;
}

int64_t GlobalExtent(const Rows& rows) {
    return (rows.count - 1) * (rows.bytes + rows.globalGap) + rows.bytes;
}

// A tensor from GetWithOffset may end inside a block, so only the row's own bytes must fit in it.
Span CheckRows(const Local& tensor, const Rows& rows, int64_t rowBytes, const char* role) {
    return CheckOperand(tensor, (rows.count - 1) * (RoundUpToBlock(rowBytes) + rows.localGap) + rowBytes,
                        role);
}

void Pad(int64_t start, int64_t bytes, const Padding& padding, int size) {
    // With no padding asked for, the chip fills the block with something else than paddingValue.
    if (!padding.fill || padding.left + padding.right == 0) return MarkNeverWritten(start, bytes);
    for (int64_t i = 0; i < bytes; i += size) memcpy(ub.data + start + i, padding.value, size);
    MarkDefined(start, bytes);
}

}  // namespace

uint8_t* NewGlobal(Role role, const char* name, const gert::Tensor& tensor) {
    const int64_t elements = tensor.GetShapeSize();
    const size_t page = sysconf(_SC_PAGESIZE);
    size_t bytes = 0;
    if (elements < 0 || __builtin_mul_overflow(elements, ge::GetSizeByDataType(tensor.type), &bytes) ||
        bytes > SIZE_MAX / 8) {
        Fail("memory", "%s is too large for this machine", name);
    }
    const size_t pages = (bytes + page - 1) / page * page;
    void* mapping = mmap(nullptr, pages + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t* data = static_cast<uint8_t*>(mapping) + kGuardBytes;
    if (mapping == MAP_FAILED || mprotect(data, pages, PROT_READ | PROT_WRITE) != 0) {
        Fail("memory", "%s takes %zu bytes, which is more than this machine has free", name, bytes);
    }
    uint32_t* writers = nullptr;
    uint32_t* readers = nullptr;
    if (role == Role::Input) {
        ReadBytes(data, bytes);
        mprotect(data, pages, PROT_READ);
    } else {
        writers = static_cast<uint32_t*>(Allocate(bytes * sizeof(uint32_t)));
        readers = static_cast<uint32_t*>(Allocate(bytes * sizeof(uint32_t)));
    }
    regions[regionCount++] = {role, name, tensor, data, static_cast<int64_t>(bytes), writers, readers};
    return data;
}

void StartRound() { firstCopyOfRound = Issue(PIPE_MTE3); }

// The number also stands for what the core's scalar unit writes, so it has ended from the start.
void StartCore() {
    firstCopyOfCore = Issue(PIPE_MTE3);
    FinishPipes();
}

void CopyIn(Call call, const Local& dst, const Global& src, const Rows& rows, const Padding& padding,
            Site site) {
    if (!StartCopy(call, dst.type, src, rows, site)) return;
    const int size = SizeOf(dst.type);
    const int64_t left = padding.left * size;
    if (left > kBlockBytes || padding.right * size > kBlockBytes)
        Fail("copy", "the padding on one side is over 32 bytes");
    const int64_t rowBytes = left + rows.bytes + padding.right * size;
    const int64_t padded = RoundUpToBlock(rowBytes);
    const Span span = CheckRows(dst, rows, rowBytes, "the destination");
    const Place place = Locate(src, GlobalExtent(rows), false);
    Issue(PIPE_MTE2);
    for (int64_t row = 0; row < rows.count; ++row) {
        const int64_t start = span.start + row * (padded + rows.localGap);
        const int64_t offset = place.offset + row * (rows.bytes + rows.globalGap);
        Touch(PIPE_MTE2, start, padded, true);
        Pad(start, left, padding, size);
        Pad(start + left + rows.bytes, padded - left - rows.bytes, padding, size);
        memcpy(ub.data + start + left, place.region.data + offset, rows.bytes);
        MarkDefined(start + left, rows.bytes);
        for (int64_t i = 0; place.region.role != Role::Input && i < rows.bytes; ++i) {
            if (!IsWritten(place.region, offset + i, false)) MarkNeverWritten(start + left + i, 1);
        }
    }
    counters.bytesRead += rows.count * rows.bytes;
}

void CopyOut(Call call, const Global& dst, const Local& src, const Rows& rows, Site site) {
    if (!StartCopy(call, src.type, dst, rows, site)) return;
    const Span span = CheckRows(src, rows, rows.bytes, "the source");
    const Place place = Locate(dst, GlobalExtent(rows), true);
    const uint32_t copy = Issue(PIPE_MTE3);
    for (int64_t row = 0; row < rows.count; ++row) {
        const int64_t start = span.start + row * (RoundUpToBlock(rows.bytes) + rows.localGap);
        const int64_t offset = place.offset + row * (rows.bytes + rows.globalGap);
        Touch(PIPE_MTE3, start, rows.bytes, false);
        if (place.region.role == Role::Output) RequireDefined(start, rows.bytes, "part of an output");
        Write(place.region, offset, ub.data + start, rows.bytes, copy, false);
        // Padding may pass through the workspace, and stays undefined.
        for (int64_t i = 0; place.region.role == Role::Workspace && i < rows.bytes; ++i) {
            if (ub.undefined[start + i] != 0) place.region.writers[offset + i] = kNotWritten;
        }
    }
    counters.bytesWritten += rows.count * rows.bytes;
}

void GetGlobal(const Global& global, int bytes, void* value, Site site) {
    Begin("GetValue", site);
    const Place place = Locate(global, bytes, false);
    for (int i = 0; place.region.role != Role::Input && i < bytes; ++i) {
        if (!IsWritten(place.region, place.offset + i, true))
            Fail("undefined", "this element of %s was never written", place.region.name);
    }
    memcpy(value, place.region.data + place.offset, bytes);
    ++counters.scalarAccesses;
    counters.bytesRead += bytes;
}

void SetGlobal(const Global& global, int bytes, const void* value, Site site) {
    Begin("SetValue", site);
    const Place place = Locate(global, bytes, true);
    Write(place.region, place.offset, static_cast<const uint8_t*>(value), bytes, firstCopyOfCore, true);
    ++counters.scalarAccesses;
    counters.bytesWritten += bytes;
}

void RequireOutputsWritten(Site kernel) {
    Begin(nullptr, kernel);
    for (int r = 0; r < regionCount; ++r) {
        const Region& region = regions[r];
        if (region.role != Role::Output) continue;
        int64_t missing = 0;
        for (int64_t i = 0; i < region.bytes; ++i) missing += region.writers[i] == kNotWritten;
        if (missing == 0) continue;

        int64_t first = 0;
        while (region.writers[first] != kNotWritten) ++first;
        const gert::Shape& shape = region.tensor.shape;
        char index[gert::Shape::kMaxDimNum * 24] = "";
        int64_t step = region.bytes;
        for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) {
            step /= shape[axis];
            sprintf(index + strlen(index), "%s%lld", axis ? ", " : "", N(first / step % shape[axis]));
        }
        Fail("unwritten", "the kernel leaves %lld of the %lld bytes of %s unwritten, first at [%s]",
             N(missing), N(region.bytes), region.name, index);
    }
}

}  // namespace emulator
