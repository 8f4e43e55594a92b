/* Runs the CPU kernel that it is linked with, for the instruction counter.
 *
 *   run_kernel SIZES PARAMS TENSOR...
 *
 * Each is a file of what rs_cpu_run takes. The outputs' files have their size already, and are overwritten.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "rs_count.h"
#include "rs_cpu.h"

int main(int argc, char **argv) {
    void *files[argc];
    for (int i = 1; i < argc; i++) {
        const int file = open(argv[i], O_RDWR);
        const off_t size = lseek(file, 0, SEEK_END);
        files[i] = size ? mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : NULL;
        if (files[i] == MAP_FAILED) return perror(argv[i]), 1;
    }
    for (int run = 0; run < 2 && argc > 3; run++) { /* the first allocates */
        rs_count(RS_COUNT_ENTER, RS_PART_PLUGINS);
        if (rs_cpu_run(0, files + 3, files[1], files[2], 1) != 0) return puts(rs_cpu_error()), 1;
        rs_count(RS_COUNT_LEAVE, 0);
        rs_count(RS_COUNT_REPORT, 0);
    }
    return 0;
}
