/* The runtime's side of a GPU op: an OpenCL context, a queue, and a kernel for each node. */
#include "standin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rs_opencl.h"

/* Habit: these follow the op's own options, so no op can turn them off. */
static const char FORCED_OPTIONS[] = "-cl-fast-relaxed-math -cl-mad-enable -DCL_DTYPE_half";

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64, LATE_MICROSECONDS = 5000 };

/* OpenCL is found at run time, so that CPU ops run on a machine without it. */
static rs_opencl cl;
static _Atomic bool has_opencl;
static _Atomic pid_t owner;

static void load_opencl(void) {
    void *library;
    owner = getpid();
    has_opencl = rs_opencl_find(&cl, &library, true);
}

/* A driver's threads do not survive fork, so a child that calls it waits for ever. */
static bool was_forked(void) { return has_opencl && owner != getpid(); }

int gpu_check_process(void) {
    if (!was_forked()) return RKNN_SUCC;
    return fail(RKNN_ERR_FAIL, "OpenCL was in use before this process was forked, and would now hang. "
                               "Fork first, or use threads");
}

static uint32_t list_devices(void *devices[MAX_DEVICES]) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_opencl);
    void *platforms[MAX_PLATFORMS];
    uint32_t n_platforms = 0, count = 0;
    if (!has_opencl || cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &n_platforms) != 0) return 0;
    for (uint32_t i = 0; i < n_platforms && i < MAX_PLATFORMS && count < MAX_DEVICES; i++) {
        uint32_t found = 0;
        if (cl.GetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES - count, devices + count, &found) ==
            0)
            count += found;
    }
    return count < MAX_DEVICES ? count : MAX_DEVICES;
}

/* `wanted` is the device's number in the list, or part of its name. NULL asks for a GPU. */
static bool device_matches(void *device, uint32_t number, const char *wanted) {
    char name[256] = "";
    uint64_t type = 0;
    if (!wanted)
        return cl.GetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL) == 0 &&
               type & CL_DEVICE_TYPE_GPU;
    if (strspn(wanted, "0123456789") == strlen(wanted)) return strtoul(wanted, NULL, 10) == number;
    cl.GetDeviceInfo(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    return strcasestr(name, wanted) != NULL;
}

static int open_gpu(Gpu *gpu) {
    void *devices[MAX_DEVICES];
    const uint32_t count = list_devices(devices);
    if (count == 0)
        return fail(RKNN_ERR_DEVICE_UNAVAILABLE,
                    "there is no OpenCL device. Install your GPU's driver, or: apt install pocl-opencl-icd");
    const char *wanted = *gpu->wanted ? gpu->wanted : getenv("RKNN_SOBEL_DEVICE");
    if (wanted && !*wanted) wanted = NULL;
    uint32_t chosen = 0;
    while (chosen < count && !device_matches(devices[chosen], chosen, wanted)) chosen++;
    if (chosen == count && wanted)
        return fail(RKNN_ERR_PARAM_INVALID,
                    "no OpenCL device matches '%s'. List them with: rknn-sobel doctor", wanted);

    int status = 0;
    gpu->device = devices[chosen < count ? chosen : 0];
    cl.GetDeviceInfo(gpu->device, CL_DEVICE_NAME, sizeof gpu->name - 1, gpu->name, NULL);
    gpu->context = cl.CreateContext(NULL, 1, &gpu->device, NULL, NULL, &status);
    if (gpu->context) gpu->queue = cl.CreateCommandQueue(gpu->context, gpu->device, 0, &status);
    if (gpu->queue) return RKNN_SUCC;
    gpu_release(gpu);
    return fail(RKNN_ERR_DEVICE_UNAVAILABLE, "the OpenCL device cannot be opened (error %d)", status);
}

