/* The binary interface of librknnrt, as far as custom ops and their hosts need it.
 *
 * It is the same in runtimes 1.6.0 to 2.3.2. The names are those of Rockchip's SDK, so code written
 * against this file also compiles against rknn_api.h and rknn_custom_op.h. Include one or the other.
 */
#ifndef RKNN_SOBEL_ABI_H
#define RKNN_SOBEL_ABI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RKNN_CUSTOM_OP_EXPORT __attribute__((visibility("default")))

/* The Python bindings read the text between the two cffi marks, so it holds only plain declarations
 * and integer #defines. */
/* cffi: begin */

#define RKNN_SUCC 0
#define RKNN_ERR_FAIL -1
#define RKNN_ERR_TIMEOUT -2
#define RKNN_ERR_DEVICE_UNAVAILABLE -3
#define RKNN_ERR_MALLOC_FAIL -4
#define RKNN_ERR_PARAM_INVALID -5
#define RKNN_ERR_MODEL_INVALID -6
#define RKNN_ERR_CTX_INVALID -7
#define RKNN_ERR_INPUT_INVALID -8
#define RKNN_ERR_OUTPUT_INVALID -9
#define RKNN_ERR_DEVICE_UNMATCH -10
#define RKNN_ERR_TARGET_PLATFORM_UNMATCH -13
/* From `init`, since runtime 2.0: leave this node to the runtime's own implementation. */
#define RKNN_WARNING_SKIP_CUSTOM_OP_COMPUTE -14

#define RKNN_MAX_DIMS 16
#define RKNN_MAX_NAME_LEN 256

/* Handles are as wide as a pointer: 32 bits on armhf. */
typedef uintptr_t rknn_context;

/* ---- Tensors ---- */

typedef enum {
    RKNN_TENSOR_FLOAT32 = 0,
    RKNN_TENSOR_FLOAT16 = 1,
    RKNN_TENSOR_INT8 = 2,
    RKNN_TENSOR_UINT8 = 3,
    RKNN_TENSOR_INT16 = 4,
    RKNN_TENSOR_UINT16 = 5,
    RKNN_TENSOR_INT32 = 6,
    RKNN_TENSOR_UINT32 = 7,
    RKNN_TENSOR_INT64 = 8,
    RKNN_TENSOR_BOOL = 9,
    RKNN_TENSOR_INT4 = 10,
    RKNN_TENSOR_BFLOAT16 = 11,
    RKNN_TENSOR_TYPE_MAX = 12
} rknn_tensor_type;

typedef enum {
    RKNN_TENSOR_NCHW = 0,
    RKNN_TENSOR_NHWC = 1,
    RKNN_TENSOR_NC1HWC2 = 2,
    RKNN_TENSOR_UNDEFINED = 3
} rknn_tensor_format;

typedef enum {
    RKNN_TENSOR_QNT_NONE = 0,
    RKNN_TENSOR_QNT_DFP = 1,
    RKNN_TENSOR_QNT_AFFINE_ASYMMETRIC = 2
} rknn_tensor_qnt_type;

/* In a callback `type` is float32, `w_stride` is 0, and `fmt` follows from the rank alone. */
typedef struct {
    uint32_t index;
    uint32_t n_dims;
    uint32_t dims[RKNN_MAX_DIMS];
    char name[RKNN_MAX_NAME_LEN];
    uint32_t n_elems;
    uint32_t size; /* bytes */
    rknn_tensor_format fmt;
    rknn_tensor_type type;
    rknn_tensor_qnt_type qnt_type;
    int8_t fl;
    int32_t zp;
    float scale;
    uint32_t w_stride;
    uint32_t size_with_stride;
    uint8_t pass_through;
    uint32_t h_stride;
} rknn_tensor_attr;

/* The data starts at virt_addr + offset. Only for a GPU op does `fd` map the same bytes. */
typedef struct {
    void *virt_addr;
    uint64_t phys_addr;
    int32_t fd;
    int32_t offset;
    uint32_t size;
    uint32_t flags;
    void *priv_data;
} rknn_tensor_mem;

