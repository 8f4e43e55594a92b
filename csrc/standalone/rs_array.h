#ifndef RS_ARRAY_H
#define RS_ARRAY_H
/* What all kernels of rknn-sobel share. */

typedef enum {
    RS_BOOL = 1, /* a byte that is 0 or 1 */
    RS_UINT8,
    RS_INT8,
    RS_UINT16,
    RS_INT16,
    RS_INT32,
    RS_INT64,
    RS_FLOAT16,
    RS_FLOAT32,
    RS_FLOAT64
} rs_dtype;

/* As NumPy sees an array. A stride is in bytes, and may be negative. A stride of 0 means that the axis
 * follows on the next one with no gap, so a picture with padded rows needs only {pitch}, and a dense array
 * none. Dense, aligned arrays are used in place. Any other is copied for the call. */
typedef struct {
    void *data;
    rs_dtype dtype;
    int rank;
    int64_t shape[8];
    int64_t strides[8];
} rs_array;

typedef enum {
    RS_OK = 0,
    RS_ERROR_NULL = -1,    /* an array or its data is NULL */
    RS_ERROR_DTYPE = -2,   /* an array has another dtype than the signature */
    RS_ERROR_SHAPE = -3,   /* a shape does not fit the signature, or is too large */
    RS_ERROR_STRIDES = -4, /* an output overlaps itself or another array, or a stride is too large */
    RS_ERROR_OPTION = -5,  /* an option's value cannot be used */
    RS_ERROR_MEMORY = -6
} rs_status;

/* What failed, and the fix, in one line. */
typedef struct {
    char text[1024];
} rs_error;

#endif