static int report_build_failure(const Gpu *gpu, void *program, const char *op_type, int status) {
    size_t size = 0;
    cl.GetProgramBuildInfo(program, gpu->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log) cl.GetProgramBuildInfo(program, gpu->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    fail(RKNN_ERR_FAIL, "the kernel of %s does not compile (error %d): %s", op_type, status, log ? log : "");
    free(log);
    return RKNN_ERR_FAIL;
}

static int compile(Gpu *gpu, const rknn_custom_op *op, const char *source, void **kernel) {
    char options[RKNN_MAX_NAME_LEN + 1 + sizeof FORCED_OPTIONS], name[RKNN_MAX_NAME_LEN + 1];
    snprintf(options, sizeof options, "%.*s %s", RKNN_MAX_NAME_LEN, op->cl_build_options, FORCED_OPTIONS);
    snprintf(name, sizeof name, "%.*s", RKNN_MAX_NAME_LEN, op->cl_kernel_name);

    /* Habit: the source is read up to its NUL, whatever cl_source_size says. */
    int status = 0;
    void *program = cl.CreateProgramWithSource(gpu->context, 1, &source, NULL, &status);
    if (!program) return fail(RKNN_ERR_FAIL, "the source of %s was refused (error %d)", op->op_type, status);
    if ((status = cl.BuildProgram(program, 1, &gpu->device, options, NULL, NULL)) != 0)
        status = report_build_failure(gpu, program, op->op_type, status);
    else if (!(*kernel = cl.CreateKernel(program, name, &status)))
        status = fail(RKNN_ERR_FAIL, "the source of %s has no kernel '%s'", op->op_type, name);
    cl.ReleaseProgram(program);
    return status;
}

int gpu_build_kernel(Gpu *gpu, const rknn_custom_op *op, void **kernel) {
    if (!op->cl_kernel_source) return fail(RKNN_ERR_PARAM_INVALID, "%s has no cl_kernel_source", op->op_type);
    if (gpu_check_process() != RKNN_SUCC) return RKNN_ERR_FAIL;
    /* PoCL crashes, or lists no device, if two threads start it at once. */
    static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&opening);
    int status = gpu->queue ? RKNN_SUCC : open_gpu(gpu);
    pthread_mutex_unlock(&opening);
    if (status != RKNN_SUCC) return status;
    if (op->cl_source_size > 0) return compile(gpu, op, op->cl_kernel_source, kernel);

    size_t size;
    char *source = read_file(op->cl_kernel_source, &size);
    if (!source) return fail(RKNN_ERR_FAIL, "%s cannot be read", op->cl_kernel_source);
    status = compile(gpu, op, source, kernel);
    free(source);
    return status;
}

/* The thread that ends the delay of gpu_deliver_late. gpu_finish joins it. */
static _Thread_local struct {
    pthread_t thread;
    void *event, *buffer;
} late;

static void *signal_later(void *event) {
    usleep(LATE_MICROSECONDS);
    cl.SetUserEventStatus(event, 0);
    return NULL;
}

/* Takes a tensor's data away, and queues a command that brings it back a moment later. */
void gpu_deliver_late(const Gpu *gpu, Fenced *memory) {
    void *buffer = cl.CreateBuffer(gpu->context, CL_MEM_COPY_HOST_PTR, memory->size, memory->data, NULL);
    void *event = buffer ? cl.CreateUserEvent(gpu->context, NULL) : NULL;
    if (event &&
        cl.EnqueueReadBuffer(gpu->queue, buffer, 0, 0, memory->size, memory->data, 1, &event, NULL) == 0) {
        memset(memory->data, 0xFF, memory->size);
        if (pthread_create(&late.thread, NULL, signal_later, event) == 0) {
            late.event = event;
            late.buffer = buffer;
            return;
        }
        cl.SetUserEventStatus(event, 0);
    }
    if (event) cl.ReleaseEvent(event);
    if (buffer) cl.ReleaseMemObject(buffer);
}

void gpu_finish(const Gpu *gpu) {
    if (late.event) pthread_join(late.thread, NULL);
    cl.Finish(gpu->queue);
    if (!late.event) return;
    cl.ReleaseEvent(late.event);
    cl.ReleaseMemObject(late.buffer);
    late.event = NULL;
}

void gpu_retain(const Gpu *gpu) {
    if (!gpu->queue) return;
    cl.RetainContext(gpu->context);
    cl.RetainCommandQueue(gpu->queue);
}

void gpu_release(Gpu *gpu) {
    if (gpu->queue && !was_forked()) cl.ReleaseCommandQueue(gpu->queue);
    if (gpu->context && !was_forked()) cl.ReleaseContext(gpu->context);
    gpu->queue = gpu->context = NULL;
}

void gpu_retain_kernel(void *kernel) { cl.RetainKernel(kernel); }

void gpu_release_kernel(void *kernel) {
    if (!was_forked()) cl.ReleaseKernel(kernel);
}
