/* Prints what the process holds after a warm-up, after many computes, and after many lives of a node. */
#define _GNU_SOURCE
#include <dirent.h>
#include <malloc.h>

#include "inside_compute.h"

enum { WARM_UP = 200, COMPUTES = 10000, LIVES = 1000 };

/* Heap bytes, resident KiB, open files, and OpenCL objects if opencl_spy.c is loaded. */
static void print_holdings(void) {
    long resident = 0, files = 0;
    FILE *memory = fopen("/proc/self/statm", "r");
    CHECK(memory && fscanf(memory, "%*d %ld", &resident) == 1 && fclose(memory) == 0);
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) files++;
    closedir(folder);
    const int *objects = dlsym(RTLD_DEFAULT, "spy_live_objects");
    const struct mallinfo2 heap = mallinfo2();
    printf("%zu %ld %ld %d\n", heap.uordblks + heap.hblkhd, resident * 4, files, objects ? *objects : 0);
}

static void live(call good, int computes) {
    CHECK(invoke(plugin.init, good) == 0);
    for (int i = 0; i < computes; i++) CHECK(invoke(plugin.compute, good) == 0);
    CHECK(plugin.destroy(good.context) == 0);
}

static void probe(call good) {
    setvbuf(stdout, NULL, _IONBF, 0);
    for (int i = 0; i < WARM_UP; i++) live(good, 2);
    CHECK(invoke(plugin.init, good) == 0 && invoke(plugin.compute, good) == 0);
    print_holdings();
    for (int i = 0; i < COMPUTES; i++) CHECK(invoke(plugin.compute, good) == 0);
    print_holdings();
    for (int i = 0; i < LIVES; i++) live(good, 1);
    CHECK(invoke(plugin.init, good) == 0 && invoke(plugin.compute, good) == 0);
    print_holdings();
    CHECK(plugin.destroy(good.context) == 0);
}
