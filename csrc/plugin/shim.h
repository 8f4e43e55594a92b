/* The shim: what stands between the RKNN runtime and the generated kernels of a cpu or opencl plugin. */
#ifndef RS_SHIM_H
#define RS_SHIM_H

#include "find_runtime.h"
#include "table.h"

/* ---- message.c ---- */

/* One line, cut short if it does not fit. Start from {0}. */
typedef struct {
    char text[1024];
} rs_message;

/* Appends. It returns false, so that a function can fail with `return rs_say(...)`. */
bool rs_say(rs_message *message, const char *format, ...) __attribute__((format(printf, 2, 3)));
void rs_say_shapes(rs_message *message, const rs_shape *shapes, uint32_t count);
void rs_say_value(rs_message *message, rs_kind kind, rs_value value);
void rs_print(const char *speaker, const rs_message *message);

/* ---- json_text.c ---- */

/* Decodes a JSON string, or a list of them, into `out`: each followed by a NUL. Any other text is one string
 * as it stands. `out` has room for size + 1 bytes. Returns how many, or -1 if one would hold a NUL. */
int64_t rs_decode_texts(const char *text, size_t size, char *out);

/* ---- settings.c ---- */

/* What a node's attributes say. */
typedef struct {
    char name[128];
    uint32_t layout; /* the one that rs_layout asks for */
    int threads;
    rs_value *attrs;
} rs_settings;

/* Free the settings whether or not reading succeeds. `get_op_attr` may be NULL. */
bool rs_read_settings(rs_settings *settings, rs_get_op_attr get_op_attr, rknn_custom_op_context *context,
                      rs_message *why);
void rs_free_settings(rs_settings *settings);
bool rs_variant_serves(const rs_variant *variant, const rs_settings *settings);

/* ---- call.c and fit.c ---- */

typedef struct {
    rknn_custom_op_tensor *inputs, *outputs;
    uint32_t n_inputs, n_outputs;
} rs_arguments;

/* One call, checked. Its arrays have an element for each tensor, inputs first. */
typedef struct {
    uint32_t n_inputs, n_tensors;
    const rknn_custom_op_tensor **tensors;
    rs_shape *given, *arranged, *wanted;
    size_t *bytes;
    void **data;
    const rs_variant *variant;
    int32_t *sizes;
    rs_param *params;
} rs_call;

/* Checks all but the tensors' memory, and picks the variant. Free the call whether or not it succeeds. */
bool rs_plan_call(rs_call *call, const rs_arguments *arguments, const rs_settings *settings, rs_message *why);
bool rs_locate_data(rs_call *call, rs_message *why);
/* The arrays, for `n_tensors`. */
bool rs_allocate_call(rs_call *call);
void rs_free_call(rs_call *call);
/* Where a call's tensor is in rs_op.tensors, which also has the optional inputs that the call leaves out. */
uint32_t rs_declared_at(const rs_call *call, uint32_t tensor);

/* From the furthest miss to the nearest: the nearest is the one to report. */
typedef enum {
    RS_NO_VARIANT,
    RS_INPUT_MISFIT,
    RS_TOO_SMALL,
    RS_OUTPUT_MISFIT,
    RS_UNSERVED,
    RS_FITS
} rs_verdict;

/* Picks the variant for the `given` shapes. `detail` gets the broken check, or the outputs' right shapes. */
rs_verdict rs_search(rs_call *call, const rs_settings *settings, rs_message *detail);
/* The same, and then the parameters. A miss is explained to the owner of a model. */
bool rs_fit(rs_call *call, const rs_settings *settings, rs_message *why);

/* ---- nodes.c ---- */

typedef struct rs_gpu rs_gpu;

typedef struct rs_node {
    rs_settings settings;
    rs_message failure; /* why a GPU init failed, though it returned 0 */
    rs_gpu *gpu;
    /* The rest belongs to nodes.c. */
    struct rs_node *next;
    uintptr_t token;
    unsigned users;
} rs_node;

/* A new node, held by the caller, or NULL. */
rs_node *rs_node_create(void);
/* Lists a node under a new token, for priv_data. */
void *rs_node_list(rs_node *node);
/* Lists a node under a token whose node was destroyed, unless another thread was first. */
void rs_node_relist(rs_node *node, void *token);
/* The listed node, held until rs_node_release, or NULL. */
rs_node *rs_node_hold(void *token);
void rs_node_release(rs_node *node);
void rs_node_unlist(void *token);
bool rs_token_was_issued(void *token);

/* ---- gpu.c, or no_gpu.c in a cpu plugin ---- */

/* Sets the op's target and its cl_* fields. */
void rs_gpu_describe(rknn_custom_op *op);
/* False if it is out of memory. A GPU that cannot be used is not a failure until rs_gpu_run. */
bool rs_gpu_create(rs_gpu **gpu);
/* `why` stays empty if the call before this one failed in the same way. */
bool rs_gpu_run(rs_gpu *gpu, const rknn_gpu_op_context *handles, const rs_call *call, rs_message *why);
void rs_gpu_free(rs_gpu *gpu);

#endif
