/* A mock of Rockchip's NPU device, preloaded so that librknnrt runs where there is none.
 *
 * It answers the calls that the runtime makes to the open rknpu kernel driver. Device memory is real
 * (one memfd a buffer), so layers that run on the CPU give true values. NPU jobs are acknowledged and
 * counted, never computed, but see mock_layers.h. RKNN_SOBEL_MOCK_CHIP names the chip; the default
 * is rk3588.
 *
 * No call on a path under /dev/dri reaches the machine: run as root, the runtime's copy of libdrm would
 * create and replace device nodes there.
 */
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS /* both open and open64 are defined here */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "rs_count.h"

#define EXPORT __attribute__((visibility("default")))
#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { DRM_MAJOR = 226, DRM_IOCTL_TYPE = 'd', PAGE = 4096, DRIVER_VERSION = 908 };

/* The low byte of an ioctl request. */
enum {
    DRM_VERSION = 0x00,
    DRM_GET_UNIQUE = 0x01,
    DRM_SET_VERSION = 0x07,
    DRM_GEM_CLOSE = 0x09,
    DRM_GEM_FLINK = 0x0a,
    DRM_HANDLE_TO_FD = 0x2d,
    DRM_FD_TO_HANDLE = 0x2e,
    NPU_ACTION = 0x40,
    NPU_SUBMIT = 0x41,
    NPU_CREATE = 0x42,
    NPU_MAP = 0x43,
    NPU_DESTROY = 0x44,
    NPU_SYNC = 0x45,
};

typedef struct {
    size_t length;
    char *text;
} drm_text;

typedef struct {
    int major, minor, patch;
    drm_text name, date, description;
} drm_version;

typedef struct {
    uint32_t handle, flags;
    int32_t fd;
} drm_prime;

typedef struct {
    uint32_t handle, flags;
    uint64_t size, object, dma_address;
} npu_create;

typedef struct {
    uint32_t handle, reserved;
    uint64_t offset;
} npu_map;

typedef struct {
    int fd; /* 0: the slot is free */
    unsigned users;
    uint64_t size, dma_address;
} buffer;

/* The runtime tells chips apart by the NPU's version register, and refuses a model made for another. */
static const struct chip {
    const char *name;
    uint32_t npu_version;
    uint16_t input_register, output_register;
} CHIPS[] = {CHIP_ROWS}; /* from rknn_sobel/targets.py, on the command line */

static const struct chip *chip = CHIPS;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static buffer *buffers; /* a handle is an index plus 1 */
static uint32_t n_buffers;
static uint64_t next_dma_address = 0x10000000;
static unsigned jobs;

/* Every descriptor of the device is a duplicate of this memfd, so its inode tells them apart. */
static int device = -1;

__attribute__((constructor)) static void start(void) {
    const char *name = getenv("RKNN_SOBEL_MOCK_CHIP");
    for (size_t i = 0; name && i < sizeof CHIPS / sizeof *CHIPS; i++) {
        if (strcmp(name, CHIPS[i].name) == 0) chip = &CHIPS[i];
    }
    unsetenv("LD_PRELOAD"); /* a child, such as OpenCL's linker, may be of another architecture */
}

EXPORT unsigned rknn_sobel_mock_jobs(void) { return __atomic_load_n(&jobs, __ATOMIC_RELAXED); }

static int fail(int error) {
    errno = error;
    return -1;
}

static int new_memfd(const char *name) { return (int)syscall(SYS_memfd_create, name, 1 /* MFD_CLOEXEC */); }

static int same_file(int a, int b) {
    struct stat64 first, second;
    return fstat64(a, &first) == 0 && fstat64(b, &second) == 0 && first.st_ino == second.st_ino &&
           first.st_dev == second.st_dev;
}

static int is_device(int fd) { return device >= 0 && fd >= 0 && same_file(fd, device); }

/* ---- Buffers ---- */

static buffer *find_buffer(uint64_t handle) {
    return handle >= 1 && handle <= n_buffers && buffers[handle - 1].fd ? &buffers[handle - 1] : NULL;
}

/* Takes over `fd`, and returns the handle, or 0. */
static uint32_t add_buffer(int fd, uint64_t size) {
    uint32_t slot = 0;
    while (slot < n_buffers && buffers[slot].fd) slot++;
    if (slot == n_buffers) {
        buffer *grown = realloc(buffers, (n_buffers + 1) * sizeof *buffers);
        if (!grown) {
            close(fd);
            return 0;
        }
        buffers = grown;
        n_buffers++;
    }
    buffers[slot] = (buffer){.fd = fd, .users = 1, .size = size, .dma_address = next_dma_address};
    next_dma_address += size;
    return slot + 1;
}

