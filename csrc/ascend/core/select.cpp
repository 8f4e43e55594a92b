// Compare and Select. A mask has one bit for each element, from the lowest bit of its first byte up.
#include "internal.h"

namespace emulator {
namespace {

using AscendC::CMPMODE;
using AscendC::SELMODE;

// Which of "less", "equal" and "greater" make a mode true. A NaN is none of them, so NE is false for it:
// that is what the manual reports for ascend910b, against IEEE 754.
template <typename T>
void CompareLanes(uint8_t* mask, const T* a, const T* b, T scalar, CMPMODE mode, int64_t count) {
    const bool less = mode == CMPMODE::LT || mode == CMPMODE::LE || mode == CMPMODE::NE;
    const bool equal = mode == CMPMODE::EQ || mode == CMPMODE::LE || mode == CMPMODE::GE;
    const bool greater = mode == CMPMODE::GT || mode == CMPMODE::GE || mode == CMPMODE::NE;
    constexpr int kLanes = kRepeatBytes / sizeof(T);
    T scalars[kLanes];
    for (T& lane : scalars) lane = scalar;
    for (int64_t start = 0; start < count; start += kLanes) {
        const T* x = a + start;
        const T* y = b ? b + start : scalars;
        uint8_t truths[kLanes];
        FOR_EACH_LANE(i, kLanes)
            truths[i] = (less & (x[i] < y[i])) | (equal & (x[i] == y[i])) | (greater & (x[i] > y[i]));
        // The product gathers the low bits of eight bytes in its top byte.
        for (int i = 0; i < kLanes; i += 8)
            mask[(start + i) / 8] = Load<uint64_t>(truths + i) * 0x0102040810204080 >> 56;
    }
}

void MarkMask(const Span& mask, const Span& source, int size) {
    for (int64_t offset = 0;; offset += size) {
        offset += FirstUndefined(source.start + offset, source.bytes - offset) / size * size;
        if (offset == source.bytes) return;
        const int64_t lane = offset / size;
        ub.undefined[mask.start + lane / 8] |= 1 << lane % 8;
        ub.origin[mask.start + lane / 8] = OriginOf(source.start + offset, size);
    }
}

bool Bit(const uint8_t* bits, int64_t index) { return bits[index / 8] >> index % 8 & 1; }

bool IsDefined(int64_t start, int64_t bytes) { return FirstUndefined(start, bytes) == bytes; }

// One step of the vector unit, whose mask starts at `mask`. Only the chosen element's marks count.
template <typename Bits>
void SelectLanes(int64_t dst, int64_t mask, int64_t a, const int64_t* b, Bits scalar, int64_t count) {
    constexpr int size = sizeof(Bits);
    if (IsDefined(mask, (count + 7) / 8) && IsDefined(a, count * size) &&
        (!b || IsDefined(*b, count * size))) {
        MarkDefined(dst, count * size);
    } else {
        for (int64_t i = 0; i < count; ++i) {
            if (Bit(ub.undefined + mask, i)) {
                MarkBits(dst + i * size, size, ~0u, OriginOf(mask + i / 8, 1));
            } else if (Bit(ub.data + mask, i) || b) {
                MoveMarks(dst + i * size, (Bit(ub.data + mask, i) ? a : *b) + i * size, size);
            } else {
                MarkBits(dst + i * size, size, 0, 0);
            }
        }
    }
    for (int64_t i = 0; i < count; ++i) {
        const Bits choices[] = {b ? At<Bits>(*b)[i] : scalar, At<Bits>(a)[i]};
        At<Bits>(dst)[i] = choices[Bit(ub.data + mask, i)];
    }
}

}  // namespace

void Compare(const Local& mask, const Local& a, const Local* b, const void* scalar, CMPMODE mode,
             int64_t count, Site site) {
    const Call withTensor = mode == CMPMODE::EQ ? Call::CompareEQ : Call::Compare;
    const Call withScalar = mode == CMPMODE::EQ ? Call::ComparesEQ : Call::Compares;
    if (!StartCall(b ? withTensor : withScalar, a.type, count, site)) return;
    if (mask.type != Type::Uint8) Fail("dtype", "the mask must be uint8, and is %s", NameOf(mask.type));
    const int size = SizeOf(a.type);
    if (count * size % kRepeatBytes != 0) {
        Fail("count", "the count %lld is not a multiple of %d, so the chip would skip the last elements",
             N(count), kRepeatBytes / size);
    }
    const Span result = VectorDestination(mask, count / 8, "the mask");
    const Span first = VectorSource(a, count * size, "the first source");
    const Span second = b ? VectorSource(*b, count * size, "the second source") : first;
    CheckDisjoint(result, first);
    CheckDisjoint(result, second);
    MarkDefined(result.start, result.bytes);
    MarkMask(result, first, size);
    if (b) MarkMask(result, second, size);
    WithArithmeticType(a.type, [&](auto zero) {
        using T = decltype(zero);
        CompareLanes<T>(At<uint8_t>(result.start), At<T>(first.start), b ? At<T>(second.start) : nullptr,
                        scalar ? Load<T>(scalar) : zero, mode, count);
    });
}

void Select(const Local& dst, const Local& mask, const Local& a, const Local* b, const void* scalar,
            SELMODE mode, int64_t count, Site site) {
    if (!StartCall(Call::Select, dst.type, count, site)) return;
    if (mask.type != Type::Uint8 && mask.type != Type::Uint16 && mask.type != Type::Uint32 &&
        mask.type != Type::Uint64) {
        Fail("dtype", "the mask must be unsigned, and is %s", NameOf(mask.type));
    }
    if ((mode == SELMODE::VSEL_TENSOR_SCALAR_MODE) != (b == nullptr)) {
        Fail("argument", "a scalar goes with VSEL_TENSOR_SCALAR_MODE, and a tensor with the other modes");
    }
    const bool reusesMask = mode == SELMODE::VSEL_CMPMASK_SPR;
    if (!reusesMask && AllocatedBytes() > chip.ubBytes - chip.selectScratchBytes) {
        Fail("buffer-size",
             "on %s it overwrites the last %lld bytes of the Unified Buffer. Leave them unallocated",
             chip.soc, N(chip.selectScratchBytes));
    }
    const int size = SizeOf(dst.type);
    const int64_t step = kRepeatBytes / size;
    const Span result = VectorDestination(dst, count * size);
    const Span bits = VectorSource(mask, ((reusesMask ? Smaller(count, step) : count) + 7) / 8, "the mask");
    const Span first = VectorSource(a, count * size, "the first source");
    const Span second = b ? VectorSource(*b, count * size, "the second source") : first;
    CheckDisjoint(result, bits);
    CheckSameOrDisjoint(result, first);
    CheckSameOrDisjoint(result, second);
    WithBits(dst.type, [&](auto zero) {
        using Bits = decltype(zero);
        for (int64_t i = 0; i < count; i += step) {
            const int64_t other = second.start + i * size;
            SelectLanes<Bits>(result.start + i * size, bits.start + (reusesMask ? 0 : i / 8),
                              first.start + i * size, b ? &other : nullptr,
                              scalar ? Load<Bits>(scalar) : zero, Smaller(step, count - i));
        }
    });
}

}  // namespace emulator
