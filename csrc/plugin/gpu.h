/* What the files of the GPU shim share. */
#ifndef RS_GPU_H
#define RS_GPU_H

#include "rs_opencl.h"
#include "shim.h"

/* ---- find_opencl.c ---- */

/* The OpenCL library that the runtime's handles belong to, or NULL. */
const rs_opencl *rs_find_opencl(void);

/* The runtime's context and queue, and what their device can do. */
typedef struct {
    const rs_opencl *cl;
    void *context, *queue;
    bool is_cpu;
    /* clImportMemoryARM, or NULL. */
    void *(*import_memory)(void *context, uint64_t flags, const intptr_t *properties, void *memory,
                           size_t size, int *status);
} rs_device;

/* Fills in the rest of a device whose `cl`, `context` and `queue` are set. */
bool rs_examine_device(rs_device *device, rs_message *why);
/* True if `status` is success. Otherwise it says which call failed. */
bool rs_cl_ok(int status, const char *call, rs_message *why);

/* ---- gpu_memory.c ---- */

/* A tensor as the kernels see it, for one call. */
typedef struct {
    void *buffer;
    int64_t offset; /* in elements */
    bool imported;
} rs_shared;

/* `shared` has a zeroed element for each tensor. Release them whether or not sharing succeeds. */
bool rs_share_tensors(const rs_device *device, const rs_call *call, rs_shared *shared, rs_message *why);
/* Enqueues what brings the outputs to their virt_addr. */
bool rs_fetch_outputs(const rs_device *device, const rs_call *call, const rs_shared *shared, rs_message *why);
void rs_release_tensors(const rs_device *device, const rs_call *call, const rs_shared *shared);

#endif
