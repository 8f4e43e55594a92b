/* The few parts of OpenCL 1.2 that we call from C, as pointers that are set at run time. So nothing needs
 * OpenCL's headers to build, or its library to load. Every handle is a `void *`. */
#ifndef RS_OPENCL_H
#define RS_OPENCL_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CL_DEVICE_TYPE_CPU = 1 << 1,
    CL_DEVICE_TYPE_GPU = 1 << 2,
    CL_MEM_READ_WRITE = 1 << 0,
    CL_MEM_READ_ONLY = 1 << 2,
    CL_MEM_USE_HOST_PTR = 1 << 3,
    CL_MEM_COPY_HOST_PTR = 1 << 5,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_NAME = 0x102B,
    CL_DEVICE_PLATFORM = 0x1031,
    CL_QUEUE_DEVICE = 0x1091,
    CL_PROGRAM_BUILD_LOG = 0x1183,
    CL_KERNEL_PROGRAM = 0x1194,
    CL_IMPORT_TYPE_ARM = 0x40B2,
    CL_IMPORT_TYPE_DMA_BUF_ARM = 0x40B4
};

#define CL_DEVICE_TYPE_ALL UINT64_C(0xFFFFFFFF)

#define RS_OPENCL_CALLS(X)                                                                                 \
    X(int, GetPlatformIDs, uint32_t, void **, uint32_t *)                                                  \
    X(void *, GetExtensionFunctionAddressForPlatform, void *, const char *)                                \
    X(int, GetDeviceIDs, void *, uint64_t, uint32_t, void **, uint32_t *)                                  \
    X(int, GetDeviceInfo, void *, uint32_t, size_t, void *, size_t *)                                      \
    X(void *, CreateContext, const intptr_t *, uint32_t, void **, void *, void *, int *)                   \
    X(void *, CreateCommandQueue, void *, void *, uint64_t, int *)                                         \
    X(int, GetCommandQueueInfo, void *, uint32_t, size_t, void *, size_t *)                                \
    X(void *, CreateProgramWithSource, void *, uint32_t, const char **, const size_t *, int *)             \
    X(int, BuildProgram, void *, uint32_t, void **, const char *, void *, void *)                          \
    X(int, GetProgramBuildInfo, void *, void *, uint32_t, size_t, void *, size_t *)                        \
    X(void *, CreateKernel, void *, const char *, int *)                                                   \
    X(int, GetKernelInfo, void *, uint32_t, size_t, void *, size_t *)                                      \
    X(int, SetKernelArg, void *, uint32_t, size_t, const void *)                                           \
    X(void *, CreateBuffer, void *, uint64_t, size_t, void *, int *)                                       \
    X(void *, CreateUserEvent, void *, int *)                                                              \
    X(int, SetUserEventStatus, void *, int)                                                                \
    X(int, EnqueueNDRangeKernel, void *, void *, uint32_t, const size_t *, const size_t *, const size_t *, \
      uint32_t, void **, void *)                                                                           \
    X(int, EnqueueReadBuffer, void *, void *, uint32_t, size_t, size_t, void *, uint32_t, void **, void *) \
    X(int, Finish, void *)                                                                                 \
    X(int, RetainContext, void *)                                                                          \
    X(int, RetainCommandQueue, void *)                                                                     \
    X(int, RetainKernel, void *)                                                                           \
    X(int, ReleaseContext, void *)                                                                         \
    X(int, ReleaseCommandQueue, void *)                                                                    \
    X(int, ReleaseProgram, void *)                                                                         \
    X(int, ReleaseKernel, void *)                                                                          \
    X(int, ReleaseMemObject, void *)                                                                       \
    X(int, ReleaseEvent, void *)

#define RS_OPENCL_DECLARE(Result, name, ...) Result (*name)(__VA_ARGS__);
typedef struct {
    RS_OPENCL_CALLS(RS_OPENCL_DECLARE)
} rs_opencl;

/* False if the library lacks a call. */
static inline bool rs_opencl_bind(rs_opencl *cl, void *library) {
#define RS_OPENCL_BIND(Result, name, ...) \
    if (!(cl->name = (Result(*)(__VA_ARGS__))dlsym(library, "cl" #name))) return false;
    RS_OPENCL_CALLS(RS_OPENCL_BIND)
    return true;
}

/* Binds the library that the runtime uses, and gives its handle. Handles from one driver crash another, so a
 * plugin loads none of its own. rknn_sobel/rknn/runtime/locate.py has the same names.
 *
 * The last two places are the stand-in's alone: the process itself, as under oclgrind, and a PC's loader. */
static inline bool rs_opencl_find(rs_opencl *cl, void **library, bool may_load) {
    static const char *const NAMES[] = {"libOpenCL.so", "/usr/lib/aarch64-linux-gnu/libOpenCL.so",
                                        "/usr/lib/arm-linux-gnueabihf/libOpenCL.so", NULL, "libOpenCL.so.1"};
    bool found = false;
    for (int loads = 0; loads <= may_load; loads++)
        for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES && !found; i++)
            found = (*library = dlopen(NAMES[i], RTLD_NOW | (loads ? 0 : RTLD_NOLOAD))) &&
                    rs_opencl_bind(cl, *library);
    dlerror(); /* a failed look-up is not the host's error */
    return found;
}

#endif
