/* Finding the runtime. The loader does not link to it, so that preloading it harms no other program. */
#include "loader.h"

#include <dlfcn.h>
#include <pthread.h>

#if defined(__ANDROID__)
#define DLSYM_HOME dlopen("libdl.so", RTLD_NOW)
#define DLSYM_VERSION "LIBC"
void *dlvsym(void *library, const char *name, const char *version);
#else
#define DLSYM_HOME RTLD_NEXT
#if defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define DLSYM_VERSION "GLIBC_2.17"
#else
#define DLSYM_VERSION "GLIBC_2.4"
#endif
#endif

/* A sanitizer calls this before it has set itself up. */
__attribute__((no_sanitize("address", "thread", "undefined"))) rs_dlsym *rs_real_dlsym(void) {
    static rs_dlsym *known;
    rs_dlsym *real = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!real) real = (rs_dlsym *)dlvsym(DLSYM_HOME, "dlsym", DLSYM_VERSION);
    __atomic_store_n(&known, real, __ATOMIC_RELAXED);
    return real;
}

/* A handle of the library that holds the runtime's calls. It is never closed, as we keep pointers into it. */
static void *open_home(void *scope) {
    Dl_info info;
    const void *anchor = rs_real_dlsym()(scope, "rknn_query");
    return anchor && dladdr(anchor, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

const rs_runtime *rs_find_runtime(void *hint) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static rs_runtime runtime;
    pthread_mutex_lock(&lock);
    const bool is_known = runtime.init;
    pthread_mutex_unlock(&lock);
    if (is_known) return &runtime;

    /* With no lock of ours: the caller may be a library's constructor, which holds the dynamic linker's. */
    void *library = hint ? open_home(hint) : NULL;
    if (!library) library = dlopen("librknnrt.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) library = open_home(RTLD_DEFAULT);
#define FIND(name) (library ? (__typeof__(name) *)rs_real_dlsym()(library, #name) : NULL)
    const rs_runtime found = {FIND(rknn_init), FIND(rknn_dup_context), FIND(rknn_destroy),
                              FIND(rknn_register_custom_ops), FIND(rknn_custom_op_get_op_attr)};
    dlerror(); /* a failed look-up is not the host's error */
    if (!found.init || !found.destroy) return NULL;
    pthread_mutex_lock(&lock);
    if (!runtime.init) runtime = found;
    pthread_mutex_unlock(&lock);
    return &runtime;
}
