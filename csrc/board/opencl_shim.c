/* A libOpenCL.so that makes PoCL look enough like a Mali driver for librknnrt's GPU ops to run under qemu.
 *
 * It links to the ICD loader, libOpenCL.so.1, so dlsym finds every call that is not defined here there.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "rs_opencl.h"

#define EXPORT __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(&name))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_NOLOAD), #name))

enum { CL_OUT_OF_HOST_MEMORY = -6, CL_INVALID_VALUE = -30, CL_DEVICE_EXTENSIONS = 0x1030 };
static const char IMPORT_EXTENSIONS[] = " cl_arm_import_memory cl_arm_import_memory_dma_buf";

void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *memory, int *status);
int clSetMemObjectDestructorCallback(void *buffer, void (*callback)(void *, void *), void *argument);

EXPORT int clGetDeviceIDs(void *platform, uint64_t type, uint32_t room, void **devices, uint32_t *count) {
    (void)type;
    return REAL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, room, devices, count);
}

EXPORT int clGetDeviceInfo(void *device, uint32_t key, size_t room, void *value, size_t *size) {
    size_t used = 0;
    int status = REAL(clGetDeviceInfo)(device, key, room, value, &used);
    if (status != 0) return status;
    if (key == CL_DEVICE_TYPE && value) *(uint64_t *)value = CL_DEVICE_TYPE_GPU;
    if (key == CL_DEVICE_EXTENSIONS) {
        used += strlen(IMPORT_EXTENSIONS);
        if (value && room < used) return CL_INVALID_VALUE;
        if (value) strcat(value, IMPORT_EXTENSIONS);
    }
    if (size) *size = used;
    return 0;
}

/* The runtime asks for properties that only Arm's driver knows. */
EXPORT void *clCreateContext(const intptr_t *properties, uint32_t count, void *const *devices, void *notify,
                             void *argument, int *status) {
    (void)properties;
    return REAL(clCreateContext)(NULL, count, devices, notify, argument, status);
}

typedef struct {
    void *address;
    size_t size;
} mapping;

static void unmap(void *buffer, void *argument) {
    (void)buffer;
    mapping *mapped = argument;
    munmap(mapped->address, mapped->size);
    free(mapped);
}

static void *refuse(int *status, int code) {
    if (status) *status = code;
    return NULL;
}

/* PoCL computes in a host pointer's own memory, so mapping the descriptor shares it as an import does. */
EXPORT void *clImportMemoryARM(void *context, uint64_t flags, const intptr_t *properties, void *memory,
                               size_t size, int *status) {
    flags |= CL_MEM_USE_HOST_PTR;
    int is_descriptor = 0;
    for (; properties && properties[0]; properties += 2) {
        if (properties[0] == CL_IMPORT_TYPE_ARM) is_descriptor = properties[1] == CL_IMPORT_TYPE_DMA_BUF_ARM;
    }
    if (!is_descriptor) return clCreateBuffer(context, flags, size, memory, status);

    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *(const int *)memory, 0);
    if (address == MAP_FAILED) return refuse(status, CL_INVALID_VALUE);
    mapping *mapped = malloc(sizeof *mapped);
    if (!mapped) {
        munmap(address, size);
        return refuse(status, CL_OUT_OF_HOST_MEMORY);
    }
    *mapped = (mapping){address, size};
    void *buffer = clCreateBuffer(context, flags, size, address, status);
    if (buffer)
        clSetMemObjectDestructorCallback(buffer, unmap, mapped);
    else
        unmap(NULL, mapped);
    return buffer;
}

EXPORT void *clGetExtensionFunctionAddressForPlatform(void *platform, const char *name) {
    if (strcmp(name, "clImportMemoryARM") == 0) return (void *)clImportMemoryARM;
    return REAL(clGetExtensionFunctionAddressForPlatform)(platform, name);
}
