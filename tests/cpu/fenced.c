/* Runs kernel 0 on a request from stdin, with each tensor against a guard page, first at its end and then at
 * its start. Prints the level, then the outputs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "rs_cpu.h"
#include "rs_kernel.h"

enum { GUARD = 1 << 16, MOST = 256 };

static void take(void *into, size_t bytes) {
    if (fread(into, 1, bytes, stdin) != bytes) exit(3);
}

static char *fenced(size_t bytes, int at_end) {
    size_t room = (bytes + GUARD - 1) / GUARD * GUARD;
    char *memory = (char *)mmap(NULL, room + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + GUARD;
    if (mprotect(memory, room, PROT_READ | PROT_WRITE)) exit(4);
    memset(memory, at_end ? 0x5a : 0xa5, room);
    return at_end ? memory + room - bytes : memory;
}

int main(void) {
    const rs_kernel *kernel = rs_kernels[0];
    const uint32_t count = kernel->n_inputs + kernel->n_outputs;
    int32_t threads, sizes[MOST], bytes[MOST];
    rs_param params[MOST];
    void *ends[MOST], *starts[MOST];
    putchar(rs_cpu_level());
    while (fread(&threads, sizeof threads, 1, stdin)) {
        take(sizes, kernel->n_sizes * sizeof *sizes);
        take(params, kernel->n_params * sizeof *params);
        take(bytes, count * sizeof *bytes);
        for (uint32_t at = 0; at < count; at++) {
            ends[at] = fenced(bytes[at], 1), starts[at] = fenced(bytes[at], 0);
            if (at >= kernel->n_inputs) continue;
            take(ends[at], bytes[at]);
            memcpy(starts[at], ends[at], bytes[at]);
        }
        if (rs_cpu_run(0, ends, sizes, params, 1) || rs_cpu_run(0, starts, sizes, params, threads)) return 5;
        for (uint32_t at = kernel->n_inputs; at < count; at++) {
            if (memcmp(ends[at], starts[at], bytes[at])) return 6; /* unwritten, or changed by threads */
            fwrite(ends[at], 1, bytes[at], stdout);
        }
    }
    return 0;
}
