/* What the generated table tells run.c about each kernel. */
#ifndef RS_KERNEL_H
#define RS_KERNEL_H

#include <stdint.h>

#define RS_MOST_DIMENSIONS 32

/* An output as a pipeline sees it, with axes merged or split. The innermost extent comes first. */
typedef struct {
    uint32_t number, rank;
    int32_t extents[RS_MOST_DIMENSIONS];
} rs_output;

/* One schedule of a graph, compiled by Halide. */
typedef int (*rs_pipeline)(void **arguments);

typedef struct {
    uint32_t n_sizes, n_params, n_inputs, n_outputs;
    /* Also gives the outputs, in the order in which that pipeline takes them. */
    rs_pipeline (*choose)(const int32_t *sizes, int level, rs_output *outputs);
    double (*work)(const int32_t *sizes); /* operations on elements */
} rs_kernel;

extern const rs_kernel *const rs_kernels[];

/* The best of rknn_sobel/targets.py's levels that this CPU has. */
int rs_cpu_level(void);

/* Calls a pipeline, whose first argument is left for its context. Returns 0, or -1 if memory ran out. */
int rs_call_pipeline(rs_pipeline pipeline, void **arguments, int threads);

#endif
