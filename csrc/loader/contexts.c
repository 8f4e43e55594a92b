/* The contexts that the hooks have seen, and registering a bundle on one. */
#include "loader.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "rs_bundle.h"

/* Flags of rknn_init. */
enum {
    OUTSIDE_MEMORY = 0x10,
    SHARED_WEIGHTS = 0x20,
    ONLY_FOR_QUERIES = 0x100,
    OUTSIDE_INTERNALS = 0x200,
    KEEPS_THE_BUFFER = 0x10000,
};

typedef struct record {
    struct record *next;
    rknn_context context;
    uint32_t flag;
    rs_digest model;            /* empty if it could not be read */
    bool shares_nodes;          /* it is one of a pair that the runtime has duplicated */
    char folder[RS_PATH_BYTES]; /* of the bundle whose plugins it has, or empty */
} record;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static record *records;
static rs_reason last_failure;
static char *preloaded;

/* Now, since the program may change its folder or its environment. */
__attribute__((constructor)) static void read_environment(void) {
    const char *folder = getenv("RKNN_SOBEL_BUNDLE");
    if (folder && *folder && !(preloaded = realpath(folder, NULL))) preloaded = strdup(folder);
}

int rs_report(int code, const rs_reason *why) {
    pthread_mutex_lock(&lock);
    last_failure = *why;
    pthread_mutex_unlock(&lock);
    fprintf(stderr, "rs_bundle: %s\n", why->text);
    return code;
}

static int refuse(int code, const char *text) {
    rs_reason why;
    rs_fail(&why, "%s", text);
    return rs_report(code, &why);
}

void rs_bundle_error(char *buffer, size_t size) {
    pthread_mutex_lock(&lock);
    if (buffer) snprintf(buffer, size, "%s", last_failure.text);
    pthread_mutex_unlock(&lock);
}

/* ---- Records. They are handed out as copies, so that no lock is held while the runtime works. ---- */

static record **link_to(rknn_context context) {
    record **link = &records;
    while (*link && (*link)->context != context) link = &(*link)->next;
    return link;
}

static bool recall(rknn_context context, record *copy) {
    pthread_mutex_lock(&lock);
    const record *found = *link_to(context);
    if (found) *copy = *found;
    pthread_mutex_unlock(&lock);
    return found;
}

static bool remember(const record *facts) {
    pthread_mutex_lock(&lock);
    record **link = link_to(facts->context), *next = *link ? (*link)->next : NULL;
    record *kept = *link ? *link : (*link = malloc(sizeof **link));
    if (kept) *kept = *facts, kept->next = next;
    pthread_mutex_unlock(&lock);
    return kept;
}

static void forget(rknn_context context) {
    pthread_mutex_lock(&lock);
    record **link = link_to(context), *found = *link;
    if (found) *link = found->next;
    pthread_mutex_unlock(&lock);
    free(found);
}

/* ---- Registering ---- */

static int no_runtime(void) {
    return refuse(RKNN_ERR_FAIL, "librknnrt.so is not in this process. Link with -lrknnrt.");
}

static bool is_model_of(const rs_bundle *bundle, rs_digest model) {
    return strcmp(model.hex, rs_bundle_listed(bundle, RS_MODEL_FILE).hex) == 0;
}

static bool suits(const record *facts, const rs_bundle *bundle, rs_reason *why) {
    if (*facts->model.hex && !is_model_of(bundle, facts->model))
        return rs_fail(why, "%s: the context was made from another model than this bundle's " RS_MODEL_FILE
                       ". Give that file to rknn_init.", bundle->folder);
    if (facts->shares_nodes && bundle->n_plugins)
        return rs_fail(why, "%s: the context shares its custom nodes with a duplicate, and would give zeros. "
                       "Call rs_register_bundle before rknn_dup_context.", bundle->folder);
    return true;
}

/* `facts` is NULL for a context that the hooks have not seen. */
static int register_on(const rs_runtime *runtime, rknn_context context, record *facts, rs_bundle *bundle) {
    rs_reason why;
    if (!rs_bundle_check(bundle, &why) || !rs_bundle_check_plugins(bundle, &why) ||
        (facts && !suits(facts, bundle, &why)) || !rs_bundle_load_plugins(bundle, &why))
        return rs_report(RKNN_ERR_MODEL_INVALID, &why);
    if (bundle->n_plugins == 0) return RKNN_SUCC;
    if (!runtime->register_custom_ops || !runtime->get_op_attr)
        return refuse(RKNN_ERR_FAIL,
                      "this librknnrt.so is too old, as it has no custom ops. Use 1.6.0 or later.");

    const int status = facts ? runtime->register_custom_ops(context, bundle->ops, bundle->n_plugins)
                             : rs_register_guarded(runtime, context, bundle);
    if (status != RKNN_SUCC) {
        rs_fail(&why,
                "%s: rknn_register_custom_ops returned %d. Give a context that rknn_init made from this "
                "bundle's " RS_MODEL_FILE ".",
                bundle->folder, status);
        return rs_report(status, &why);
    }
    if (facts) snprintf(facts->folder, sizeof facts->folder, "%s", bundle->folder);
    return !facts || remember(facts) ? RKNN_SUCC : refuse(RKNN_ERR_MALLOC_FAIL, "out of memory.");
}

