/* Camera frames to objects, on all three NPU cores.
 *
 *     cc detect.c -I BUNDLE/include -I KERNELS -L BUNDLE/lib -L KERNELS -lrs_bundle -lrknnrt \
 *         -lnv12torgb -lletterbox -ldecode -lpthread -lm -o detect
 *     CAMERA | LD_LIBRARY_PATH=BUNDLE/lib:KERNELS ./detect BUNDLE WIDTH HEIGHT
 *
 * stdin has raw NV12 frames. KERNELS is the folder of the three standalone kernels: see docs/board.md.
 */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "decode.h"
#include "letterbox.h"
#include "nv12torgb.h"
#include "rknn_abi.h" /* or Rockchip's rknn_api.h */
#include "rs_bundle.h"

enum { CORES = 3 };

static int width, height;

/* Each thread takes the next frame, and prints when the frames before it are done. */
static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER, printing = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn = PTHREAD_COND_INITIALIZER;
static long frames_read, frames_printed;

static void require(int status, const char *failure) {
    if (status == 0) return;
    fprintf(stderr, "detect: %s\n", failure);
    exit(1);
}

static size_t allocate(rs_array *array, size_t item_size) {
    size_t bytes = item_size;
    for (int axis = 0; axis < array->rank; axis++) bytes *= (size_t)array->shape[axis];
    require(!(array->data = malloc(bytes)), "out of memory");
    return bytes;
}

/* The frame's number, or -1 after the last. */
static long read_frame(void *frame, size_t bytes) {
    pthread_mutex_lock(&reading);
    const long number = fread(frame, 1, bytes, stdin) == bytes ? frames_read++ : -1;
    pthread_mutex_unlock(&reading);
    return number;
}

static void print_objects(long number, const rs_array *objects, int size) {
    const double scale = fmin((double)size / width, (double)size / height);
    const int margin[2] = {(size - (int)rint(width * scale)) / 2, (size - (int)rint(height * scale)) / 2};
    const float(*rows)[6] = objects->data;
    pthread_mutex_lock(&printing);
    while (frames_printed != number) pthread_cond_wait(&turn, &printing);
    for (int i = 0; i < objects->shape[0] && rows[i][4] > 0; i++) {
        printf("frame %ld: class %.0f, score %.2f, at", number, rows[i][5], rows[i][4]);
        for (int k = 0; k < 4; k++) printf(" %.0f", (rows[i][k] - margin[k % 2]) / scale);
        putchar('\n');
    }
    frames_printed++;
    pthread_cond_broadcast(&turn);
    pthread_mutex_unlock(&printing);
}

static void *work(void *argument) {
    const rknn_context context = *(rknn_context *)argument;
    rknn_tensor_attr result = {.index = 0};
    require(rknn_query(context, RKNN_QUERY_OUTPUT_ATTR, &result, sizeof result), "the model has no output");

    /* A frame whose rows are padded would have .strides = {pitch} in both planes. */
    rs_array frame = {NULL, RS_UINT8, 2, {height * 3 / 2, width}};
    const size_t frame_bytes = allocate(&frame, 1);
    const rs_array luma = {frame.data, RS_UINT8, 2, {height, width}};
    const rs_array chroma = {(char *)frame.data + height * width, RS_UINT8, 3, {height / 2, width / 2, 2}};
    rs_array rgb = {NULL, RS_UINT8, 3, {height, width, 3}}, square = {0}, objects = {0};
    rs_array head = {NULL, RS_FLOAT32, 3, {1, result.dims[1], result.dims[2]}};
    rs_error error;
    require(letterbox_shapes(&rgb, &square, NULL, &error), error.text);
    require(decode_shapes(&head, &objects, NULL, &error), error.text);
    allocate(&rgb, 1);
    allocate(&objects, sizeof(float));
    rknn_input input = {.size = allocate(&square, 1), .type = RKNN_TENSOR_UINT8, .fmt = RKNN_TENSOR_NHWC};
    rknn_output output = {.size = allocate(&head, sizeof(float)), .want_float = 1, .is_prealloc = 1};
    input.buf = square.data, output.buf = head.data;

    for (long number; (number = read_frame(frame.data, frame_bytes)) >= 0;) {
        require(nv12torgb_run(&luma, &chroma, &rgb, NULL, &error), error.text);
        require(letterbox_run(&rgb, &square, NULL, &error), error.text);
        require(rknn_inputs_set(context, 1, &input) || rknn_run(context, NULL), "the model failed");
        require(rknn_outputs_get(context, 1, &output, NULL), "the output cannot be read");
        rknn_outputs_release(context, 1, &output);
        require(decode_run(&head, &objects, NULL, &error), error.text);
        print_objects(number, &objects, (int)square.shape[0]);
    }
    free(frame.data), free(rgb.data), free(square.data), free(head.data), free(objects.data);
    return NULL;
}

int main(int argc, char **argv) {
    require(argc != 4, "usage: detect BUNDLE WIDTH HEIGHT");
    width = atoi(argv[2]), height = atoi(argv[3]);
    char model[4096];
    snprintf(model, sizeof model, "%s/model.rknn", argv[1]);

    rknn_context contexts[CORES];
    require(rknn_init(&contexts[0], model, 0, 0, NULL), "the model cannot be loaded");
    require(rs_register_bundle(contexts[0], argv[1]), "the bundle was refused");
    for (int core = 1; core < CORES; core++)
        require(rknn_dup_context(&contexts[0], &contexts[core]), "the context cannot be duplicated");

    pthread_t threads[CORES];
    for (int core = 0; core < CORES; core++) {
        require(rknn_set_core_mask(contexts[core], 1 << core), "this NPU has fewer cores");
        require(pthread_create(&threads[core], NULL, work, &contexts[core]), "a thread cannot be started");
    }
    for (int core = 0; core < CORES; core++) pthread_join(threads[core], NULL);
    for (int core = CORES; core-- > 0;) rknn_destroy(contexts[core]);
    return 0;
}
