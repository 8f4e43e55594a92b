/* An application, as Rockchip's samples write one: rknn_init, duplicates, and a thread for each context.
 *
 *   app MODEL CONTEXTS LIVES X.bin Y.bin [BUNDLE]
 *
 * X.bin holds float32 frames, and Y.bin gets their results. After each life it prints its heap and its files.
 * With BUNDLE it makes the one call: before duplicating, or afterwards on each context if LATE is set.
 *
 *   -DCALLS_LOADER   it links to the loader; otherwise it opens BUNDLE/lib/librs_bundle.so, if it is given
 * one -DOPENS_RUNTIME  it opens librknnrt.so with dlopen
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "rknn_abi.h"
#include "rs_bundle.h"

#ifdef OPENS_RUNTIME
static void *runtime;
#define API(name) ((__typeof__(name) *)dlsym(runtime, #name))
#else
#define API(name) name
#endif

#define CALL(name, ...) require(API(name)(__VA_ARGS__), #name)

static void require(int status, const char *call) {
    if (status == 0) return;
    fprintf(stderr, "app: %s returned %d\n", call, status);
    _exit(1);
}

static rknn_tensor_attr input, output;
static float *x, *y;
static long n_frames, n_contexts;
static rknn_context contexts[3];

static void *work(void *argument) {
    const rknn_context *context = argument;
    for (long frame = context - contexts; frame < n_frames; frame += n_contexts) {
        rknn_input given = {.buf = x + frame * input.n_elems, .size = 4 * input.n_elems, .fmt = input.fmt};
        rknn_output wanted = {1, 1, .buf = y + frame * output.n_elems, .size = 4 * output.n_elems};
        CALL(rknn_inputs_set, *context, 1, &given);
        CALL(rknn_run, *context, NULL);
        CALL(rknn_outputs_get, *context, 1, &wanted, NULL);
        CALL(rknn_outputs_release, *context, 1, &wanted);
    }
    return NULL;
}

static void register_bundle(rknn_context context, const char *bundle) {
#ifdef CALLS_LOADER
    __typeof__(rs_register_bundle) *call = rs_register_bundle;
#else
    char path[4096];
    snprintf(path, sizeof path, "%s/lib/librs_bundle.so", bundle);
    __typeof__(rs_register_bundle) *call =
        (__typeof__(call))dlsym(dlopen(path, RTLD_NOW), "rs_register_bundle");
#endif
    require(call(context, bundle), "rs_register_bundle");
}

static void read_frames(const char *path) {
    FILE *file = fopen(path, "rb");
    require(!file || fseek(file, 0, SEEK_END), "fopen");
    n_frames = ftell(file) / 4 / input.n_elems;
    rewind(file);
    x = calloc(n_frames, 4 * input.n_elems), y = calloc(n_frames, 4 * output.n_elems);
    require((long)fread(x, 4 * input.n_elems, n_frames, file) != n_frames, "fread");
    fclose(file);
}

static void print_usage(void) {
#ifdef __GLIBC__
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    int files = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) files++;
    closedir(folder);
    printf("usage %d %d\n", mallinfo().uordblks, files);
#endif
}

static void live(char **argv) {
    const char *bundle = argv[6];
    CALL(rknn_init, contexts, argv[1], 0, 0, NULL);
    if (bundle && !getenv("LATE")) register_bundle(*contexts, bundle);
    for (int i = 1; i < n_contexts; i++) CALL(rknn_dup_context, contexts, contexts + i);
    for (int i = 0; bundle && getenv("LATE") && i < n_contexts; i++) register_bundle(contexts[i], bundle);
    CALL(rknn_query, *contexts, RKNN_QUERY_INPUT_ATTR, &input, sizeof input);
    CALL(rknn_query, *contexts, RKNN_QUERY_OUTPUT_ATTR, &output, sizeof output);
    if (!x) read_frames(argv[4]);

    pthread_t threads[3];
    for (int i = 0; i < n_contexts; i++) pthread_create(threads + i, NULL, work, contexts + i);
    for (int i = 0; i < n_contexts; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < n_contexts; i++) CALL(rknn_destroy, contexts[i]);
    print_usage();
}

int main(int argc, char **argv) {
    require(argc < 6, "main");
#ifdef OPENS_RUNTIME
    require(!(runtime = dlopen("librknnrt.so", RTLD_NOW | RTLD_LOCAL)), "dlopen");
#endif
    n_contexts = strtol(argv[2], NULL, 10);
    for (long lives = strtol(argv[3], NULL, 10); lives > 0; lives--) live(argv);
    FILE *file = fopen(argv[5], "wb");
    fwrite(y, 4 * output.n_elems, n_frames, file);
    free(x), free(y);
    return fclose(file);
}
