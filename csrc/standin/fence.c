/* Tensor memory that shows a callback's stray reads and writes.
 *
 *   CPU tensor:  | guard page | pattern ... data | guard page |
 *   GPU tensor:  | guard page | offset, data, pattern ... | guard page |
 *
 * Data can touch only one guard. Overruns are the commoner fault, so a CPU tensor touches the far one.
 * A GPU tensor must lie `offset` bytes into its file. On the other side, the pattern shows writes.
 */
#include "standin.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As a float this is 1.3e36, so a stray read spoils the result too. */
enum { PATTERN = 0x7B, MEMFD_CLOSE_ON_EXEC = 1 };

static size_t page_size(void) { return (size_t)getpagesize(); }

static bool open_pages(Fenced *memory, bool with_fd) {
    const int access = PROT_READ | PROT_WRITE;
    if (!with_fd) return mprotect(memory->pages, memory->pages_size, access) == 0;
    /* glibc 2.17 has no wrapper for this call. */
    memory->fd = (int)syscall(SYS_memfd_create, "rknn-tensor", MEMFD_CLOSE_ON_EXEC);
    return memory->fd >= 0 && ftruncate(memory->fd, (off_t)memory->pages_size) == 0 &&
           mmap(memory->pages, memory->pages_size, access, MAP_SHARED | MAP_FIXED, memory->fd, 0) !=
               MAP_FAILED;
}

bool fence_create(Fenced *memory, size_t size, size_t offset, bool with_fd) {
    const size_t page = page_size();
    if ((uint64_t)size + offset + 3 * page > SIZE_MAX) return false;
    const size_t pages_size = (size + offset + page - 1) / page * page;
    uint8_t *start = mmap(NULL, pages_size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return false;

    *memory = (Fenced){.pages = start + page, .pages_size = pages_size, .size = size, .fd = -1};
    if (!open_pages(memory, with_fd)) {
        fence_free(memory);
        return false;
    }
    memory->data = (float *)(memory->pages + (with_fd ? offset : pages_size - size));
    fence_restore(memory);
    return true;
}

static bool holds_pattern(const uint8_t *begin, const uint8_t *end) {
    return begin == end || (*begin == PATTERN && memcmp(begin, begin + 1, (size_t)(end - begin) - 1) == 0);
}

bool fence_is_intact(const Fenced *memory) {
    const uint8_t *data = (const uint8_t *)memory->data;
    return holds_pattern(memory->pages, data) &&
           holds_pattern(data + memory->size, memory->pages + memory->pages_size);
}

void fence_restore(Fenced *memory) {
    const size_t before = (size_t)((uint8_t *)memory->data - memory->pages);
    memset(memory->pages, PATTERN, before);
    memset(memory->pages + before + memory->size, PATTERN, memory->pages_size - before - memory->size);
}

void fence_free(Fenced *memory) {
    if (!memory->pages) return;
    munmap(memory->pages - page_size(), memory->pages_size + 2 * page_size());
    if (memory->fd >= 0) close(memory->fd);
    memory->pages = NULL;
}
