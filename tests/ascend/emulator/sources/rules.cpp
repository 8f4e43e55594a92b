// Small kernels that each break one rule, or come close and keep it. The tests read this file: a case is
// chosen by its line, and the comment after the faulty line gives the rule and a piece of the message.
// clang-format off
#include "kernel_operator.h"
using namespace AscendC;

#define CASE(name, ...) if (TILING_KEY_IS(__LINE__))
#define MIXED KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0)
constexpr auto kNone = RoundMode::CAST_NONE;
constexpr auto kTensors = SELMODE::VSEL_TENSOR_TENSOR_MODE;
constexpr auto kToPlanar = TransposeType::TRANSPOSE_NHWC2NCHW;

int Recurse(int depth) { return Recurse(depth + 1) + 1; }

// x has 1,024 bytes and y has 256.
extern "C" __global__ __aicore__ void probe(GM_ADDR xAddress, GM_ADDR, GM_ADDR yAddress, GM_ADDR workspace, GM_ADDR tiling) {
    GET_TILING_DATA(sizes, tiling);
    GlobalTensor<uint8_t> x, y, spare;
    x.SetGlobalBuffer(xAddress);
    y.SetGlobalBuffer(yAddress);
    spare.SetGlobalBuffer(GetUserWorkspace(workspace));
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in;
    TQue<TPosition::VECOUT, 1> out;
    TBuf<> scratch, extra;
    pipe.InitBuffer(in, 2, 256);
    pipe.InitBuffer(out, 2, 256);
    pipe.InitBuffer(scratch, 4096);
    const auto a = scratch.GetWithOffset<half>(256, 0);
    const auto b = scratch.GetWithOffset<half>(256, 512);
    const auto never = scratch.GetWithOffset<half>(256, 1024);
    const auto ints = scratch.GetWithOffset<int32_t>(128, 1536);
    const auto offsets = ints.ReinterpretCast<uint32_t>();
    const auto bytes = scratch.GetWithOffset<uint8_t>(256, 2048);
    const auto shorts = a.ReinterpretCast<int16_t>();
    Duplicate(a, half(1), 256);
    Duplicate(b, half(2), 256);
    Duplicate(ints, 0, 128);
    const DataCopyPadExtParams<uint8_t> noPad;
    const auto give = [&](const auto& values) { PipeBarrier<PIPE_ALL>(); DataCopy(y, values.template ReinterpretCast<uint8_t>(), 256); };

    CASE(unaligned_source) { Add(a, a, b[1], 64); }  // alignment: second source starts 2 bytes past
    CASE(unaligned_destination) { DataCopy(bytes[8], x, 32); }  // alignment: destination starts 8 bytes past
    CASE(unaligned_part_of_a_buffer) { scratch.GetWithOffset<half>(16, 10); }  // alignment: offset 10
    CASE(unaligned_gather_offset) { Gather(a, b, offsets, 1, 16); }  // alignment: not a multiple of 2
    CASE(unaligned_global_element) { DataCopy(a, x[1].ReinterpretCast<half>(), 16); }  // alignment: global address

    CASE(buffers_too_large) { pipe.InitBuffer(extra, 120832 - 5120 + 1); }  // buffer-size: take 120864 bytes
    CASE(buffers_too_large_for_910b, ascend910b) { pipe.InitBuffer(extra, 192 * 1024); }  // buffer-size: has 196608
    CASE(no_room_for_select, ascend910b) { pipe.InitBuffer(extra, 180 * 1024); Select(a, bytes, a, b, kTensors, 16); }  // buffer-size: last 8192 bytes
    CASE(too_many_buffers) { for (int i = 0; i < 60; ++i) pipe.InitBuffer(extra, 32); }  // buffer-count: at most 64
    CASE(too_many_queue_buffers) { TQue<TPosition::VECIN, 1> more; pipe.InitBuffer(more, 7, 32); }  // buffer-count: these have 9
    CASE(empty_buffer) { pipe.InitBuffer(extra, 0); }  // buffer: must not be 0
    CASE(second_pipe) { TPipe another; }  // buffer: one TPipe

    CASE(add_of_bytes) { Add(bytes, bytes, bytes, 32); }  // dtype: not for uint8
    CASE(abs_of_integers) { Abs(ints, ints, 32); }  // dtype: not for int32
    CASE(and_of_int32) { And(ints, ints, ints, 32); }  // dtype: not for int32
    CASE(cast_to_unsigned) { Cast(offsets, ints, kNone, 32); }  // dtype: cannot cast int32 to uint32
    CASE(cast_int32_to_half) { Cast(a, ints, kNone, 32); }  // dtype: cannot cast int32 to float16
    CASE(cast_in_a_missing_mode) { Cast(shorts, b, RoundMode::CAST_FLOOR, 32); }  // dtype: rounding modes RINT
    CASE(ordering_of_int32) { Compare(bytes, ints, ints, CMPMODE::LT, 64); }  // dtype: not for int32
    CASE(select_of_integers, ascend910b) { Select(ints, bytes, ints, ints, kTensors, 64); }  // dtype: not for int32
    CASE(gather_of_bytes) { Gather(bytes, bytes[128], offsets, 0, 32); }  // dtype: not for uint8
    CASE(mask_of_halves) { Compare(never, a, b, CMPMODE::LT, 128); }  // dtype: mask must be uint8
    CASE(copy_inside_the_buffer) { DataCopy(a, b, 16); }  // dtype: does not have this form
    CASE(transpose_on_9030, kirin9030) { Transpose(a, b, bytes, {1, 2, 4, 4, kToPlanar}); }  // dtype: does not have this form

    CASE(partial_overlap) { Add(a[16], a, b, 64); }  // overlap: share 96 bytes
    CASE(widening_in_place) { Cast(a.ReinterpretCast<float>(), a, kNone, 64); }  // overlap: share 128 bytes
    CASE(gather_in_place) { Gather(a, a, offsets, 0, 16); }  // overlap: destination and the source
    CASE(gather_over_its_offsets) { Gather(ints, a.ReinterpretCast<int32_t>(), offsets, 0, 16); }  // overlap: the offsets
    CASE(transpose_over_its_scratch) { Transpose(a, never, scratch.Get<uint8_t>(), {1, 2, 4, 4, kToPlanar}); }  // overlap: scratch buffer

    CASE(count_past_the_tensor) { Add(a, a, b, 257); }  // ub-bounds: needs 514 bytes, and its tensor has 512
    CASE(part_past_the_buffer) { scratch.GetWithOffset<half>(64, 4064); }  // ub-bounds: overrun a buffer of 4096
    CASE(negative_index) { Abs(a, b[-16], 16); }  // ub-bounds: its tensor has 0
    CASE(gather_past_the_tensor) { Gather(a, b, offsets, 512, 16); }  // ub-bounds: needs 514 bytes
    CASE(rows_past_the_tensor) { DataCopyPad(bytes, x, DataCopyExtParams{5, 33, 0, 0, 0}, noPad); }  // ub-bounds: needs 289 bytes
    CASE(element_past_the_tensor) { a.SetValue(256, 1); }  // ub-bounds: the element
    CASE(small_transpose_scratch) { Transpose(bytes, a.ReinterpretCast<uint8_t>(), never.ReinterpretCast<uint8_t>(), {1, 3, 4, 8, kToPlanar}); }  // ub-bounds: needs 7168 bytes

    CASE(read_past_the_input) { DataCopy(bytes, x[993], 32); }  // gm-bounds: reads 32 bytes at offset 993 of x, which has 1024
    CASE(read_before_the_input) { DataCopy(bytes, x[-1], 32); }  // gm-bounds: offset -1 of x
    CASE(write_past_the_output) { give(a); DataCopyPad(y[250], bytes, DataCopyExtParams{1, 7, 0, 0, 0}); }  // gm-bounds: offset 250 of y
    CASE(write_past_the_workspace) { DataCopy(spare[1000], bytes, 32); }  // gm-bounds: of the workspace
    CASE(write_to_the_input) { DataCopy(x, bytes, 32); }  // gm-bounds: writes to the input x
    CASE(global_tensor_not_set) { DataCopy(bytes, GlobalTensor<uint8_t>(), 32); }  // gm-bounds: SetGlobalBuffer

    CASE(count_of_zero) { Abs(a, a, 0); }  // count: is 0
    CASE(negative_count) { Abs(a, a, -5); }  // count: is -5
    CASE(ragged_compare) { Compare(bytes, a, b, CMPMODE::LT, 100); }  // count: not a multiple of 128
    CASE(long_gather) { Gather(ints, ints, offsets, 0, 16384); }  // count: over 16383
    CASE(large_transpose) { Transpose(a, b, bytes, {1, 3, 64, 64, kToPlanar}); }  // count: is 4096
    CASE(ragged_transpose) { Transpose(a, b, bytes, {1, 3, 3, 3, kToPlanar}); }  // count: 18 bytes
    CASE(too_many_rows) { DataCopyPad(bytes, x, DataCopyExtParams{4096, 1, 0, 0, 0}, noPad); }  // copy: blockCount is 4096
    CASE(half_an_element) { DataCopyPad(y.ReinterpretCast<half>(), a, DataCopyExtParams{1, 3, 0, 0, 0}); }  // copy: no whole number
    CASE(wide_padding) { DataCopyPad(bytes, x, DataCopyExtParams{1, 8, 0, 0, 0}, {true, 33, 0, 0}); }  // copy: over 32 bytes
    CASE(long_shift) { ShiftRight(shorts, shorts, int16_t(17), 16); }  // argument: 0..16
    CASE(far_gather, ascend310b) { pipe.InitBuffer(extra, 140000); Duplicate(ints, 131072, 16); Gather(a, extra.Get<half>(), offsets, 0, 16); }  // argument: only 65536 elements
    CASE(scalar_in_tensor_mode) { Select(a, bytes, a, half(0), kTensors, 16); }  // argument: VSEL_TENSOR_SCALAR_MODE

    CASE(third_of_two_buffers) { for (int i = 0; i < 3; ++i) in.AllocTensor<half>(); }  // queue: FreeTensor is missing
    CASE(queue_overflows) { for (int i = 0; i < 2; ++i) in.EnQue(in.AllocTensor<half>()); }  // queue: depth is 1
    CASE(empty_queue) { in.DeQue<half>(); }  // queue: empty
    CASE(use_while_queued) { auto t = in.AllocTensor<half>(); in.EnQue(t); Abs(a, t, 16); }  // queue: DeQue it first
    CASE(use_after_free) { auto t = in.AllocTensor<half>(); in.FreeTensor(t); Abs(a, t, 16); }  // queue: has been freed
    CASE(freed_twice) { auto t = in.AllocTensor<half>(); in.FreeTensor(t); in.FreeTensor(t); }  // queue: has been freed
    CASE(wrong_queue) { out.EnQue(in.AllocTensor<half>()); }  // queue: did not come from this queue
    CASE(never_freed) { in.AllocTensor<half>(); }  // queue: without a FreeTensor
    CASE(never_dequeued) { in.EnQue(in.AllocTensor<half>()); }  // queue: without a DeQue
    CASE(no_init_buffer) { extra.Get<half>(); }  // queue: InitBuffer has not been called
    CASE(tensor_with_no_buffer) { Abs(a, LocalTensor<half>(), 16); }  // queue: never given a buffer
    CASE(use_after_reset) { pipe.Reset(); pipe.InitBuffer(extra, 4096); Abs(a, a, 16); }  // queue: has been freed

    CASE(compute_before_the_copy_in_ends) { DataCopy(bytes, x, 256); Cast(a, bytes, kNone, 256); }  // sync: HardEvent::MTE2_V
    CASE(copy_out_before_compute_ends) { DataCopy(y, a.ReinterpretCast<uint8_t>(), 256); }  // sync: HardEvent::V_MTE3
    CASE(overwrite_while_copying_out) { give(a); Abs(a, b, 16); }  // sync: HardEvent::MTE3_V
    CASE(fill_and_then_copy_in) { auto t = in.AllocTensor<half>(); Abs(t, a, 16); DataCopy(t, x.ReinterpretCast<half>(), 16); }  // sync: HardEvent::V_MTE2
    CASE(copy_out_of_an_input_queue) { auto t = in.AllocTensor<uint8_t>(); DataCopy(t, x, 256); in.EnQue(t); DataCopy(y, in.DeQue<uint8_t>(), 256); }  // sync: HardEvent::MTE2_MTE3
    CASE(two_copies_in_to_one_place) { DataCopy(bytes, x, 32); DataCopy(bytes, x[32], 32); }  // sync: PipeBarrier<PIPE_MTE2>
    CASE(two_copies_out_to_one_place) { give(a); DataCopy(y, b.ReinterpretCast<uint8_t>(), 32); }  // sync: PipeBarrier<PIPE_MTE3>
    CASE(read_back_too_early) { give(a); DataCopy(bytes, y, 32); }  // sync: HardEvent::MTE3_MTE2
    CASE(flag_set_too_early) { SetFlag<HardEvent::MTE2_V>(0); DataCopy(bytes, x, 32); WaitFlag<HardEvent::MTE2_V>(0); Cast(a, bytes, kNone, 32); }  // sync: MTE2_V
    CASE(wait_with_no_set) { WaitFlag<HardEvent::MTE2_V>(0); }  // flag: wait for ever
    CASE(set_twice) { for (int i = 0; i < 2; ++i) SetFlag<HardEvent::MTE2_V>(0); }  // flag: has not been waited for
    CASE(set_and_never_waited_for) { SetFlag<HardEvent::V_MTE3>(1); }  // flag: without a WaitFlag
    CASE(event_id_that_a_queue_holds) { auto t = in.AllocTensor<half>(); in.FreeTensor(t); SetFlag<HardEvent::V_MTE2>(0); }  // flag: a queue has held the id 0
    CASE(queue_takes_a_fetched_id) { SetFlag<HardEvent::V_MTE3>(pipe.FetchEventID(HardEvent::V_MTE3)); out.EnQue(out.AllocTensor<half>()); }  // flag: Get that id from AllocEventID
    CASE(no_event_id_left) { for (int i = 0; i < 9; ++i) pipe.AllocEventID<HardEvent::V_MTE3>(); }  // flag: all 8 ids
    CASE(event_id_too_large) { SetFlag<HardEvent::V_MTE3>(8); }  // flag: outside 0..7
    CASE(two_cores_write_one_place, ascend910b) { Duplicate(ints, int32_t(GetBlockIdx()), 64); PipeBarrier<PIPE_ALL>(); DataCopy(y.ReinterpretCast<int32_t>(), ints, 64); }  // race: another core

    CASE(undefined_output) { DataCopy(y, bytes, 256); }  // undefined: never written becomes part of an output
    CASE(undefined_through_several_calls) {
        Add(a, a, never, 128);  // undefined: this call reads memory that was never written
        Muls(b, a, half(0), 128);
        Gather(a, b, offsets, 0, 128);
        Cast(bytes, a, kNone, 256);
        give(bytes);
    }
    CASE(undefined_through_a_mask) {
        Compare(bytes, a, never, CMPMODE::LT, 128);  // undefined: this call reads
        Select(a, bytes, a, b, kTensors, 128);
        give(a);
    }
    CASE(undefined_padding) {
        DataCopyPad(bytes, x, DataCopyExtParams{1, 255, 0, 0, 0}, {true, 0, 0, 0});
        PipeBarrier<PIPE_ALL>();
        DataCopy(y, bytes, 256);  // undefined: never written
    }
    CASE(undefined_carry) { bytes.SetValue(1, 0); auto s = bytes.ReinterpretCast<int16_t>(); Adds(s, s, int16_t(1), 1); bytes.GetValue(1); }  // undefined: a scalar
    CASE(undefined_offset) { Gather(a, b, never.ReinterpretCast<uint32_t>(), 0, 16); }  // undefined: an offset of a Gather
    CASE(undefined_scalar) { never.GetValue(3); }  // undefined: a scalar
    CASE(undefined_workspace) { DataCopy(bytes, spare, 256); PipeBarrier<PIPE_ALL>(); DataCopy(y, bytes, 256); }  // undefined: never written
    CASE(undefined_again_after_alloc) { for (int i = 0; i < 3; ++i) { auto t = out.AllocTensor<half>(); if (i < 2) Abs(t, a, 16); t.GetValue(0); out.FreeTensor(t); } }  // undefined: a scalar
    CASE(copy_rounds_down) { PipeBarrier<PIPE_ALL>(); DataCopy(y, a.ReinterpretCast<uint8_t>(), 255); }  // unwritten: 32 of the 256 bytes of y unwritten, first at [224]

    CASE(division_by_zero) { Abs(a, a, 16 / sizes.hasSecond); }  // scalar: by zero
    CASE(signed_overflow) { Abs(a, a, int32_t(sizes.inputBytes) * 0x7000000); }  // scalar: multiplication overflows
    CASE(array_overrun) { Abs(a, a, sizes.facts[sizes.inputBytes]); }  // scalar: array index
    CASE(null_pointer) { Abs(a, a, 16); *static_cast<volatile int*>(nullptr) = 1; }  // crash: Segmentation fault) after this Abs
    CASE(raw_write_to_the_input) { Abs(a, a, 16); xAddress[0] = 1; }  // crash: after this Abs
    CASE(endless_recursion) { Abs(a, a, 16); Recurse(0); }  // crash: after this Abs
    CASE(endless_loop) { Abs(a, a, 16); for (;;) {} }  // hang: no new output
    CASE(endless_copies) { PipeBarrier<PIPE_ALL>(); for (;;) DataCopy(y, a.ReinterpretCast<uint8_t>(), 256); }  // hang: no new output

    CASE(reduce_of_integers) { WholeReduceSum(ints, ints[64], 8, 1, 1, 1, 8); }  // dtype: not for int32
    CASE(reduce_of_too_many_lanes) { WholeReduceSum(a, b, 129, 1, 1, 1, 8); }  // count: the mask is 129
    CASE(reduce_of_too_many_steps) { WholeReduceSum(a, b, 16, 256, 0, 1, 0); }  // count: repeatTime is 256
    CASE(reduce_with_a_wide_stride) { WholeReduceMin(a, b, 16, 1, 1, 1, 65536); }  // argument: stride is 65536
    CASE(reduce_into_half_a_pair) { WholeReduceMax(a[1], b, 16, 1, 1, 1, 8); }  // alignment: multiple of 4 bytes
    CASE(reduce_from_an_unaligned_source) { WholeReduceMax(a, b[1], 16, 1, 1, 1, 8); }  // alignment: source starts 2 bytes
    CASE(reduce_past_the_source) { WholeReduceSum(a, b, 128, 3, 1, 1, 8); }  // ub-bounds: the source needs 768
    CASE(reduce_with_no_room_for_the_index) { WholeReduceMax(a[254], b, 128, 2, 1, 1, 8); }  // ub-bounds: the destination needs 8
    CASE(reduce_onto_the_source) { WholeReduceSum(a, a, 128, 2, 1, 1, 8); }  // overlap: share 4 bytes
    CASE(reduce_of_an_undefined_lane) { Abs(never, b, 127); WholeReduceSum(a, never, 128, 1, 1, 1, 8); give(a); }  // undefined: part of an output

    CASE(sync_on_310b, ascend310b) { SyncAll(); }  // cores: ascend310b
    CASE(sync_in_a_plain_kernel_on_two_cores, ascend910b) { SyncAll(); }  // cores: KERNEL_TYPE_MIX_AIV_1_0
    CASE(sync_without_the_schedule_mode, ascend910b) { MIXED; SyncAll(); }  // cores: SetScheduleMode
    CASE(sync_with_buffers_on_two_cores, ascend910b) { MIXED; SyncAll(); }  // cores: Call Reset
    CASE(sync_on_one_of_two_cores, ascend910b) { MIXED; pipe.Reset(); if (GetBlockIdx() == 1) SyncAll(); }  // cores: wait for ever
    CASE(two_cores_pass_data_without_a_sync, ascend910b) { if (GetBlockIdx() == 0) spare.SetValue(0, 1); else spare.GetValue(0); }  // race: another core writes
    CASE(two_cores_overwrite_what_one_still_reads, ascend910b) { MIXED; pipe.Reset(); spare.SetValue(0, 1); SyncAll(); if (GetBlockIdx() == 0) spare.GetValue(0); else spare.SetValue(0, 2); }  // race: another core reads

    // These keep every rule.
    CASE(reduce_of_the_defined_lanes) { Abs(never, b, 127); WholeReduceSum(a[1], never, 127, 1, 1, 1, 8); give(a); }
    CASE(two_cores_pass_data_after_a_sync, ascend910b) {
        MIXED;
        pipe.Reset();
        spare.SetValue(GetBlockIdx(), 7);
        SyncAll();
        for (int i = 0; i < 128; ++i) y.SetValue(128 * GetBlockIdx() + i, spare.GetValue(1 - GetBlockIdx()));
    }
    CASE(in_place) { Add(a, a, a, 256); Cast(shorts, a, RoundMode::CAST_RINT, 256); give(a); }
    CASE(buffers_that_just_fit) { pipe.InitBuffer(extra, 120832 - 5120); give(a); }
    CASE(count_of_zero_on_910b, ascend910b) { Abs(a, a, 0); give(a); }
    CASE(undefined_lanes_that_go_nowhere) { Abs(never, b, 128); Add(a, a, never, 256); give(a); }
    CASE(undefined_lanes_that_are_not_chosen) { Compare(bytes, a, b, CMPMODE::LT, 128); Select(a, bytes, a, never, kTensors, 128); give(a); }
    CASE(undefined_bits_beside_defined_ones_in_a_mask) {
        Abs(never, b, 3);
        Compare(bytes, a, never, CMPMODE::LT, 128);
        Not(bytes.ReinterpretCast<uint16_t>(), bytes.ReinterpretCast<uint16_t>(), 8);
        Select(a, bytes, a, b, kTensors, 3);
        give(a);
    }
    CASE(undefined_bits_that_are_masked_off) { And(ints.ReinterpretCast<int16_t>(), ints.ReinterpretCast<int16_t>(), never.ReinterpretCast<int16_t>(), 128); give(ints); }
    CASE(undefined_bits_that_are_shifted_out) { bytes.SetValue(1, 9); auto s = bytes.ReinterpretCast<int16_t>(); ShiftRight(shorts, s, int16_t(8), 1); give(a); }
    CASE(ordered_by_a_flag) { const auto id = GetTPipePtr()->FetchEventID(HardEvent::V_MTE3); SetFlag<HardEvent::V_MTE3>(id); WaitFlag<HardEvent::V_MTE3>(id); DataCopy(y, a.ReinterpretCast<uint8_t>(), 256); }
    CASE(fetched_id_beside_a_queues) { auto t = in.AllocTensor<half>(); in.FreeTensor(t); const auto id = pipe.FetchEventID(HardEvent::V_MTE2); SetFlag<HardEvent::V_MTE2>(id); WaitFlag<HardEvent::V_MTE2>(id); give(a); }
    CASE(ordered_by_a_barrier) { give(a); PipeBarrier<PIPE_MTE3>(); DataCopy(y, b.ReinterpretCast<uint8_t>(), 32); }
    CASE(same_bytes_from_two_cores, ascend910b) { give(a); }
    CASE(through_the_workspace) { DataCopy(bytes, x, 256); PipeBarrier<PIPE_ALL>(); DataCopy(spare, bytes, 256); PipeBarrier<PIPE_ALL>(); DataCopy(bytes, spare, 256); give(bytes); }
    CASE(straight_through_a_bound_queue) {
        TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> through;
        pipe.InitBuffer(through, 2, 32);
        for (int i = 0; i < 256; i += 32) {
            auto t = through.AllocTensor<uint8_t>();
            DataCopy(t, x[i], 32);
            through.EnQue(t);
            t = through.DeQue<uint8_t>();
            DataCopy(y[i], t, 32);
            through.FreeTensor(t);
        }
    }
}
