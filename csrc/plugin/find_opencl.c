/* A plugin does not link to OpenCL: it finds the library that the runtime has loaded. */
#define _GNU_SOURCE
#include <pthread.h>

#include "gpu.h"

static rs_opencl calls;
static bool found;
static void *library;

static void search(void) { found = rs_opencl_find(&calls, &library, false); }

const rs_opencl *rs_find_opencl(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, search);
    return found ? &calls : NULL;
}

bool rs_cl_ok(int status, const char *call, rs_message *why) {
    return status == 0 || rs_say(why, "%s failed with error %d", call, status);
}

bool rs_examine_device(rs_device *device, rs_message *why) {
    static const char IMPORT[] = "clImportMemoryARM";
    const rs_opencl *cl = device->cl;
    void *id, *platform;
    uint64_t type;
    if (!rs_cl_ok(cl->GetCommandQueueInfo(device->queue, CL_QUEUE_DEVICE, sizeof id, &id, NULL),
                  "clGetCommandQueueInfo", why) ||
        !rs_cl_ok(cl->GetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL), "clGetDeviceInfo", why) ||
        !rs_cl_ok(cl->GetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL),
                  "clGetDeviceInfo", why))
        return false;
    device->is_cpu = type & CL_DEVICE_TYPE_CPU;
    /* Mali's own library exports it. Behind an ICD loader, only the platform knows it. */
    void *import = dlsym(library, IMPORT);
    if (!import) import = cl->GetExtensionFunctionAddressForPlatform(platform, IMPORT);
    dlerror();
    device->import_memory = (__typeof__(device->import_memory))import;
    return true;
}