/* With the handle of an imported buffer filled in, the call asks for that buffer's addresses. */
static int create_buffer(npu_create *request) {
    if (!find_buffer(request->handle)) {
        uint64_t size = (request->size + PAGE - 1) / PAGE * PAGE;
        int fd = new_memfd("rknpu-buffer");
        if (fd < 0) return -1;
        if (ftruncate64(fd, (off64_t)size) != 0) {
            close(fd);
            return fail(ENOMEM);
        }
        if (!(request->handle = add_buffer(fd, size))) return fail(ENOMEM);
    }
    const buffer *created = find_buffer(request->handle);
    request->size = created->size;
    request->object = request->handle;
    request->dma_address = created->dma_address;
    return 0;
}

static int release_buffer(uint32_t handle) {
    buffer *released = find_buffer(handle);
    if (!released) return fail(EINVAL);
    if (--released->users == 0) {
        close(released->fd);
        released->fd = 0;
    }
    return 0;
}

static int export_buffer(drm_prime *request) {
    const buffer *exported = find_buffer(request->handle);
    if (!exported) return fail(ENOENT);
    request->fd = fcntl(exported->fd, F_DUPFD_CLOEXEC, 0);
    return request->fd < 0 ? -1 : 0;
}

static int import_buffer(drm_prime *request) {
    for (uint32_t slot = 0; slot < n_buffers; slot++) {
        if (buffers[slot].fd && same_file(buffers[slot].fd, request->fd)) {
            buffers[slot].users++;
            request->handle = slot + 1;
            return 0;
        }
    }
    struct stat64 status;
    if (fstat64(request->fd, &status) != 0) return -1;
    int fd = fcntl(request->fd, F_DUPFD_CLOEXEC, 1);
    if (fd < 0) return -1;
    request->handle = add_buffer(fd, (uint64_t)status.st_size);
    return request->handle ? 0 : fail(ENOMEM);
}

#include "mock_layers.h"

/* ---- The driver's calls ---- */

/* The caller asks twice: for the length, then for the text. */
static void answer_text(drm_text *answer, const char *text) {
    size_t length = strlen(text);
    if (answer->text) memcpy(answer->text, text, answer->length < length ? answer->length : length);
    answer->length = length;
}

static uint32_t answer_action(uint32_t action, uint32_t value) {
    switch (action) {
        case 0: return chip->npu_version;
        case 1: return DRIVER_VERSION;
        case 2: return 1000000000; /* the clock, in Hz */
        case 18: return 1;         /* there is an IOMMU */
        case 19: return value;     /* sets the process's priority */
        default: return 0;
    }
}

static int device_call(unsigned command, void *argument) {
    uint32_t *words = argument;
    switch (command) {
        case DRM_VERSION: {
            drm_version *version = argument;
            version->major = 0;
            version->minor = DRIVER_VERSION / 100;
            version->patch = DRIVER_VERSION % 100;
            answer_text(&version->name, "rknpu");
            answer_text(&version->date, "0");
            answer_text(&version->description, "mock");
            return 0;
        }
        case DRM_GET_UNIQUE: answer_text(argument, "fdab0000.npu"); return 0;
        case DRM_GEM_FLINK: words[1] = words[0]; return 0;
        case DRM_HANDLE_TO_FD: return export_buffer(argument);
        case DRM_FD_TO_HANDLE: return import_buffer(argument);
        case NPU_ACTION: words[1] = answer_action(words[0], words[1]); return 0;
        case NPU_SUBMIT:
            exchange_layers(words);
            words[4] = words[3]; /* tasks done = tasks given */
            __atomic_add_fetch(&jobs, 1, __ATOMIC_RELAXED);
            return 0;
        case NPU_CREATE: return create_buffer(argument);
        case NPU_MAP: {
            npu_map *map = argument;
            map->offset = (uint64_t)map->handle * PAGE; /* map_memory turns it back */
            return find_buffer(map->handle) ? 0 : fail(ENOENT);
        }
        case NPU_DESTROY:
        case DRM_GEM_CLOSE: return release_buffer(words[0]);
        case DRM_SET_VERSION:
        case NPU_SYNC: return 0;
        default: return fail(ENOTTY);
    }
}

