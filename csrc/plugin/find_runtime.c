#define _GNU_SOURCE
#include "find_runtime.h"

#include <dlfcn.h>

static const char SYMBOL[] = "rknn_custom_op_get_op_attr";

static void *look_in(const char *library_name) {
    void *library = dlopen(library_name, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return NULL;
    void *function = dlsym(library, SYMBOL);
    dlclose(library);
    return function;
}

/* The runtime may be RTLD_LOCAL, and not the only one in the process, so the one that called comes first. */
rs_get_op_attr rs_find_get_op_attr(const void *caller) {
    Dl_info info;
    void *function = dladdr(caller, &info) && info.dli_fname ? look_in(info.dli_fname) : NULL;
    if (!function) function = dlsym(RTLD_DEFAULT, SYMBOL);
    if (!function) function = look_in("librknnrt.so");
    dlerror(); /* a failed look-up is not the host's error */
    return (rs_get_op_attr)function;
}
