// The vector calls, in the forms that take a count. As with Huawei's headers, a scalar must have exactly the
// tensor's type, and a dtype that the chip lacks still compiles. The core catches it when the call is made.
#pragma once

#include "emulator/tensor.h"

namespace AscendC {

#define TWO_TENSORS(name)                                                                                 \
    template <typename T>                                                                                 \
    void name(const LocalTensor<T>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b, int32_t count, \
              EMULATOR_SITE) {                                                                            \
        emulator::Elementwise(emulator::Call::name, dst.view, a.view, &b.view, nullptr, count, site);     \
    }
#define TENSOR_AND_SCALAR(name)                                                                       \
    template <typename T, bool isSetMask = true>                                                      \
    void name(const LocalTensor<T>& dst, const LocalTensor<T>& a, const T& scalar, int32_t count,     \
              EMULATOR_SITE) {                                                                        \
        emulator::Elementwise(emulator::Call::name, dst.view, a.view, nullptr, &scalar, count, site); \
    }
#define ONE_TENSOR(name)                                                                              \
    template <typename T>                                                                             \
    void name(const LocalTensor<T>& dst, const LocalTensor<T>& a, int32_t count, EMULATOR_SITE) {     \
        emulator::Elementwise(emulator::Call::name, dst.view, a.view, nullptr, nullptr, count, site); \
    }

TWO_TENSORS(Add)
TWO_TENSORS(Sub)
TWO_TENSORS(Mul)
TWO_TENSORS(Div)
TWO_TENSORS(Min)
TWO_TENSORS(Max)
TWO_TENSORS(And)
TWO_TENSORS(Or)
TENSOR_AND_SCALAR(Adds)
TENSOR_AND_SCALAR(Muls)
TENSOR_AND_SCALAR(Mins)
TENSOR_AND_SCALAR(Maxs)
TENSOR_AND_SCALAR(ShiftLeft)
TENSOR_AND_SCALAR(ShiftRight)
ONE_TENSOR(Abs)
ONE_TENSOR(Sqrt)
ONE_TENSOR(Exp)
ONE_TENSOR(Ln)
ONE_TENSOR(Not)
ONE_TENSOR(Relu)

// The least and the greatest come with their index. Only that order is promised on every chip.
#define WHOLE_REDUCE(name)                                                                                \
    template <typename T>                                                                                 \
    void name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t mask, int32_t repeats,        \
              int32_t dstStride, int32_t blockStride, int32_t repeatStride, EMULATOR_SITE) {              \
        emulator::WholeReduce(emulator::Call::name, dst.view, src.view, mask, repeats, dstStride,         \
                              blockStride, repeatStride, site);                                           \
    }
WHOLE_REDUCE(WholeReduceSum)
WHOLE_REDUCE(WholeReduceMin)
WHOLE_REDUCE(WholeReduceMax)

#undef WHOLE_REDUCE
#undef TWO_TENSORS
#undef TENSOR_AND_SCALAR
#undef ONE_TENSOR

template <typename T, typename U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, uint32_t count,
          EMULATOR_SITE) {
    emulator::Cast(dst.view, src.view, mode, count, site);
}

template <typename T, typename U>
void Compare(const LocalTensor<U>& mask, const LocalTensor<T>& a, const LocalTensor<T>& b, CMPMODE mode,
             uint32_t count, EMULATOR_SITE) {
    emulator::Compare(mask.view, a.view, &b.view, nullptr, mode, count, site);
}

template <typename T, typename U>
void Compares(const LocalTensor<U>& mask, const LocalTensor<T>& a, T scalar, CMPMODE mode, uint32_t count,
              EMULATOR_SITE) {
    emulator::Compare(mask.view, a.view, nullptr, &scalar, mode, count, site);
}

template <typename T, typename U>
void CompareScalar(const LocalTensor<U>& mask, const LocalTensor<T>& a, T scalar, CMPMODE mode,
                   uint32_t count, EMULATOR_SITE) {
    Compares(mask, a, scalar, mode, count, site);
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& mask, const LocalTensor<T>& a,
            const LocalTensor<T>& b, SELMODE mode, uint32_t count, EMULATOR_SITE) {
    emulator::Select(dst.view, mask.view, a.view, &b.view, nullptr, mode, count, site);
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& mask, const LocalTensor<T>& a, T scalar,
            SELMODE mode, uint32_t count, EMULATOR_SITE) {
    emulator::Select(dst.view, mask.view, a.view, nullptr, &scalar, mode, count, site);
}

template <typename T>
void Duplicate(const LocalTensor<T>& dst, const T& value, int32_t count, EMULATOR_SITE) {
    emulator::Duplicate(dst.view, &value, count, site);
}

template <typename T>
void CreateVecIndex(LocalTensor<T> dst, const T& first, uint32_t count, EMULATOR_SITE) {
    emulator::CreateVecIndex(dst.view, &first, count, site);
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offsets,
            uint32_t base, uint32_t count, EMULATOR_SITE) {
    emulator::Gather(dst.view, src.view, offsets.view, base, count, site);
}

template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, EMULATOR_SITE) {
    emulator::TransposeBlock(dst.view, src.view, site);
}

template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& scratch,
               const TransposeParamsExt& params, EMULATOR_SITE) {
    emulator::Transpose(dst.view, src.view, scratch.view, params, site);
}

}  // namespace AscendC
