/* The runtime's tensors as OpenCL buffers. They last for one call: the runtime may reuse an fd's number. */
#include "gpu.h"

static rs_shared import(const rs_device *device, const rknn_tensor_mem *mem, size_t bytes) {
    static const intptr_t DMA_BUF[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM, 0};
    int fd = mem->fd, status = 0;
    /* 0 is what a host leaves that has no fd to give. */
    if (!device->import_memory || fd <= 0) return (rs_shared){0};
    /* An import starts at the start of its file, so the kernels skip the offset. */
    void *buffer =
        device->import_memory(device->context, CL_MEM_READ_WRITE, DMA_BUF, &fd, mem->offset + bytes, &status);
    return (rs_shared){buffer, mem->offset / (int64_t)sizeof(float), true};
}

bool rs_share_tensors(const rs_device *device, const rs_call *call, rs_shared *shared, rs_message *why) {
    for (uint32_t i = 0; i < call->n_tensors; i++) {
        shared[i] = import(device, &call->tensors[i]->mem, call->bytes[i]);
        if (shared[i].buffer) continue;
        /* Where the device shares the host's memory, this copies nothing either. */
        const uint64_t flags =
            CL_MEM_USE_HOST_PTR | (i < call->n_inputs ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE);
        int status = 0;
        shared[i] = (rs_shared){.buffer = device->cl->CreateBuffer(device->context, flags, call->bytes[i],
                                                                   call->data[i], &status)};
        if (!rs_cl_ok(status, "clCreateBuffer", why)) return false;
    }
    return true;
}

bool rs_fetch_outputs(const rs_device *device, const rs_call *call, const rs_shared *shared,
                      rs_message *why) {
    for (uint32_t i = call->n_inputs; i < call->n_tensors; i++) {
        if (shared[i].imported) continue;
        const int status = device->cl->EnqueueReadBuffer(device->queue, shared[i].buffer, false, 0,
                                                         call->bytes[i], call->data[i], 0, NULL, NULL);
        if (!rs_cl_ok(status, "clEnqueueReadBuffer", why)) return false;
    }
    return true;
}

void rs_release_tensors(const rs_device *device, const rs_call *call, const rs_shared *shared) {
    for (uint32_t i = 0; i < call->n_tensors; i++)
        if (shared[i].buffer) device->cl->ReleaseMemObject(shared[i].buffer);
}
