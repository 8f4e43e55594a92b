/* What the generated part of a plugin tells the shim about its op. */
#ifndef RS_TABLE_H
#define RS_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "rknn_abi.h"
#include "rs_cpu.h"

typedef struct {
    uint32_t rank;
    int64_t dims[RKNN_MAX_DIMS];
} rs_shape;

/* An input or an output, as the spec declares it. */
typedef struct {
    const char *name, *signature;
    uint32_t rank;      /* not counting `...` */
    uint32_t droppable; /* how many leading 1s may be missing */
    bool any_rank;
    bool declared; /* the signature gives its shape; otherwise only the traced function does */
} rs_tensor;

/* A value of spec/layout.py's LAYOUTS. Its shapes and indices are in the variants that use it. */
typedef struct {
    const char *name;  /* in a node's rs_layout */
    const char *words; /* in messages */
} rs_layout;

enum { RS_DECLARED = 0 }; /* the index of the layout that the spec declares */

typedef enum { RS_INT, RS_FLOAT, RS_TEXT } rs_kind;

typedef union {
    int64_t integer;
    float real;
    const char *text;
} rs_element;

/* An attribute's value. One that is not a tuple has one element. */
typedef struct {
    uint32_t count;
    const rs_element *items;
} rs_value;

typedef struct {
    const char *name;
    rs_kind kind;
    bool is_tuple;
    rs_value fallback; /* for a node that lacks it */
} rs_attribute;

/* One traced graph. Tensors are numbered inputs first, and their shapes are in the variant's layouts. */
typedef struct {
    int kernel;
    uint32_t arrangement;
    bool pins_sizes; /* it is for one value of a size that the signature leaves open */
    uint32_t n_inputs;
    const uint32_t *input_ranks;
    /* What each attribute must be. NULL items: any value with that many elements. */
    const rs_value *attrs;
    /* Takes the sizes from the inputs, and gives the shape that each tensor must then have. */
    bool (*measure)(const rs_shape *given, int32_t *sizes, rs_shape *wanted);
    /* NULL, or the assumption of the graph that these sizes break. */
    const char *(*check)(const int32_t *sizes);
    /* Computes the kernel's parameters. NULL, or why it cannot. */
    const char *(*prepare)(const int32_t *sizes, const rs_value *attrs, rs_param *params);
} rs_variant;

typedef struct {
    const char *op_type;
    uint32_t least_inputs, n_inputs, n_outputs;
    const rs_tensor *tensors; /* every input, then every output */
    uint32_t n_layouts;
    const rs_layout *layouts;
    uint32_t n_arrangements;
    /* Each tensor's layout: a row for each arrangement, in the order in which they are tried. */
    const uint8_t *arrangements;
    uint32_t n_attrs;
    const rs_attribute *attrs;
    uint32_t n_variants;
    const rs_variant *variants;
    uint32_t most_sizes, most_params;
} rs_table;

extern const rs_table rs_op;

#endif
