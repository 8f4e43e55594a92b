// The calls that reduce each step of the vector unit to one result. A NaN is passed on.
#include "internal.h"

namespace emulator {
namespace {

constexpr int kMaxRepeats = 255;

// Neighbours are added in pairs, and so are their sums.
template <typename T>
T SumInPairs(T* lanes, int64_t count) {
    for (; count > 1; count = (count + 1) / 2) {
        for (int64_t i = 0; i < count; i += 2) lanes[i / 2] = i + 1 < count ? T(lanes[i] + lanes[i + 1]) : lanes[i];
    }
    return lanes[0];
}

template <typename T>
int64_t IndexOfExtreme(const T* lanes, int64_t count, bool isLeast) {
    int64_t found = 0;
    for (int64_t i = 1; i < count && lanes[found] == lanes[found]; ++i) {
        if (!(isLeast ? lanes[i] >= lanes[found] : lanes[i] <= lanes[found])) found = i;
    }
    return found;
}

template <typename T>
void ReduceRepeat(Call call, int64_t to, int64_t from, int64_t mask, int64_t blockStride) {
    constexpr int64_t kSize = sizeof(T);
    const int64_t resultBytes = call == Call::WholeReduceSum ? kSize : 2 * kSize;
    T lanes[kRepeatBytes / kSize];
    MarkDefined(to, resultBytes);
    for (int64_t done = 0; done < mask * kSize; done += kBlockBytes) {
        const int64_t start = from + done * blockStride;
        const int64_t bytes = Smaller<int64_t>(kBlockBytes, mask * kSize - done);
        memcpy(lanes + done / kSize, ub.data + start, bytes);
        if (FirstUndefined(start, bytes) == bytes) continue;
        for (int64_t i = 0; i < resultBytes; i += kSize) MarkBits(to + i, kSize, ~0u, OriginOf(start, bytes));
    }
    if (call == Call::WholeReduceSum) {
        *At<T>(to) = SumInPairs(lanes, mask);
        return;
    }
    const int64_t index = IndexOfExtreme(lanes, mask, call == Call::WholeReduceMin);
    *At<T>(to) = lanes[index];
    memcpy(ub.data + to + kSize, &index, kSize);
}

}  // namespace

void WholeReduce(Call call, const Local& dst, const Local& src, int64_t mask, int64_t repeats, int64_t dstStride,
                 int64_t blockStride, int64_t repeatStride, Site site) {
    if (!StartCall(call, src.type, mask * repeats, site)) return;
    const int size = SizeOf(src.type);
    if (mask < 0 || mask > kRepeatBytes / size)
        Fail("count", "the mask is %lld, and a step has %d lanes", N(mask), kRepeatBytes / size);
    if (repeats > kMaxRepeats) Fail("count", "repeatTime is %lld, over %d. Split the call", N(repeats), kMaxRepeats);
    for (int64_t stride : {dstStride, blockStride, repeatStride}) {
        if (stride < 0 || stride > UINT16_MAX) Fail("argument", "a stride is %lld, outside 0..65535", N(stride));
    }
    const int each = call == Call::WholeReduceSum ? size : 2 * size;
    const Span result = CheckRange(dst, 0, ((repeats - 1) * dstStride + 1) * each, "the destination");
    if (result.start % each != 0) Fail("alignment", "the destination does not start on a multiple of %d bytes", each);
    Issue(PIPE_V);
    Touch(PIPE_V, result.start, result.bytes, true);
    const int64_t last = mask * size - 1;
    const int64_t blocks = (repeats - 1) * repeatStride + last / kBlockBytes * blockStride;
    const Span source = VectorSource(src, blocks * kBlockBytes + last % kBlockBytes + 1, "the source");
    CheckDisjoint(result, source);
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
        const int64_t to = result.start + repeat * dstStride * each;
        const int64_t from = source.start + repeat * repeatStride * kBlockBytes;
        (src.type == Type::Half ? ReduceRepeat<half> : ReduceRepeat<float>)(call, to, from, mask, blockStride);
    }
}

}  // namespace emulator
