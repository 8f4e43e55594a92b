/* threads (MODEL PLUGIN)...: two threads for each pair, which all at once load a plugin, run it and unload
 * it, twice. The input is 0, 1, 2, ... Each thread prints its model's number and the sum of the output. */
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "rknn_abi.h"

enum { MOST_THREADS = 32, RUNS = 5 };
static pthread_barrier_t together;
static char **pairs;
static int n_pairs;

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "failed: %s\n", #condition), exit(1)

static void *work(void *argument) {
    const int number = (int)(intptr_t)argument % n_pairs;
    rknn_context context, twin;
    CHECK(rknn_init(&context, pairs[2 * number], 0, 0, NULL) == 0);
    void *plugin = dlopen(pairs[2 * number + 1], RTLD_NOW | RTLD_LOCAL);
    CHECK(plugin);
    rknn_custom_op *op = ((get_custom_op_func)dlsym(plugin, "get_custom_op"))();
    pthread_barrier_wait(&together);
    CHECK(rknn_register_custom_ops(context, op, 1) == 0);
    CHECK(rknn_register_custom_ops(context, op, 1) == 0);
    CHECK(rknn_dup_context(&context, &twin) == 0);
    CHECK(rknn_destroy(context) == 0);

    uint8_t data[1024];
    for (size_t i = 0; i < sizeof data; i++) data[i] = (uint8_t)i;
    rknn_input input = {.buf = data, .size = sizeof data, .type = RKNN_TENSOR_UINT8};
    rknn_output output = {.want_float = 1};
    CHECK(rknn_inputs_set(twin, 1, &input) == 0);
    for (int run = 0; run < RUNS; run++) CHECK(rknn_run(twin, NULL) == 0);
    CHECK(rknn_outputs_get(twin, 1, &output, NULL) == 0);
    double sum = 0;
    for (size_t i = 0; i < output.size / sizeof(float); i++) sum += ((float *)output.buf)[i];
    printf("%d %.0f\n", number, sum);
    rknn_outputs_release(twin, 1, &output);
    CHECK(rknn_destroy(twin) == 0);
    dlclose(plugin);
    return NULL;
}

int main(int argc, char **argv) {
    pairs = argv + 1;
    n_pairs = (argc - 1) / 2;
    const int n_threads = 2 * n_pairs;
    CHECK(n_threads <= MOST_THREADS);
    signal(SIGINT, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    pthread_barrier_init(&together, NULL, n_threads);
    /* In the second round, the thread that started Python is gone. */
    for (int round = 0; round < 2; round++) {
        pthread_t threads[MOST_THREADS];
        for (intptr_t i = 0; i < n_threads; i++)
            CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
        for (int i = 0; i < n_threads; i++) pthread_join(threads[i], NULL);
    }
    const int kept = signal(SIGINT, SIG_DFL) == SIG_DFL && signal(SIGPIPE, SIG_DFL) == SIG_DFL;
    printf("signals %s, locale %s\n", kept ? "kept" : "taken", setlocale(LC_ALL, NULL));
    return 0;
}
