/* Calls a kernel: picks its pipeline and its number of threads, and lays out Halide's arguments. */
#define _GNU_SOURCE
#include <sched.h>

#include "rs_cpu.h"
#include "rs_kernel.h"

/* About 0.15 ms of work: with less, a thread costs more to start than it saves. */
#define WORK_PER_THREAD 25e6
/* More tasks than threads, so that a slow core holds nobody up. */
#define TASKS_PER_THREAD 4

typedef struct {
    int32_t min, extent, stride;
    uint32_t flags;
} halide_dimension;

/* Halide's ABI. A pipeline without assertions reads `host` and `dim` alone. */
typedef struct {
    uint64_t device;
    const void *device_interface;
    void *host;
    uint64_t flags;
    uint32_t type;
    int32_t dimensions;
    const halide_dimension *dim;
    void *padding;
} halide_buffer;

static int threads_for(double work) {
    cpu_set_t cores;
    if (work < 2 * WORK_PER_THREAD || sched_getaffinity(0, sizeof cores, &cores)) return 1;
    return work < CPU_COUNT(&cores) * WORK_PER_THREAD ? (int)(work / WORK_PER_THREAD) : CPU_COUNT(&cores);
}

static void lay_out(const rs_output *output, halide_dimension *dimensions) {
    int32_t stride = 1;
    for (uint32_t at = 0; at < output->rank; stride *= output->extents[at++])
        dimensions[at] = (halide_dimension){.extent = output->extents[at], .stride = stride};
}

int rs_cpu_run(int number, void *const *tensors, const int32_t *sizes, const rs_param *params, int threads) {
    static const halide_dimension flat = {.extent = INT32_MAX, .stride = 1};
    const rs_kernel *kernel = rs_kernels[number];
    rs_output outputs[kernel->n_outputs];
    const rs_pipeline pipeline = kernel->choose(sizes, rs_cpu_level(), outputs);
    const uint32_t n_tensors = kernel->n_inputs + kernel->n_outputs;

    if (!threads) threads = threads_for(kernel->work(sizes));
    int32_t tasks = threads == 1 ? 1 : TASKS_PER_THREAD * threads;
    halide_buffer buffers[n_tensors], *buffer = buffers;
    halide_dimension dimensions[kernel->n_outputs][RS_MOST_DIMENSIONS];
    const void *arguments[2 + kernel->n_sizes + kernel->n_params + n_tensors], **next = arguments + 1;

    *next++ = &tasks;
    for (uint32_t at = 0; at < kernel->n_sizes; at++) *next++ = &sizes[at];
    for (uint32_t at = 0; at < kernel->n_params; at++) *next++ = &params[at];
    for (uint32_t at = 0; at < kernel->n_inputs; at++)
        *buffer++ = (halide_buffer){.host = tensors[at], .dim = &flat};
    for (uint32_t at = 0; at < kernel->n_outputs; at++) {
        lay_out(&outputs[at], dimensions[at]);
        *buffer++ =
            (halide_buffer){.host = tensors[kernel->n_inputs + outputs[at].number], .dim = dimensions[at]};
    }
    for (uint32_t at = 0; at < n_tensors; at++) *next++ = &buffers[at];
    return rs_call_pipeline(pipeline, (void **)arguments, threads);
}

const char *rs_cpu_error(void) {
    return "there is not enough memory for the op's intermediates. Use a smaller input.";
}