/* ---- Running a model ---- */

typedef enum {
    RKNN_QUERY_IN_OUT_NUM = 0,  /* fills rknn_input_output_num */
    RKNN_QUERY_INPUT_ATTR = 1,  /* fills rknn_tensor_attr; set its index first */
    RKNN_QUERY_OUTPUT_ATTR = 2, /* likewise */
    RKNN_QUERY_SDK_VERSION = 5, /* fills rknn_sdk_version */
    RKNN_QUERY_NATIVE_INPUT_ATTR = 8, /* an input as the NPU takes it, and `pass_through` gives it */
    RKNN_QUERY_INPUT_DYNAMIC_RANGE = 13, /* fills rknn_input_range, and fails for a model with one size */
    RKNN_QUERY_CURRENT_OUTPUT_ATTR = 15  /* an output at the size that was chosen */
} rknn_query_cmd;

/* One input's dimensions in each of a model's sizes. Set `index` first. */
typedef struct {
    uint32_t index;
    uint32_t shape_number;
    rknn_tensor_format fmt;
    char name[RKNN_MAX_NAME_LEN];
    uint32_t dyn_range[512][RKNN_MAX_DIMS];
    uint32_t n_dims;
} rknn_input_range;

typedef struct {
    uint32_t n_input;
    uint32_t n_output;
} rknn_input_output_num;

typedef struct {
    char api_version[256];
    char drv_version[256];
} rknn_sdk_version;

typedef struct {
    uint32_t index;
    void *buf;
    uint32_t size;
    uint8_t pass_through; /* 0: the runtime converts from `type` and `fmt` */
    rknn_tensor_type type;
    rknn_tensor_format fmt;
} rknn_input;

typedef struct {
    uint8_t want_float;
    uint8_t is_prealloc; /* 0: the runtime lends `buf` until rknn_outputs_release */
    uint32_t index;
    void *buf;
    uint32_t size;
} rknn_output;

/* `model` holds `size` bytes, or is a path if `size` is 0. Pass NULL for every `extend`. */
int rknn_init(rknn_context *context, void *model, uint32_t size, uint32_t flag, void *extend);
int rknn_dup_context(rknn_context *original, rknn_context *copy);
int rknn_destroy(rknn_context context);
int rknn_query(rknn_context context, rknn_query_cmd cmd, void *info, uint32_t size);
/* Bit k of `mask` allows NPU core k. With 0 the driver picks one for each run. */
int rknn_set_core_mask(rknn_context context, int mask);
/* A model with several sizes needs this before it runs. */
int rknn_set_input_shapes(rknn_context context, uint32_t n_inputs, rknn_tensor_attr *attrs);
int rknn_inputs_set(rknn_context context, uint32_t n_inputs, rknn_input *inputs);
int rknn_run(rknn_context context, void *extend);
int rknn_outputs_get(rknn_context context, uint32_t n_outputs, rknn_output *outputs, void *extend);
int rknn_outputs_release(rknn_context context, uint32_t n_outputs, rknn_output *outputs);

/* ---- Custom ops ---- */

typedef enum { RKNN_TARGET_TYPE_CPU = 1, RKNN_TARGET_TYPE_GPU = 2 } rknn_target_type;

/* OpenCL handles that the runtime owns. For a CPU op they are garbage, not NULL. */
typedef struct {
    void *cl_context;
    void *cl_command_queue;
    void *cl_kernel;
} rknn_gpu_op_context;

/* Its address changes from call to call; `internal_ctx` and `priv_data` identify the node. */
typedef struct {
    rknn_target_type target;
    uintptr_t internal_ctx;
    rknn_gpu_op_context gpu_ctx;
    void *priv_data;
} rknn_custom_op_context;

typedef struct {
    rknn_tensor_attr attr;
    rknn_tensor_mem mem;
} rknn_custom_op_tensor;

