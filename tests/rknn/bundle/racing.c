/* Threads that each open, register, duplicate, fail and close, all at once.   racing BUNDLE */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "rknn_abi.h"
#include "rs_bundle.h"

static void *live(void *bundle) {
    char text[4096];
    for (int life = 0; life < 25; life++) {
        rknn_context context, copy;
        snprintf(text, sizeof text, "%s/model.rknn", (char *)bundle);
        if (rknn_init(&context, text, 0, 0, NULL) || rs_register_bundle(context, bundle) ||
            rknn_dup_context(&context, &copy) || rknn_run(context, NULL) || rknn_run(copy, NULL) ||
            !rs_register_bundle(copy, "/no/such/bundle") || rknn_destroy(context) || rknn_destroy(copy))
            exit(1);
        rs_bundle_error(text, sizeof text);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(threads + i, NULL, live, argv[argc - 1]);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
