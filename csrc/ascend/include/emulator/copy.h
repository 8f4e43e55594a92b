// DataCopy and DataCopyPad. Each form's units are turned into bytes here.
#pragma once

#include "emulator/tensor.h"

namespace AscendC {

struct DataCopyParams {
    DataCopyParams() {}
    DataCopyParams(uint16_t count, uint16_t length, uint16_t sourceGap, uint16_t destinationGap)
        : blockCount(count), blockLen(length), srcStride(sourceGap), dstStride(destinationGap) {}
    uint16_t blockCount = 1;
    uint16_t blockLen = 0;
    union {
        uint16_t srcStride = 0;
        uint16_t srcGap;
    };
    union {
        uint16_t dstStride = 0;
        uint16_t dstGap;
    };
};

struct DataCopyExtParams {
    DataCopyExtParams() {}
    DataCopyExtParams(uint16_t count, uint32_t length, uint32_t sourceGap, uint32_t destinationGap,
                      uint32_t reserved)
        : blockCount(count),
          blockLen(length),
          srcStride(sourceGap),
          dstStride(destinationGap),
          rsv(reserved) {}
    uint16_t blockCount = 1;
    uint32_t blockLen = 0;
    uint32_t srcStride = 0;
    uint32_t dstStride = 0;
    uint32_t rsv = 0;
};

template <typename T>
struct DataCopyPadExtParams {
    DataCopyPadExtParams() {}
    DataCopyPadExtParams(bool pad, uint8_t left, uint8_t right, T value)
        : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(value) {}
    bool isPad = false;
    uint8_t leftPadding = 0;
    uint8_t rightPadding = 0;
    T paddingValue = 0;
};

// Its value is the bits of an element, in the low bytes.
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
    using DataCopyPadExtParams::DataCopyPadExtParams;
};

namespace detail {

constexpr int64_t Blocks(int64_t count) { return count * emulator::kBlockBytes; }

template <typename T>
constexpr int64_t WholeBlocks(uint32_t count) {
    return Blocks(int64_t{count} * sizeof(T) / emulator::kBlockBytes);
}

template <typename Params, typename Pad>
void PadIn(const emulator::Local& dst, const emulator::Global& src, const Params& params, const Pad& pad,
           emulator::Site site) {
    emulator::CopyIn(emulator::Call::DataCopyPad, dst, src,
                     {params.blockCount, params.blockLen, params.srcStride, Blocks(params.dstStride)},
                     {pad.isPad, pad.leftPadding, pad.rightPadding, &pad.paddingValue}, site);
}

template <typename Params>
void PadOut(const emulator::Global& dst, const emulator::Local& src, const Params& params,
            emulator::Site site) {
    emulator::CopyOut(emulator::Call::DataCopyPad, dst, src,
                      {params.blockCount, params.blockLen, params.dstStride, Blocks(params.srcStride)}, site);
}

}  // namespace detail

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, uint32_t count, EMULATOR_SITE) {
    const emulator::Rows rows{1, detail::WholeBlocks<T>(count), 0, 0};
    emulator::CopyIn(emulator::Call::DataCopy, dst.view, src.place, rows, {}, site);
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, EMULATOR_SITE) {
    const emulator::Rows rows{1, detail::WholeBlocks<T>(count), 0, 0};
    emulator::CopyOut(emulator::Call::DataCopy, dst.place, src.view, rows, site);
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, EMULATOR_SITE) {
    emulator::CopyLocal(dst.view, src.view, detail::WholeBlocks<T>(count), site);
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& params,
              EMULATOR_SITE) {
    using detail::Blocks;
    const emulator::Rows rows{params.blockCount, Blocks(params.blockLen), Blocks(params.srcGap),
                              Blocks(params.dstGap)};
    emulator::CopyIn(emulator::Call::DataCopy, dst.view, src.place, rows, {}, site);
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params,
              EMULATOR_SITE) {
    using detail::Blocks;
    const emulator::Rows rows{params.blockCount, Blocks(params.blockLen), Blocks(params.dstGap),
                              Blocks(params.srcGap)};
    emulator::CopyOut(emulator::Call::DataCopy, dst.place, src.view, rows, site);
}

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& params,
                 const DataCopyPadExtParams<T>& pad, EMULATOR_SITE) {
    detail::PadIn(dst.view, src.place, params, pad, site);
}

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& params,
                 const DataCopyPadParams& pad, EMULATOR_SITE) {
    detail::PadIn(dst.view, src.place, params, pad, site);
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& params,
                 EMULATOR_SITE) {
    detail::PadOut(dst.place, src.view, params, site);
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params,
                 EMULATOR_SITE) {
    detail::PadOut(dst.place, src.view, params, site);
}

}  // namespace AscendC
