/* Calls a kernel: picks its schedule, and gives it memory. */
#include "rs_kernel.h"
#include "scratch.h"

int rs_cpu_run(int number, void *const *tensors, const int32_t *sizes, const rs_param *params, int threads) {
    return rs_kernels[number]->choose(sizes, rs_cpu_level())(tensors, sizes, params, threads);
}

const char *rs_cpu_error(void) {
    return "there is not enough memory for the op's intermediates. Use a smaller input.";
}

int rs_reserve(rs_memory *memory, const uint64_t *bytes, int threads) {
    uint64_t total = memory->each * (memory->threads = threads);
    for (; *bytes; bytes++) total += rs_padded(*bytes);
    if (!total) return 0;
    if (total > SIZE_MAX / 2 || !(memory->block = rs_take_block(total))) return -1;
    memory->next = (char *)memory->block + RS_MARGIN;
    return 0;
}

void rs_release(rs_memory *memory) {
    if (memory->block) rs_give_block(memory->block);
}
