/* A program that opens both the runtime and the loader with dlopen calls rknn_dup_context unseen.
 *
 * The runtime then runs `init` again on the shared nodes. So an `init` that is not part of registering gives
 * the node a token that no plugin knows, and its runs fail instead of giving zeros. A GPU op gets no such
 * `init`.
 */
#include "loader.h"

#include <pthread.h>
#include <stdlib.h>

enum { REMEMBERED = 64 };

static void *const UNKNOWN_TOKEN = (void *)UINTPTR_MAX;

/* One registration at a time. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static const rs_bundle *bundle_now;
static bool is_repeat, met_shared_node;
static pthread_t registrar; /* atomic; 0 between registrations */

static int guard_init(rknn_custom_op_context *node, rknn_custom_op_tensor *inputs, uint32_t n_inputs,
                      rknn_custom_op_tensor *outputs, uint32_t n_outputs) {
    const bool is_registering = __atomic_load_n(&registrar, __ATOMIC_RELAXED) == pthread_self();
    if (is_registering && (!node->priv_data || (is_repeat && node->priv_data != UNKNOWN_TOKEN))) {
        const rknn_custom_op *ops = bundle_now->ops;
        const int at = rs_op_of_node(ops, bundle_now->n_plugins, node, rs_find_runtime(NULL)->get_op_attr);
        return at < 0 ? -1 : ops[at].init ? ops[at].init(node, inputs, n_inputs, outputs, n_outputs) : 0;
    }
    if (is_registering) met_shared_node = true;
    node->priv_data = UNKNOWN_TOKEN;
    rs_reason why;
    rs_fail(&why, "rknn_dup_context shares custom nodes, which would give zeros, so runs now fail. Link to "
            "librs_bundle.so or preload it, or make each context with rknn_init.");
    /* The runtime keeps priv_data only from an `init` that succeeds. */
    return rs_report(0, &why);
}

/* A node that has a token already is shared, unless this very context was registered before. */
static bool was_registered(rknn_context context) {
    static rknn_context latest[REMEMBERED];
    static unsigned next;
    for (unsigned i = 0; i < REMEMBERED; i++)
        if (latest[i] == context) return true;
    latest[next++ % REMEMBERED] = context;
    return false;
}

int rs_register_guarded(const rs_runtime *runtime, rknn_context context, const rs_bundle *bundle) {
    rknn_custom_op *ops = calloc(bundle->n_plugins, sizeof *ops);
    if (!ops) return RKNN_ERR_MALLOC_FAIL;
    for (uint32_t i = 0; i < bundle->n_plugins; i++) ops[i] = bundle->ops[i], ops[i].init = guard_init;

    pthread_mutex_lock(&turn);
    bundle_now = bundle, is_repeat = was_registered(context), met_shared_node = false;
    __atomic_store_n(&registrar, pthread_self(), __ATOMIC_RELAXED);
    const int status = runtime->register_custom_ops(context, ops, bundle->n_plugins);
    __atomic_store_n(&registrar, 0, __ATOMIC_RELAXED);
    const bool is_shared = met_shared_node;
    pthread_mutex_unlock(&turn);
    free(ops);
    return is_shared ? RKNN_ERR_FAIL : status;
}