int rs_register_bundle(uintptr_t context, const char *dir) {
    if (!context || !dir)
        return refuse(RKNN_ERR_PARAM_INVALID,
                      "rs_register_bundle takes a context from rknn_init, and a folder.");
    const rs_runtime *runtime = rs_find_runtime(NULL);
    if (!runtime) return no_runtime();
    record facts;
    rs_bundle bundle;
    rs_reason why;
    const int status = rs_bundle_open(&bundle, dir, &why)
                           ? register_on(runtime, context, recall(context, &facts) ? &facts : NULL, &bundle)
                           : rs_report(RKNN_ERR_MODEL_INVALID, &why);
    rs_bundle_close(&bundle);
    return status;
}

/* ---- The hooks ---- */

/* rknn_init, then the plugins of `bundle` unless it is NULL. A context that lacks its plugins is not kept. */
static int create(const rs_runtime *runtime, rknn_context *context, record *facts, rs_bundle *bundle,
                  void *model, uint32_t size, void *extend) {
    int status = runtime->init(context, model, size, facts->flag, extend);
    if (status != RKNN_SUCC) return status;
    facts->context = *context;
    if (!remember(facts))
        status = refuse(RKNN_ERR_MALLOC_FAIL, "out of memory.");
    else if (bundle)
        status = register_on(runtime, *context, facts, bundle);
    if (status != RKNN_SUCC) {
        rs_hook_destroy(*context);
        *context = 0;
    }
    return status;
}

/* An altered model.rknn counts too, so that it is refused by name. */
static bool is_meant(const rs_bundle *bundle, rs_digest model, uint32_t size) {
    char path[RS_PATH_BYTES];
    rs_reason why;
    struct stat status;
    if (is_model_of(bundle, model)) return true;
    return *model.hex && rs_bundle_path(bundle, RS_MODEL_FILE, path, &why) && stat(path, &status) == 0 &&
           (size == 0 || (uint64_t)status.st_size == size) &&
           strcmp(rs_digest_of_file(path).hex, model.hex) == 0;
}

int rs_hook_init(rknn_context *context, void *model, uint32_t size, uint32_t flag, void *extend) {
    const rs_runtime *runtime = rs_find_runtime(NULL);
    if (!runtime) return no_runtime();
    if (!context || !model) return runtime->init(context, model, size, flag, extend);
    record facts = {.flag = flag, .model = size ? rs_digest_of(model, size) : rs_digest_of_file(model)};
    if (!preloaded || flag & ONLY_FOR_QUERIES)
        return create(runtime, context, &facts, NULL, model, size, extend);

    /* With no manifest to go by, any model may be the one that was meant. */
    rs_bundle bundle;
    rs_reason why;
    const int status =
        rs_bundle_open(&bundle, preloaded, &why)
            ? create(runtime, context, &facts, is_meant(&bundle, facts.model, size) ? &bundle : NULL, model,
                     size, extend)
            : rs_report(RKNN_ERR_MODEL_INVALID, &why);
    rs_bundle_close(&bundle);
    return status;
}

/* The duplicate is a context of its own, from the bundle's file. */
static int duplicate(const rs_runtime *runtime, record *facts, rknn_context *copy) {
    if (facts->flag & (OUTSIDE_MEMORY | SHARED_WEIGHTS | OUTSIDE_INTERNALS) || !*facts->model.hex)
        return refuse(RKNN_ERR_PARAM_INVALID,
                      "a context with custom ops cannot be duplicated if its memory or "
                      "its model comes from outside. Make each context with rknn_init.");
    facts->flag &= ~(uint32_t)KEEPS_THE_BUFFER;
    rs_bundle bundle;
    rs_reason why;
    uint32_t size = 0;
    void *model = rs_bundle_open(&bundle, facts->folder, &why) && suits(facts, &bundle, &why)
                      ? rs_bundle_read(&bundle, RS_MODEL_FILE, &size, &why)
                      : NULL;
    const int status = model ? create(runtime, copy, facts, &bundle, model, size, NULL)
                             : rs_report(RKNN_ERR_MODEL_INVALID, &why);
    free(model);
    rs_bundle_close(&bundle);
    return status;
}

int rs_hook_dup_context(rknn_context *original, rknn_context *copy) {
    const rs_runtime *runtime = rs_find_runtime(NULL);
    if (!runtime || !runtime->dup_context) return no_runtime();
    record facts;
    if (!original || !copy || !recall(*original, &facts)) return runtime->dup_context(original, copy);
    if (*facts.folder) return duplicate(runtime, &facts, copy);
    const int status = runtime->dup_context(original, copy);
    if (status != RKNN_SUCC) return status;
    facts.shares_nodes = true;
    remember(&facts);
    facts.context = *copy;
    remember(&facts);
    return status;
}

int rs_hook_destroy(rknn_context context) {
    const rs_runtime *runtime = rs_find_runtime(NULL);
    if (!runtime) return no_runtime();
    forget(context); /* first: the runtime may give the same handle to another thread at once */
    return runtime->destroy(context);
}
