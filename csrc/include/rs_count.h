/* How a program under qemu tells the instruction counter (board/counter.c) what it is doing.
 *
 * A mark is a seek on a descriptor that cannot exist, so without the counter it does nothing.
 */
#ifndef RS_COUNT_H
#define RS_COUNT_H

enum { RS_COUNT_DESCRIPTOR = -0x5253 };

/* Instructions of all threads go to the part that was entered last and not yet left. */
enum { RS_COUNT_ENTER, RS_COUNT_LEAVE, RS_COUNT_REPORT };

/* Plugin number n is RS_PART_PLUGINS + n. rknn_sobel/rknn/board/counter.py has the same order. */
enum { RS_PART_IGNORED, RS_PART_INPUTS, RS_PART_RUNTIME, RS_PART_OUTPUTS, RS_PART_PLUGINS };

#ifndef RS_COUNTER_ITSELF
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline void rs_count(long action, long part) {
    const int error = errno;
    syscall(SYS_lseek, (long)RS_COUNT_DESCRIPTOR, part, action);
    errno = error;
}
#endif

#endif
