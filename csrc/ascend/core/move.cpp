// The vector calls that fill or rearrange, and compute nothing.
#include "internal.h"

namespace emulator {
namespace {

using AscendC::TransposeType;

constexpr int kMaxTransposeSide = 4095;

void MoveElement(int64_t to, int64_t from, int size) {
    memcpy(ub.data + to, ub.data + from, size);
    MoveMarks(to, from, size);
}

template <typename Bits>
void GatherLanes(const Span& result, const Span& read, int64_t base, const uint32_t* offsets, int64_t count) {
    Bits* const values = At<Bits>(result.start);
    const uint8_t* const data = ub.data + base;
    for (int64_t i = 0; i < count; ++i) values[i] = Load<Bits>(data + offsets[i]);
    MarkDefined(result.start, result.bytes);
    if (FirstUndefined(read.start, read.bytes) == read.bytes) return;
    for (int64_t i = 0; i < count; ++i) {
        const int64_t from = base + offsets[i];
        const Bits bits = Load<Bits>(ub.undefined + from);
        if (bits != 0)
            MarkBits(result.start + i * sizeof(Bits), sizeof(Bits), bits, OriginOf(from, sizeof(Bits)));
    }
}

int64_t TransposeScratchBytes(const AscendC::TransposeParamsExt& params, int size) {
    const bool toPlanar = params.transposeType == TransposeType::TRANSPOSE_NHWC2NCHW;
    const int64_t squares = toPlanar ? 2 * params.cSize + 1 : params.cSize + 2;
    return squares * (size == 1 ? 32 : 16) * kBlockBytes;
}

}  // namespace

void Duplicate(const Local& dst, const void* value, int64_t count, Site site) {
    if (!StartCall(Call::Duplicate, dst.type, count, site)) return;
    const Span result = VectorDestination(dst, count * SizeOf(dst.type));
    MarkDefined(result.start, result.bytes);
    WithBits(dst.type, [&](auto bits) {
        bits = Load<decltype(bits)>(value);
        auto* const values = At<decltype(bits)>(result.start);
        for (int64_t i = 0, end = count; i < end; ++i) values[i] = bits;
    });
}

void CreateVecIndex(const Local& dst, const void* first, int64_t count, Site site) {
    if (!StartCall(Call::CreateVecIndex, dst.type, count, site)) return;
    const Span result = VectorDestination(dst, count * SizeOf(dst.type));
    MarkDefined(result.start, result.bytes);
    WithArithmeticType(dst.type, [&](auto zero) {
        using T = decltype(zero);
        const auto start = Load<T>(first);
        for (int64_t i = 0; i < count; ++i) {
            if constexpr (kIsFloat<T>) {
                At<T>(result.start)[i] = static_cast<float>(start) + i;
            } else {
                At<T>(result.start)[i] = start + i;
            }
        }
    });
}

void Gather(const Local& dst, const Local& src, const Local& offsets, uint32_t base, int64_t count,
            Site site) {
    if (!StartCall(Call::Gather, dst.type, count, site)) return;
    const int size = SizeOf(dst.type);
    if (count * size > chip.maxGatherBytes) {
        Fail("count", "the count %lld is over %lld. Split the call", N(count), N(chip.maxGatherBytes / size));
    }
    const Span result = VectorDestination(dst, count * size);
    const Span table = VectorSource(offsets, count * sizeof(uint32_t), "the offsets");
    CheckDisjoint(result, table);
    RequireDefined(table.start, table.bytes, "an offset of a Gather");

    const uint32_t* const entries = At<uint32_t>(table.start);
    uint32_t lowest = UINT32_MAX, highest = 0, allBits = base;
    for (int64_t i = 0; i < count; ++i) {
        lowest = Smaller(lowest, entries[i]);
        highest = Larger(highest, entries[i]);
        allBits |= entries[i];
    }
    if (allBits % size != 0) Fail("alignment", "offsets count bytes, and one is not a multiple of %d", size);
    if (chip.hasShortGatherIndices && size < 4 && highest / size > UINT16_MAX) {
        Fail("argument", "an offset is %u, and %s reaches only 65536 elements. Move the rest into the base",
             highest, chip.soc);
    }
    CheckOperand(src, 0, "the source");
    const Span read = CheckRange(src, int64_t{base} + lowest, int64_t{highest} - lowest + size, "the source");
    CheckDisjoint(result, read);
    Touch(PIPE_V, read.start, read.bytes, false);
    WithBits(dst.type,
             [&](auto zero) { GatherLanes<decltype(zero)>(result, read, src.start + base, entries, count); });
}

void CopyLocal(const Local& dst, const Local& src, int64_t bytes, Site site) {
    if (!StartCall(Call::DataCopyLocal, dst.type, bytes, site)) return;
    const Span result = VectorDestination(dst, bytes);
    const Span source = VectorSource(src, bytes, "the source");
    CheckSameOrDisjoint(result, source);
    MoveMarks(result.start, source.start, bytes);
    memmove(ub.data + result.start, ub.data + source.start, bytes);
}

void TransposeBlock(const Local& dst, const Local& src, Site site) {
    constexpr int kSide = 16, kSize = 2, kBytes = kSide * kSide * kSize;
    StartCall(Call::TransposeBlock, dst.type, 1, site);
    const Span result = VectorDestination(dst, kBytes);
    const Span source = VectorSource(src, kBytes, "the source");
    CheckSameOrDisjoint(result, source);
    // It may work in place, so it goes through the core's spare room past the end of the chip's buffer.
    constexpr int64_t kSpare = kMaxUbBytes - kBytes;
    for (int i = 0; i < kSide * kSide; ++i) MoveElement(kSpare + i * kSize, source.start + i * kSize, kSize);
    for (int i = 0; i < kSide * kSide; ++i) {
        MoveElement(result.start + i * kSize, kSpare + (i % kSide * kSide + i / kSide) * kSize, kSize);
    }
}

void Transpose(const Local& dst, const Local& src, const Local& scratch,
               const AscendC::TransposeParamsExt& params, Site site) {
    if (params.transposeType == TransposeType::TRANSPOSE_ND2ND_B16) return TransposeBlock(dst, src, site);
    const int64_t pixels = int64_t{params.hSize} * params.wSize;
    const int64_t channels = params.cSize;
    if (!StartCall(Call::Transpose, dst.type, params.nSize * channels * pixels, site)) return;
    const int size = SizeOf(dst.type);
    if (pixels > kMaxTransposeSide || channels > kMaxTransposeSide) {
        Fail("count", "hSize * wSize is %lld and cSize is %lld; neither may be over %d", N(pixels),
             N(channels), kMaxTransposeSide);
    }
    if (pixels * size % kBlockBytes != 0)
        Fail("count", "a plane has %lld bytes, which is not a multiple of 32", N(pixels * size));
    const int64_t imageBytes = channels * pixels * size;
    const Span result = VectorDestination(dst, params.nSize * imageBytes);
    const Span source = VectorSource(src, params.nSize * imageBytes, "the source");
    const Span spoilt = VectorDestination(scratch, TransposeScratchBytes(params, size), "the scratch buffer");
    CheckDisjoint(result, source);
    CheckDisjoint(result, spoilt);
    CheckDisjoint(source, spoilt);
    MarkNeverWritten(spoilt.start, spoilt.bytes);

    const bool toPlanar = params.transposeType == TransposeType::TRANSPOSE_NHWC2NCHW;
    for (int64_t image = 0; image < result.bytes; image += imageBytes) {
        for (int64_t i = 0; i < channels * pixels; ++i) {
            const int64_t packed = image + i * size;
            const int64_t planar = image + (i % channels * pixels + i / channels) * size;
            MoveElement(result.start + (toPlanar ? planar : packed),
                        source.start + (toPlanar ? packed : planar), size);
        }
    }
}

}  // namespace emulator
