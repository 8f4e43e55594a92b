/* What the generated part of an opencl plugin tells the shim about its kernels. See opencl/program.py. */
#ifndef RS_GPU_TABLE_H
#define RS_GPU_TABLE_H

#include "table.h"

typedef enum {
    RS_FROM_TENSOR,
    RS_FROM_SCRATCH,
    RS_FROM_OFFSET,
    RS_FROM_SIZE,
    RS_FROM_PARAM,
    RS_FROM_COUNTER,
    RS_FROM_ZERO
} rs_source;

/* `index` counts within the source. The last two are for numbers, which have 4 or 8 bytes. */
typedef struct {
    rs_source source;
    uint32_t index;
    uint32_t bytes;
    bool is_real;
} rs_argument;

typedef struct {
    const char *name;
    uint32_t n_arguments;
    const rs_argument *arguments;
} rs_launch;

typedef struct {
    size_t global[3], local[3];
} rs_work;

/* The launches from `first` up to `end` are repeated. */
typedef struct {
    uint32_t first, end;
} rs_loop;

/* One graph's kernels, to be enqueued in order. */
typedef struct {
    /* Gives each scratch buffer's size and each launch's work. False if a number overflows. */
    bool (*plan)(const int32_t *sizes, bool on_cpu, int64_t *scratch_bytes, rs_work *work);
    const char *float64_at; /* NULL, or the spec's line that needs cl_khr_fp64 */
    uint32_t n_scratch;
    const char *const *scratch_data; /* what each starts as, or NULL for anything */
    uint32_t n_launches;
    const rs_launch *launches;
    uint32_t n_loops;
    const rs_loop *loops; /* each before those inside it and those after it */
    /* How often a loop runs, given the counters of those around it. */
    int64_t (*rounds)(uint32_t loop, const int32_t *sizes, const int32_t *counters);
    /* NULL, or gives the number of the program that is the fastest for these sizes. */
    uint32_t (*choose)(const int32_t *sizes);
} rs_program;

typedef struct {
    const char *source, *entry_kernel, *build_options;
    const rs_program *programs; /* by rs_variant.kernel */
} rs_gpu_table;

extern const rs_gpu_table rs_gpu_op;

#endif
