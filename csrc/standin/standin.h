/* A stand-in for librknnrt: it runs models made of custom ops, on any Linux machine.
 *
 * It copies the real runtime's awkward habits on purpose (each is marked "Habit"), so that a plugin that
 * works here works on a board. Where the real runtime would crash, it fails and says so.
 */
#ifndef RKNN_SOBEL_STANDIN_H
#define RKNN_SOBEL_STANDIN_H

#define _GNU_SOURCE
#include <stdbool.h>

#pragma GCC visibility push(default)
#include "rknn_abi.h"
/* Not in librknnrt. While `buffer` is set, this thread's first error goes there instead of to stderr. */
void rknn_standin_capture_error(char *buffer, uint32_t size);
/* Not in librknnrt. Which OpenCL device GPU ops get (its number, or part of its name), and which they got. */
int rknn_standin_choose_device(rknn_context context, const char *wanted);
int rknn_standin_device_name(rknn_context context, char *buffer, uint32_t size);
/* Not in librknnrt. How long the last run spent in `compute` callbacks, without the stand-in's own checks. */
int rknn_standin_compute_seconds(rknn_context context, double *seconds);
#pragma GCC visibility pop

/* The flags of a model and of a tensor, as rknn_sobel/rknn/standin/model.py writes them. */
enum { MODEL_NHWC_INPUTS = 1, MODEL_ANY_PREFIX = 2 };
enum { TENSOR_ROUNDED = 1, TENSOR_INT8 = 2, TENSOR_INT64 = 4, TENSOR_CONSTANT = 8, TENSOR_BLOCK_SHIFT = 8 };

/* The addresses that a node's op_ctx cycles through. */
enum { CONTEXT_SLOTS = 7 };

/* Memory between two inaccessible pages. The bytes of `pages` that are not `data` hold a pattern. */
typedef struct {
    uint8_t *pages;
    size_t pages_size;
    float *data;
    size_t size;
    int fd; /* maps `pages`, or is -1 */
} Fenced;

typedef struct {
    char name[RKNN_MAX_NAME_LEN];
    uint32_t flags;
    uint32_t n_dims;
    uint32_t dims[RKNN_MAX_DIMS];
    uint32_t n_elems;
    uint32_t block; /* C2, if the NPU keeps it as NC1HWC2 */
    float scale;
    int32_t zero_point;
    bool defined; /* an input, a constant, or the output of a node read so far */
    Fenced memory;
} Tensor;

typedef struct {
    uint32_t count;
    Tensor **items;
} TensorList;

/* The part of a node that duplicate contexts share. Its address is the node's internal_ctx. */
typedef struct {
    char op_type[RKNN_MAX_NAME_LEN];
    char name[RKNN_MAX_NAME_LEN];
    uint32_t n_attrs;
    rknn_custom_op_attr *attrs;
    void *_Atomic priv_data;
    _Atomic uint32_t users;
} Shared;

typedef struct {
    Shared *shared;
    TensorList inputs, outputs;

    rknn_custom_op op; /* it has no callback until one is registered */
    int init_status;
    void *cl_kernel;
    bool has_run;
    rknn_custom_op_tensor *arguments;
    Fenced *native; /* of each argument, if the op has compute_native */
    rknn_custom_op_context slots[CONTEXT_SLOTS];
    uint32_t next_slot;
} Node;

typedef struct {
    char wanted[RKNN_MAX_NAME_LEN], name[RKNN_MAX_NAME_LEN];
    void *device, *context, *queue;
} Gpu;

typedef struct Model {
    uint8_t *file;
    size_t file_size;
    uint32_t flags;
    uint32_t offset; /* bytes between every tensor's virt_addr and its data */
    uint32_t n_tensors, n_nodes;
    Tensor *tensors;
    Node *nodes;
    TensorList inputs, outputs;
    Gpu gpu;
    bool was_duplicated;
    double compute_seconds;
    /* Each size of a model is a Model with nodes of its own. The first has the handle, and knows the choice.
     */
    struct Model *next_size, *chosen_size;

    rknn_context handle;
    struct Model *next;
} Model;

/* api.c. Reports an error and returns `code`. */
int fail(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* model.c */
int model_load(const void *file, size_t size, Model **result);
void model_free(Model *model);
void shared_release(Shared *shared);

/* sizes.c */
int sizes_query(const Model *first, rknn_input_range *range);
int sizes_choose(Model *first, uint32_t n_inputs, const rknn_tensor_attr *attrs);

/* fence.c */
bool fence_create(Fenced *memory, size_t size, size_t offset, bool with_fd);
bool fence_is_intact(const Fenced *memory);
void fence_restore(Fenced *memory);
void fence_free(Fenced *memory);

/* tensor.c */
void tensor_describe(const Tensor *tensor, uint32_t index, rknn_tensor_attr *attr);
/* As the application sees it. */
void tensor_describe_input(const Model *model, uint32_t index, rknn_tensor_attr *attr);
int tensor_set(Tensor *tensor, const rknn_input *input, bool nhwc_only);
/* To float16 or int8, if the model keeps it so. */
void tensor_round(Tensor *tensor);
/* 0 for a type that cannot be converted. */
size_t tensor_item_size(rknn_tensor_type type);

/* native.c */
uint64_t native_size(const Tensor *tensor);
/* Changes what tensor_describe gave. */
void native_describe(const Tensor *tensor, rknn_tensor_attr *attr);
void native_round_to_int8(Tensor *tensor);
void native_fill(const Tensor *tensor, Fenced *copy, bool is_input);
/* False unless the spare lanes and the padding are zero, as the runtime leaves them after `compute`. */
bool native_read(Tensor *tensor, Fenced *copy);

/* node.c */
int node_register(Model *model, Node *node, const rknn_custom_op *op);
void node_unregister(Node *node);
int node_share(Model *model, Node *node, const Node *original);
int node_run(Model *model, Node *node);
void node_destroy(Model *model, Node *node);

/* gpu.c */
int gpu_check_process(void);
int gpu_build_kernel(Gpu *gpu, const rknn_custom_op *op, void **kernel);
void gpu_retain(const Gpu *gpu);
void gpu_retain_kernel(void *kernel);
void gpu_release_kernel(void *kernel);
void gpu_deliver_late(const Gpu *gpu, Fenced *memory);
void gpu_finish(const Gpu *gpu);
void gpu_release(Gpu *gpu);

/* api.c. A whole file with a NUL after it, for the caller to free, or NULL. */
char *read_file(const char *path, size_t *size);

#endif