EXPORT int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if ((request >> 8 & 0xff) != DRM_IOCTL_TYPE || !is_device(fd)) {
        return (int)syscall(SYS_ioctl, fd, request, argument);
    }
    pthread_mutex_lock(&lock);
    rs_count(RS_COUNT_ENTER, RS_PART_IGNORED);
    int status = device_call(request & 0xff, argument);
    rs_count(RS_COUNT_LEAVE, 0);
    pthread_mutex_unlock(&lock);
    return status;
}

static void *map_memory(void *address, size_t size, int protection, int flags, int fd, off64_t offset) {
    if (is_device(fd)) {
        pthread_mutex_lock(&lock);
        const buffer *mapped = find_buffer((uint64_t)offset / PAGE);
        fd = mapped ? mapped->fd : -1;
        offset = 0;
        pthread_mutex_unlock(&lock);
    }
#ifdef SYS_mmap2
    return (void *)syscall(SYS_mmap2, address, size, protection, flags, fd, (long)(offset / PAGE));
#else
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
#endif
}

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    return map_memory(address, size, protection, flags, fd, offset);
}

EXPORT void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset) {
    return map_memory(address, size, protection, flags, fd, offset);
}

/* ---- Paths ---- */

static int under(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

static int is_device_path(const char *path) {
    return strcmp(path, "/dev/dri/card0") == 0 || strcmp(path, "/dev/dri/renderD128") == 0;
}

static int is_hidden(const char *path) {
    return under(path, "/dev/dri") || under(path, "/dev/rknpu") || under(path, "/dev/dma_heap");
}

static int is_chip_name(const char *path) {
    return strcmp(path, "/proc/device-tree/compatible") == 0 ||
           strcmp(path, "/sys/firmware/devicetree/base/compatible") == 0;
}

static int open_device(void) {
    pthread_mutex_lock(&lock);
    if (device < 0) device = new_memfd("rknpu");
    pthread_mutex_unlock(&lock);
    return fcntl(device, F_DUPFD_CLOEXEC, 0);
}

static int open_chip_name(void) {
    char name[32];
    int size = snprintf(name, sizeof name, "rockchip,%s", chip->name) + 1;
    int fd = new_memfd("compatible");
    if (fd >= 0 && pwrite(fd, name, (size_t)size, 0) != size) {
        close(fd);
        return fail(EIO);
    }
    return fd;
}

static int open_path(const char *path, int flags, va_list arguments) {
    if (is_device_path(path)) return open_device();
    if (is_hidden(path)) return fail(ENOENT);
    if (is_chip_name(path)) return open_chip_name();
    int has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    return openat(AT_FDCWD, path, flags, has_mode ? va_arg(arguments, int) : 0);
}

EXPORT int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int fd = open_path(path, flags, arguments);
    va_end(arguments);
    return fd;
}

EXPORT int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int fd = open_path(path, flags | O_LARGEFILE, arguments);
    va_end(arguments);
    return fd;
}

EXPORT FILE *fopen(const char *path, const char *mode) {
    return is_chip_name(path) ? fdopen(open_chip_name(), "r") : NEXT(fopen)(path, mode);
}

/* stat, as programs built against glibc before 2.33 call it. libdrm makes a node that stat does not find,
 * so every node is found, with the numbers that it expects. */
EXPORT int __xstat(int version, const char *path, struct stat *status) {
    extern int __fxstatat(int, int, const char *, struct stat *, int);
    if (!under(path, "/dev/dri")) return __fxstatat(version, AT_FDCWD, path, status, 0);
    const char *number = strpbrk(path, "0123456789");
    *status = (struct stat){.st_mode = number ? S_IFCHR | 0666 : S_IFDIR | 0755};
    if (number) status->st_rdev = makedev(DRM_MAJOR, (unsigned)atoi(number));
    return 0;
}

EXPORT int __xmknod(int version, const char *path, mode_t mode, dev_t *number) {
    extern int __xmknodat(int, int, const char *, mode_t, dev_t *);
    return is_hidden(path) ? fail(EPERM) : __xmknodat(version, AT_FDCWD, path, mode, number);
}

EXPORT int mkdir(const char *path, mode_t mode) {
    return is_hidden(path) ? fail(EPERM) : mkdirat(AT_FDCWD, path, mode);
}

EXPORT int chmod(const char *path, mode_t mode) {
    return is_hidden(path) ? 0 : fchmodat(AT_FDCWD, path, mode, 0);
}

EXPORT int chown(const char *path, uid_t user, gid_t group) {
    return is_hidden(path) ? 0 : fchownat(AT_FDCWD, path, user, group, 0);
}

EXPORT int remove(const char *path) { return is_hidden(path) ? fail(EPERM) : NEXT(remove)(path); }
