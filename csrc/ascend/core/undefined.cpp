// Tracks which bits of the Unified Buffer are undefined.
//
// Real kernels compute on the padding at the end of each row, so reading undefined bits is no fault in
// itself. They spread to the results, and are a fault where they reach an output, an address or a scalar.
// Bits are tracked, and not bytes, because one byte of a Compare mask can hold both real lanes and padding.
#include "internal.h"

namespace emulator {
namespace {

constexpr uint16_t kNotReadYet = 0;
constexpr int kMaxOrigins = 4096;

Site origins[kMaxOrigins];
int originCount = 1;

uint16_t OriginHere() {
    static int latest = 0;
    const Site site = CurrentSite();
    const auto isHere = [&](int id) {
        return origins[id].line == site.line && origins[id].file == site.file;
    };
    if (isHere(latest)) return latest;
    for (latest = 1; latest < originCount; ++latest) {
        if (isHere(latest)) return latest;
    }
    if (originCount == kMaxOrigins) return latest = kNotReadYet;
    origins[originCount++] = site;
    return latest;
}

uint32_t AllBits(int size) { return size == 4 ? ~0u : (1u << 8 * size) - 1; }

uint32_t LoadBits(const uint8_t* bytes, int size) {
    return size == 1 ? *bytes : size == 2 ? Load<uint16_t>(bytes) : Load<uint32_t>(bytes);
}

uint32_t SpreadBits(Spread spread, int size, int64_t a, int64_t b, int shift) {
    const uint32_t inA = UndefinedBits(a, size);
    const uint32_t inB = b < 0 ? 0 : UndefinedBits(b, size);
    const uint32_t either = inA | inB;
    const uint32_t sign = 1u << (8 * size - 1);
    switch (spread) {
        case Spread::Everywhere:
            return ~0u;
        case Spread::Upwards:  // carries
            return either | -either;
        case Spread::Same:
            return either;
        case Spread::And:  // a defined 0 decides the bit
            return either & (LoadBits(ub.data + a, size) | inA) & (LoadBits(ub.data + b, size) | inB);
        case Spread::Or:
            return either & (~LoadBits(ub.data + a, size) | inA) & (~LoadBits(ub.data + b, size) | inB);
        case Spread::Left:
            return uint64_t{inA} << shift;
        case Spread::Right:
            return uint64_t{inA} >> shift;
        case Spread::RightSigned:
            return (inA & sign ? inA | ~uint64_t{AllBits(size)} : inA) >> shift;
    }
    return ~0u;
}

// How many elements from `start` on are wholly undefined, from the same origin.
int64_t WhollyUndefined(int64_t start, int size, int64_t count) {
    int64_t bytes = 0;
    const int64_t limit = count * size;
    while (bytes < limit && ub.undefined[start + bytes] == 0xFF &&
           ub.origin[start + bytes] == ub.origin[start])
        ++bytes;
    return bytes / size;
}

void MarkUndefined(int64_t start, int64_t bytes, uint16_t origin) {
    memset(ub.undefined + start, 0xFF, bytes);
    for (int64_t i = start; i < start + bytes; ++i) ub.origin[i] = origin;
}

}  // namespace

void MarkDefined(int64_t start, int64_t bytes) { memset(ub.undefined + start, 0, bytes); }
void MarkNeverWritten(int64_t start, int64_t bytes) { MarkUndefined(start, bytes, kNotReadYet); }

void MarkBits(int64_t start, int size, uint32_t bits, uint16_t origin) {
    for (int i = 0; i < size; ++i) {
        ub.undefined[start + i] = bits >> 8 * i;
        ub.origin[start + i] = origin;
    }
}

void MoveMarks(int64_t to, int64_t from, int64_t bytes) {
    for (int64_t i = 0; i < bytes; ++i) {
        const uint8_t bits = ub.undefined[from + i];
        if (bits != 0) ub.origin[to + i] = OriginOf(from + i, 1);
        ub.undefined[to + i] = bits;
    }
}

int64_t FirstUndefined(int64_t start, int64_t bytes) {
    const uint8_t* marks = ub.undefined + start;
    int64_t i = 0;
    for (; i + 32 <= bytes; i += 32) {
        const auto word = [&](int k) { return Load<uint64_t>(marks + i + 8 * k); };
        if ((word(0) | word(1) | word(2) | word(3)) != 0) break;
    }
    while (i < bytes && marks[i] == 0) ++i;
    return i;
}

uint32_t UndefinedBits(int64_t start, int size) { return LoadBits(ub.undefined + start, size); }

// The line that first read the undefined bits of this element, which may be the current one.
uint16_t OriginOf(int64_t start, int size) {
    for (int64_t i = start; i < start + size; ++i) {
        if (ub.undefined[i] != 0 && ub.origin[i] != kNotReadYet) return ub.origin[i];
    }
    return OriginHere();
}

void RequireDefined(int64_t start, int64_t bytes, const char* use) {
    const int64_t first = FirstUndefined(start, bytes);
    if (first == bytes) return;
    const uint16_t origin = ub.origin[start + first];
    if (origin == kNotReadYet) Fail("undefined", "memory that was never written becomes %s", use);
    const Where used(CurrentSite());
    Begin(nullptr, origins[origin]);
    Fail("undefined", "this call reads memory that was never written, and the result becomes %s at %s", use,
         used.text);
}

void Propagate(const Span& dst, const Span& a, const Span* b, int64_t count, Spread spread, int shift) {
    const int dstSize = dst.bytes / count;
    const int size = a.bytes / count;
    const auto nextIn = [&](const Span& source, int64_t from) {
        return from + FirstUndefined(source.start + from * size, (count - from) * size) / size;
    };
    int64_t nextA = nextIn(a, 0);
    int64_t nextB = b ? nextIn(*b, 0) : count;
    for (int64_t i = 0; i < count;) {
        if (nextA < i) nextA = nextIn(a, i);
        if (nextB < i) nextB = nextIn(*b, i);
        const int64_t next = Smaller(nextA, nextB);
        MarkDefined(dst.start + i * dstSize, (next - i) * dstSize);
        if (next == count) break;

        const int64_t culprit = (next == nextA ? a.start : b->start) + next * size;
        const uint16_t origin = OriginOf(culprit, size);
        const bool spoilsAll =
            spread == Spread::Everywhere || spread == Spread::Upwards || spread == Spread::Same;
        const int64_t run = spoilsAll ? WhollyUndefined(culprit, size, count - next) : 0;
        if (run > 0) {
            MarkUndefined(dst.start + next * dstSize, run * dstSize, origin);
        } else {
            const uint32_t bits =
                SpreadBits(spread, size, a.start + next * size, b ? b->start + next * size : -1, shift);
            MarkBits(dst.start + next * dstSize, dstSize, bits, origin);
        }
        i = next + Larger<int64_t>(run, 1);
    }
}

}  // namespace emulator
