/* The CPU kernels in a library: one for each graph that was built into it. */
#ifndef RS_CPU_H
#define RS_CPU_H

#include <stdint.h>

/* A parameter: `integer` for the bool and integer dtypes, `real` for the floats. */
typedef union {
    int64_t integer;
    double real;
} rs_param;

/* Runs kernel number `kernel`. `tensors` are the inputs, then the outputs: dense, and not overlapping.
 * `sizes` and `params` are in the graph's order, and must have passed its checks.
 * `threads` is the most to use, or 0 to choose by size. No thread outlives the call.
 * Returns 0, or else rs_cpu_error() says why not. Any number of threads may call at once. */
int rs_cpu_run(int kernel, void *const *tensors, const int32_t *sizes, const rs_param *params, int threads);

/* Why rs_cpu_run fails. */
const char *rs_cpu_error(void);

#endif
