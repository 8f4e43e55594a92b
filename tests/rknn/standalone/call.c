/* A C program on Sobel8 and Letterbox.   call HEIGHT WIDTH X.bin EDGES.bin SQUARE.bin
 *
 * Each runs on dense arrays, and on padded rows that lie bottom up, and the results must agree.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "letterbox.h"
#include "sobel8.h"

#define CHECK(condition) \
    if (!(condition)) exit(fprintf(stderr, "line %d: %s\n", __LINE__, error.text) ? 1 : 2)

static rs_error error;

static size_t row_bytes(const rs_array *a) { return (size_t)(a->shape[1] * (a->rank > 2 ? a->shape[2] : 1)); }

static char *row(const rs_array *a, int at) {
    return (char *)a->data + at * (a->strides[0] ? a->strides[0] : (int64_t)row_bytes(a));
}

static rs_array dense(rs_array a) {
    a.data = malloc((size_t)a.shape[0] * row_bytes(&a));
    return a;
}

static rs_array padded(rs_array a) {
    const size_t pitch = row_bytes(&a) + 13, bytes = (size_t)a.shape[0] * pitch;
    a.data = (char *)memset(malloc(bytes), 7, bytes) + bytes - pitch;
    a.strides[0] = -(int64_t)pitch;
    return a;
}

static void save(rs_array plain, rs_array other, const char *path) {
    FILE *file = fopen(path, "wb");
    const size_t bytes = row_bytes(&plain);
    for (int at = 0; at < plain.shape[0]; at++) {
        CHECK(memcmp(row(&plain, at), row(&other, at), bytes) == 0 && row(&other, at)[bytes] == 7);
        fwrite(row(&plain, at), 1, bytes, file);
    }
    fclose(file);
    free(plain.data), free(row(&other, (int)other.shape[0] - 1));
}

static void misuse(const rs_array x, const rs_array y) {
#define REFUSED(status, which, change)                                                   \
    {                                                                                    \
        rs_array arrays[2] = {x, y}, *a = &arrays[which];                                \
        change;                                                                          \
        CHECK(sobel8_run(arrays, arrays + 1, NULL, &error) == status && *error.text);    \
        CHECK(sobel8_run(arrays, arrays + 1, NULL, NULL) == status && puts(error.text)); \
    }
    for (int which = 0; which < 2; which++) {
        REFUSED(RS_ERROR_NULL, which, a->data = NULL);
        REFUSED(RS_ERROR_DTYPE, which, a->dtype = RS_INT8);
        REFUSED(RS_ERROR_DTYPE, which, a->dtype = (rs_dtype)0);
        REFUSED(RS_ERROR_SHAPE, which, a->rank = 9);
        REFUSED(RS_ERROR_SHAPE, which, a->rank = -1);
        REFUSED(RS_ERROR_SHAPE, which, a->rank = 1);
        REFUSED(RS_ERROR_SHAPE, which, a->shape[0] = 0);
        REFUSED(RS_ERROR_SHAPE, which, a->shape[0] = 2);
        REFUSED(RS_ERROR_SHAPE, which, a->shape[0] = INT64_MAX);
        REFUSED(RS_ERROR_SHAPE, which, a->shape[0] += (int64_t)1 << 32);
        REFUSED(RS_ERROR_STRIDES, which, a->strides[0] = INT64_MIN);
        REFUSED(RS_ERROR_STRIDES, which, a->strides[1] = INT64_MAX / 2);
    }
    REFUSED(RS_ERROR_SHAPE, 0, a->shape[2] = 4);
    REFUSED(RS_ERROR_STRIDES, 1, a->strides[0] = 3);
    REFUSED(RS_ERROR_STRIDES, 1, a->data = (char *)x.data + 5);
    sobel8_options options = sobel8_defaults();
    options.threads = -1;
    CHECK(sobel8_run(&x, &y, &options, &error) == RS_ERROR_OPTION);
    CHECK(sobel8_run(NULL, &y, NULL, &error) == RS_ERROR_NULL &&
          sobel8_run(&x, NULL, NULL, &error) == RS_ERROR_NULL);
}

int main(int argc, char **argv) {
    CHECK(argc == 6);
    const int height = atoi(argv[1]), width = atoi(argv[2]);
    const rs_array picture = {NULL, RS_UINT8, 3, {height, width, 3}, {0}}, x = dense(picture),
                   turned = padded(picture);
    FILE *file = fopen(argv[3], "rb");
    for (int at = 0; at < height; at++) {
        CHECK(fread(row(&x, at), 3, (size_t)width, file) == (size_t)width);
        memcpy(row(&turned, at), row(&x, at), row_bytes(&x));
    }
    fclose(file);

    rs_array shape = {NULL, RS_UINT8, 2, {height - 2, width - 2}, {0}}, y = dense(shape),
             other = padded(shape);
    misuse(x, y);
    CHECK(!sobel8_run(&x, &y, NULL, &error) && !sobel8_run(&turned, &other, NULL, &error) && !*error.text);
    save(y, other, argv[4]);

    letterbox_options options = letterbox_defaults();
    options.threads = 3;
    CHECK(letterbox_shapes(&picture, &shape, &options, &error) == RS_OK);
    y = dense(shape), other = padded(shape);
    CHECK(!letterbox_run(&x, &y, &options, &error) && !letterbox_run(&turned, &other, NULL, &error));
    save(y, other, argv[5]);
    free(x.data), free(row(&turned, height - 1));
    return 0;
}
