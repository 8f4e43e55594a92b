// A kernel as users write them: y = min(2 * x, the dtype's largest), in tiles that the blocks share out.
// Case 1 writes out what the host passed instead.
#include "kernel_operator.h"
using namespace AscendC;

constexpr uint32_t kTile = 1024;

extern "C" __global__ __aicore__ void probe(GM_ADDR xAddress, GM_ADDR, GM_ADDR yAddress, GM_ADDR,
                                            GM_ADDR tiling) {
    GET_TILING_DATA(sizes, tiling);
    if (TILING_KEY_IS(1)) {
        GlobalTensor<int64_t> y;
        y.SetGlobalBuffer(reinterpret_cast<__gm__ int64_t*>(yAddress));
        const int64_t facts[] = {sizes.facts[0],  sizes.facts[1], sizes.facts[2], int64_t(sizes.scale * 100),
                                 sizes.hasSecond, __NPU_ARCH__};
        for (int i = 0; i < 6; ++i) y.SetValue(i, facts[i]);
        printf("hello from block %d\n", int(GetBlockIdx()));
        return;
    }
    GlobalTensor<DTYPE_X> x, y;
    x.SetGlobalBuffer(reinterpret_cast<__gm__ DTYPE_X*>(xAddress));
    y.SetGlobalBuffer(reinterpret_cast<__gm__ DTYPE_Y*>(yAddress));
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in;
    TQue<TPosition::VECOUT, 1> out;
    TBuf<TPosition::VECCALC> scratch;
    pipe.InitBuffer(in, 2, kTile);
    pipe.InitBuffer(out, 2, kTile);
    pipe.InitBuffer(scratch, kTile * sizeof(half));
    for (uint32_t start = GetBlockIdx() * kTile; start < sizes.inputBytes; start += GetBlockNum() * kTile) {
        const uint32_t left = sizes.inputBytes - start;
        const DataCopyExtParams row{1, left < kTile ? left : kTile, 0, 0, 0};
        auto source = in.AllocTensor<DTYPE_X>();
        DataCopyPad(source, x[start], row, DataCopyPadExtParams<DTYPE_X>());
        in.EnQue(source);

        source = in.DeQue<DTYPE_X>();
        auto result = out.AllocTensor<DTYPE_Y>();
        const auto wide = scratch.Get<half>();
        Cast(wide, source, RoundMode::CAST_NONE, kTile);
        Muls(wide, wide, half(2), kTile);
        Cast(result, wide, RoundMode::CAST_RINT, kTile);
        in.FreeTensor(source);
        out.EnQue(result);

        result = out.DeQue<DTYPE_Y>();
        DataCopyPad(y[start], result, row);
        out.FreeTensor(result);
    }
}
