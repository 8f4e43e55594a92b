/* Memory for a kernel's intermediates. */
#ifndef RS_SCRATCH_H
#define RS_SCRATCH_H

#include <stddef.h>

/* Room for the header, and the data's alignment. */
#define RS_MARGIN 128

/* The data starts RS_MARGIN bytes after it. */
typedef struct rs_block {
    struct rs_block *next;
    size_t bytes;
} rs_block;

/* NULL if there is no memory. */
rs_block *rs_take_block(size_t bytes);
void rs_give_block(rs_block *block);

#endif