/* Integers are int64 and floats float32. Text is uint8: JSON, quotes included, with no NUL.
 * An attribute that the node lacks has n_elems 0 and NULL data. */
typedef struct {
    char name[RKNN_MAX_NAME_LEN];
    rknn_tensor_type dtype;
    uint32_t n_elems;
    void *data;
} rknn_custom_op_attr;

typedef int (*rknn_custom_op_callback)(rknn_custom_op_context *op_ctx, rknn_custom_op_tensor *inputs,
                                       uint32_t n_inputs, rknn_custom_op_tensor *outputs,
                                       uint32_t n_outputs);

typedef struct {
    uint32_t version;
    rknn_target_type target;
    char op_type[RKNN_MAX_NAME_LEN];
    char cl_kernel_name[RKNN_MAX_NAME_LEN];
    char *cl_kernel_source; /* NUL-terminated source, or a path if cl_source_size is 0 */
    uint64_t cl_source_size;
    char cl_build_options[RKNN_MAX_NAME_LEN];
    rknn_custom_op_callback init;           /* runs at registration; a CPU op's failure is ignored */
    rknn_custom_op_callback prepare;        /* never called */
    rknn_custom_op_callback compute;        /* required */
    rknn_custom_op_callback compute_native; /* replaces `compute`, on the NPU's own tensors */
    int (*destroy)(rknn_custom_op_context *op_ctx); /* may run twice on one priv_data */
} rknn_custom_op;

/* What a plugin exports, as get_rknn_custom_op. */
typedef rknn_custom_op *(*get_custom_op_func)(void);

/* Copies the structs. All the ops of a context go in one call. */
int rknn_register_custom_ops(rknn_context context, rknn_custom_op *ops, uint32_t n_ops);
void rknn_custom_op_get_op_attr(rknn_custom_op_context *op_ctx, const char *name,
                                rknn_custom_op_attr *attr);

/* cffi: end */

/* ---- The layouts, checked wherever this file is compiled ---- */

