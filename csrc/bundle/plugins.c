/* Loading a bundle's plugins. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "bundle.h"

/* dlopen knows a library by its path, and would hand out the old code for a file that has been replaced. */
typedef struct loaded {
    struct loaded *next;
    void *library;
    rs_digest digest;
} loaded;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static loaded *libraries;

static bool is_current(void *library, rs_digest digest) {
    pthread_mutex_lock(&lock);
    loaded *known = libraries;
    while (known && known->library != library) known = known->next;
    if (!known && (known = malloc(sizeof *known))) {
        *known = (loaded){libraries, library, digest};
        libraries = known;
    }
    const bool current = !known || strcmp(known->digest.hex, digest.hex) == 0;
    pthread_mutex_unlock(&lock);
    return current;
}

static bool load(const rs_bundle *bundle, rs_json plugin, rknn_custom_op *op, rs_reason *why) {
    char name[RS_PATH_BYTES], path[RS_PATH_BYTES];
    rs_json_text(rs_json_member(plugin, "file"), name, sizeof name);
    if (!rs_bundle_path(bundle, name, path, why)) return false;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return rs_fail(why, "%s: cannot be loaded (%s). Build it for " RS_ARCH ".", path, dlerror());
    if (!is_current(library, rs_bundle_listed(bundle, name)))
        return rs_fail(why, "%s: was replaced after this process had loaded it. Start the process again.",
                       path);
    const get_custom_op_func get_op = (get_custom_op_func)dlsym(library, "get_rknn_custom_op");
    const rknn_custom_op *found = get_op ? get_op() : NULL;
    if (!found || !rs_json_is(rs_json_member(plugin, "op_type"), found->op_type))
        return rs_fail(why, "%s: is not the plugin of the op that the manifest names. Run rknn-sobel deploy "
                       "again.", path);
    *op = *found;
    return true;
}

bool rs_bundle_load_plugins(rs_bundle *bundle, rs_reason *why) {
    rknn_custom_op *op = bundle->ops = calloc(bundle->n_plugins + 1, sizeof *op);
    if (!op) return rs_fail(why, "out of memory.");
    for (rs_json plugin = rs_json_first(bundle->plugins); plugin; plugin = rs_json_next(plugin))
        if (!load(bundle, plugin, op++, why)) return false;
    return true;
}

int rs_op_of_node(const rknn_custom_op *ops, uint32_t count, rknn_custom_op_context *node,
                  __typeof__(rknn_custom_op_get_op_attr) *get_op_attr) {
    rknn_custom_op_attr name = {0}; /* as cstSobel:sobel0, with no NUL */
    get_op_attr(node, "name", &name);
    for (uint32_t i = 0; name.data && i < count; i++) {
        const size_t length = strlen(ops[i].op_type);
        const char *text = name.data;
        if (name.n_elems > length && text[length] == ':' && memcmp(text, ops[i].op_type, length) == 0)
            return (int)i;
    }
    return -1;
}
