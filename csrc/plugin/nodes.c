/* The nodes that init has seen.
 *
 * priv_data holds a token, not a pointer: the runtime copies it to a duplicated context, and destroys each
 * copy. A token that is no longer listed is harmless, and a node is freed only once no call holds it.
 */
#include <pthread.h>
#include <stdlib.h>

#include "shim.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static rs_node *listed;
static uintptr_t last_token;

/* The link that points to the token's node, or the list's end. Needs the lock. */
static rs_node **link_to(void *token) {
    rs_node **link = &listed;
    while (*link && (*link)->token != (uintptr_t)token) link = &(*link)->next;
    return link;
}

/* Needs the lock. The list counts as a user. */
static void add(rs_node *node, uintptr_t token) {
    node->token = token;
    node->users++;
    node->next = listed;
    listed = node;
}

rs_node *rs_node_create(void) {
    rs_node *node = calloc(1, sizeof *node);
    if (node && rs_gpu_create(&node->gpu)) {
        node->users = 1;
        return node;
    }
    free(node);
    return NULL;
}

void *rs_node_list(rs_node *node) {
    pthread_mutex_lock(&lock);
    add(node, ++last_token);
    pthread_mutex_unlock(&lock);
    return (void *)node->token;
}

void rs_node_relist(rs_node *node, void *token) {
    pthread_mutex_lock(&lock);
    if (!*link_to(token)) add(node, (uintptr_t)token);
    pthread_mutex_unlock(&lock);
}

rs_node *rs_node_hold(void *token) {
    pthread_mutex_lock(&lock);
    rs_node *node = *link_to(token);
    if (node) node->users++;
    pthread_mutex_unlock(&lock);
    return node;
}

void rs_node_release(rs_node *node) {
    pthread_mutex_lock(&lock);
    const bool unused = --node->users == 0;
    pthread_mutex_unlock(&lock);
    if (!unused) return;
    rs_gpu_free(node->gpu);
    rs_free_settings(&node->settings);
    free(node);
}

void rs_node_unlist(void *token) {
    pthread_mutex_lock(&lock);
    rs_node **link = link_to(token), *node = *link;
    if (node) *link = node->next;
    pthread_mutex_unlock(&lock);
    if (node) rs_node_release(node);
}

bool rs_token_was_issued(void *token) {
    pthread_mutex_lock(&lock);
    const bool issued = token && (uintptr_t)token <= last_token;
    pthread_mutex_unlock(&lock);
    return issued;
}
