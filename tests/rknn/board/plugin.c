/* Doubles its input, unless the first value asks for something else. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rknn_abi.h"

enum { FAIL = -1, CRASH = -2, USE_NPU = -3, COUNT_VARIABLES = -4, LEAVE_GPU = -5 };

#define CALL(number, argument) \
    ioctl(device, _IOC(_IOC_READ | _IOC_WRITE, 'd', number, sizeof argument), &argument)
#define EXPECT(condition) \
    if (!(condition)) return fprintf(stderr, "the device broke: %s\n", #condition), -1

/* What librknnrt does with the device, in short. */
static int use_npu(float *npu_version) {
    struct stat node;
    EXPECT(stat("/dev/dri/card0", &node) == 0 && S_ISCHR(node.st_mode));
    int device = open("/dev/dri/card0", O_RDWR);
    char name[16] = "";
    struct {
        int numbers[3];
        struct {
            size_t length;
            char *text;
        } texts[3];
    } version = {.texts = {{sizeof name, name}}};
    EXPECT(CALL(0x00, version) == 0 && strcmp(name, "rknpu") == 0);
    uint32_t action[2] = {0, 0};
    EXPECT(CALL(0x40, action) == 0);
    *npu_version = (float)(action[1] & 0xff);

    struct {
        uint32_t handle, flags;
        uint64_t size, object, address;
    } create = {.size = 5000};
    EXPECT(CALL(0x42, create) == 0 && create.handle != 0 && create.size >= 5000);
    struct {
        uint32_t handle, reserved;
        uint64_t offset;
    } map = {.handle = create.handle};
    EXPECT(CALL(0x43, map) == 0);
    uint32_t prime[3] = {create.handle};
    EXPECT(CALL(0x2d, prime) == 0);
    char *by_device = mmap64(NULL, 5000, PROT_READ | PROT_WRITE, MAP_SHARED, device, (off64_t)map.offset);
    char *by_fd = mmap(NULL, 5000, PROT_READ, MAP_SHARED, (int)prime[2], 0);
    EXPECT(by_device != MAP_FAILED && by_fd != MAP_FAILED);
    by_device[4999] = 42;
    EXPECT(by_fd[4999] == 42);

    uint32_t submit[26] = {[3] = 7};
    EXPECT(CALL(0x41, submit) == 0 && submit[4] == 7);
    EXPECT(CALL(0x44, create) == 0);
    EXPECT(CALL(0x43, map) != 0);
    return close(device);
}

static int compute(rknn_custom_op_context *context, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                   rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    const float *x = inputs[0].mem.virt_addr;
    float *y = outputs[0].mem.virt_addr;
    printf("done 0\n"); /* a plugin's chatter must not pass for the host's facts */
    for (uint32_t i = 0; i < outputs[0].attr.n_elems; i++) y[i] = 2 * x[i];
    switch ((int)x[0]) {
        case FAIL: return fprintf(stderr, "cstTwice: cannot. Try harder.\n"), -1;
        case LEAVE_GPU: return fprintf(stderr, "cstTwice: no GPU, so it is left to the CPU.\n"), 0;
        case CRASH: return raise(SIGSEGV);
        case USE_NPU: return use_npu(&y[0]);
        case COUNT_VARIABLES:
            for (y[0] = 0; environ[(int)y[0]];) y[0]++;
    }
    return 0;
}

RKNN_CUSTOM_OP_EXPORT rknn_custom_op *get_custom_op(void) {
    static rknn_custom_op op = {.target = RKNN_TARGET_TYPE_CPU, .op_type = "cstTwice", .compute = compute};
    return &op;
}
