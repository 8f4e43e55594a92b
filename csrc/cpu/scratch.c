/* Keeps the latest blocks for the next call. Freed, they would go back to the system, and their page faults
 * can take as long as the op itself. */
#include "scratch.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_BLOCKS = 32, MOST_BYTES = 16 << 20 };

static rs_block *spare; /* the latest first */

/* Nobody waits for it: a thread that finds it taken, even for ever after a fork, uses malloc instead. */
static atomic_flag busy = ATOMIC_FLAG_INIT;

rs_block *rs_take_block(size_t bytes) {
    rs_block *found = NULL;
    if (!atomic_flag_test_and_set(&busy)) {
        rs_block **link = &spare;
        while (*link && (*link)->bytes != bytes) link = &(*link)->next;
        if ((found = *link)) *link = found->next;
        atomic_flag_clear(&busy);
    }
    if (!found && posix_memalign((void **)&found, RS_MARGIN, bytes + RS_MARGIN)) return NULL;
    found->bytes = bytes;
    return found;
}

static void keep_at_most(size_t blocks, size_t bytes) {
    for (rs_block **link = &spare, *block; (block = *link);) {
        if (blocks && block->bytes <= bytes) {
            blocks--, bytes -= block->bytes;
            link = &block->next;
        } else {
            *link = block->next;
            free(block);
        }
    }
}

void rs_give_block(rs_block *block) {
    if (atomic_flag_test_and_set(&busy)) {
        free(block);
        return;
    }
    block->next = spare;
    spare = block;
    keep_at_most(MOST_BLOCKS, MOST_BYTES);
    atomic_flag_clear(&busy);
}

__attribute__((destructor)) static void free_spares(void) {
    if (!atomic_flag_test_and_set(&busy)) keep_at_most(0, 0);
}
