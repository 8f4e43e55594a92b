/* What run.c and the generated kernels know of each other. */
#ifndef RS_KERNEL_H
#define RS_KERNEL_H

#include <stdint.h>

#include "rs_cpu.h"

/* One schedule of a graph. Returns 0, or -1 if memory ran out. */
typedef int rs_entry(void *const *tensors, const int32_t *sizes, const rs_param *params, int threads);

typedef struct {
    uint32_t n_sizes, n_params, n_inputs, n_outputs;
    rs_entry *(*choose)(const int32_t *sizes, int level);
} rs_kernel;

extern const rs_kernel *const rs_kernels[];

/* The best of rknn_sobel/targets.py's levels that this CPU has. */
int rs_cpu_level(void);

/* A call's memory: its arrays, and from `next` on, `each` bytes for each thread. */
typedef struct {
    uint64_t each;
    int threads;
    void *block;
    char *next;
} rs_memory;

/* An array's room. A vector may be read from a little beyond its end. */
static inline uint64_t rs_padded(uint64_t bytes) { return (bytes + 127) / 64 * 64; }

static inline void *rs_part(char **memory, uint64_t bytes) {
    return (*memory += rs_padded(bytes)) - rs_padded(bytes);
}

/* `bytes` has the size of each array, and then 0. Returns 0, or -1. */
int rs_reserve(rs_memory *memory, const uint64_t *bytes, int threads);
void rs_release(rs_memory *memory);

/* How many threads to use for this many operations on elements, if `wanted` is 0; otherwise that. */
int rs_threads(int wanted, double work);

/* Runs a task on all of 0..count-1, in parts. */
typedef void (*rs_task)(void *frame, char *memory, long first, long last);
void rs_share_out(rs_task task, void *frame, const rs_memory *memory, long count, int threads);

#endif
