/* Preloaded in front of OpenCL: counts objects and calls, and fails the call that SPY_FAIL names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { OUT_OF_RESOURCES = -5 };
int spy_live_objects;
static int launches, imports;

static bool fails(const char *name) { return getenv("SPY_FAIL") && strcmp(getenv("SPY_FAIL"), name) == 0; }

static void *counted(void *object) {
    spy_live_objects += object != NULL;
    return object;
}

static void *refused(int *status) {
    if (status) *status = OUT_OF_RESOURCES;
    return NULL;
}

void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *memory, int *status) {
    if (fails(__func__)) return refused(status);
    return counted(NEXT(clCreateBuffer)(context, flags, size, memory, status));
}

void *clCreateKernel(void *program, const char *name, int *status) {
    return counted(NEXT(clCreateKernel)(program, name, status));
}

int clReleaseMemObject(void *buffer) { return spy_live_objects--, NEXT(clReleaseMemObject)(buffer); }

int clReleaseKernel(void *kernel) { return spy_live_objects--, NEXT(clReleaseKernel)(kernel); }

int clEnqueueNDRangeKernel(void *queue, void *kernel, uint32_t rank, const size_t *offset,
                           const size_t *global, const size_t *local, uint32_t n_events, void **events,
                           void *event) {
    if (fails(__func__) || (local && fails("local size"))) return OUT_OF_RESOURCES;
    launches++;
    return NEXT(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, n_events, events, event);
}

#ifdef WITH_IMPORT /* the next library makes it of clCreateBuffer, which counts it */
void *clImportMemoryARM(void *context, uint64_t flags, const intptr_t *how, void *fd, size_t size,
                        int *status) {
    if (fails(__func__)) return refused(status);
    imports++;
    return NEXT(clImportMemoryARM)(context, flags, how, fd, size, status);
}
#endif

__attribute__((destructor)) static void report(void) {
    fprintf(stderr, "spy: %d launches, %d imports, %d objects left\n", launches, imports, spy_live_objects);
}