#ifdef __cplusplus
#define RKNN_ABI_ASSERT static_assert
#else
#define RKNN_ABI_ASSERT _Static_assert
#endif
#define RKNN_ABI_SIZE(type, on64, on32) \
    RKNN_ABI_ASSERT(sizeof(type) == (sizeof(void *) == 8 ? on64 : on32), "size of " #type)
#define RKNN_ABI_FIELD(type, field, on64, on32) \
    RKNN_ABI_ASSERT(offsetof(type, field) == (sizeof(void *) == 8 ? on64 : on32), #type "." #field)

RKNN_ABI_SIZE(rknn_context, 8, 4);
RKNN_ABI_SIZE(rknn_input_output_num, 8, 8);
RKNN_ABI_SIZE(rknn_sdk_version, 512, 512);
RKNN_ABI_SIZE(rknn_input_range, 33040, 33040);

RKNN_ABI_SIZE(rknn_tensor_attr, 376, 376);
RKNN_ABI_FIELD(rknn_tensor_attr, n_dims, 4, 4);
RKNN_ABI_FIELD(rknn_tensor_attr, dims, 8, 8);
RKNN_ABI_FIELD(rknn_tensor_attr, name, 72, 72);
RKNN_ABI_FIELD(rknn_tensor_attr, n_elems, 328, 328);
RKNN_ABI_FIELD(rknn_tensor_attr, size, 332, 332);
RKNN_ABI_FIELD(rknn_tensor_attr, fmt, 336, 336);
RKNN_ABI_FIELD(rknn_tensor_attr, type, 340, 340);
RKNN_ABI_FIELD(rknn_tensor_attr, qnt_type, 344, 344);
RKNN_ABI_FIELD(rknn_tensor_attr, fl, 348, 348);
RKNN_ABI_FIELD(rknn_tensor_attr, zp, 352, 352);
RKNN_ABI_FIELD(rknn_tensor_attr, scale, 356, 356);
RKNN_ABI_FIELD(rknn_tensor_attr, w_stride, 360, 360);
RKNN_ABI_FIELD(rknn_tensor_attr, size_with_stride, 364, 364);
RKNN_ABI_FIELD(rknn_tensor_attr, pass_through, 368, 368);
RKNN_ABI_FIELD(rknn_tensor_attr, h_stride, 372, 372);

RKNN_ABI_SIZE(rknn_tensor_mem, 40, 40);
RKNN_ABI_FIELD(rknn_tensor_mem, phys_addr, 8, 8);
RKNN_ABI_FIELD(rknn_tensor_mem, fd, 16, 16);
RKNN_ABI_FIELD(rknn_tensor_mem, offset, 20, 20);
RKNN_ABI_FIELD(rknn_tensor_mem, size, 24, 24);
RKNN_ABI_FIELD(rknn_tensor_mem, flags, 28, 28);
RKNN_ABI_FIELD(rknn_tensor_mem, priv_data, 32, 32);

RKNN_ABI_SIZE(rknn_input, 32, 24);
RKNN_ABI_FIELD(rknn_input, buf, 8, 4);
RKNN_ABI_FIELD(rknn_input, size, 16, 8);
RKNN_ABI_FIELD(rknn_input, pass_through, 20, 12);
RKNN_ABI_FIELD(rknn_input, type, 24, 16);
RKNN_ABI_FIELD(rknn_input, fmt, 28, 20);

RKNN_ABI_SIZE(rknn_output, 24, 16);
RKNN_ABI_FIELD(rknn_output, is_prealloc, 1, 1);
RKNN_ABI_FIELD(rknn_output, index, 4, 4);
RKNN_ABI_FIELD(rknn_output, buf, 8, 8);
RKNN_ABI_FIELD(rknn_output, size, 16, 12);

RKNN_ABI_SIZE(rknn_custom_op_context, 48, 24);
RKNN_ABI_FIELD(rknn_custom_op_context, internal_ctx, 8, 4);
RKNN_ABI_FIELD(rknn_custom_op_context, gpu_ctx, 16, 8);
RKNN_ABI_FIELD(rknn_custom_op_context, priv_data, 40, 20);

RKNN_ABI_SIZE(rknn_custom_op_tensor, 416, 416);
RKNN_ABI_FIELD(rknn_custom_op_tensor, mem, 376, 376);

RKNN_ABI_SIZE(rknn_custom_op_attr, 272, 268);
RKNN_ABI_FIELD(rknn_custom_op_attr, dtype, 256, 256);
RKNN_ABI_FIELD(rknn_custom_op_attr, n_elems, 260, 260);
RKNN_ABI_FIELD(rknn_custom_op_attr, data, 264, 264);

RKNN_ABI_SIZE(rknn_custom_op, 832, 816);
RKNN_ABI_FIELD(rknn_custom_op, target, 4, 4);
RKNN_ABI_FIELD(rknn_custom_op, op_type, 8, 8);
RKNN_ABI_FIELD(rknn_custom_op, cl_kernel_name, 264, 264);
RKNN_ABI_FIELD(rknn_custom_op, cl_kernel_source, 520, 520);
RKNN_ABI_FIELD(rknn_custom_op, cl_source_size, 528, 528);
RKNN_ABI_FIELD(rknn_custom_op, cl_build_options, 536, 536);
RKNN_ABI_FIELD(rknn_custom_op, init, 792, 792);
RKNN_ABI_FIELD(rknn_custom_op, prepare, 800, 796);
RKNN_ABI_FIELD(rknn_custom_op, compute, 808, 800);
RKNN_ABI_FIELD(rknn_custom_op, compute_native, 816, 804);
RKNN_ABI_FIELD(rknn_custom_op, destroy, 824, 808);

#undef RKNN_ABI_FIELD
#undef RKNN_ABI_SIZE
#undef RKNN_ABI_ASSERT

#ifdef __cplusplus
}
#endif

#endif
