/* For npu_mock.c: stands in for the values of NPU layers, in the folder that RKNN_SOBEL_MOCK_LAYERS names.
 *
 * When the layer with the converter's ID 3 is submitted, the file `3.input` is overwritten with as many bytes
 * of its input as it has, and the bytes of `3.output` become its output. Either may be missing.
 */

typedef struct __attribute__((packed)) {
    uint32_t flags, layer, enable, interrupt_mask, interrupt_clear, interrupt_status, n_commands, offset;
    uint64_t commands; /* a DMA address */
} npu_task;

typedef struct __attribute__((packed)) {
    uint16_t address; /* of a register */
    uint32_t value;
    uint16_t unit;
} npu_command;

/* The words of a submit call. */
enum { SUBMIT_FIRST_TASK = 2, SUBMIT_ALL_TASKS = 3, SUBMIT_TASK_BUFFER = 6, SUBMIT_CORE_TASKS = 17 };

/* A layer with no convolution, on the chips that have this register, reads its input through it. */
enum { PLAIN_INPUT_REGISTER = 0x5018 };

/* Moves bytes between `data` and device memory. False unless they lie within one buffer. */
static bool move_bytes(uint64_t dma_address, void *data, size_t size, bool writes) {
    for (const buffer *each = buffers; each < buffers + n_buffers; each++) {
        const uint64_t offset = dma_address - each->dma_address;
        if (!each->fd || dma_address < each->dma_address || offset + size > each->size) continue;
        const ssize_t moved = writes ? pwrite64(each->fd, data, size, (off64_t)offset)
                                     : pread64(each->fd, data, size, (off64_t)offset);
        return moved == (ssize_t)size;
    }
    return false;
}

/* A layer may be cut into many tasks, so its tensor starts at the lowest address. 0 if there is none. */
static uint32_t lowest_in(uint16_t wanted, const npu_task *tasks, uint32_t count) {
    uint32_t lowest = 0;
    for (const npu_task *task = tasks; task < tasks + count; task++) {
        npu_command *commands = calloc(task->n_commands + 1, sizeof *commands);
        if (commands && move_bytes(task->commands, commands, task->n_commands * sizeof *commands, false))
            for (const npu_command *command = commands; command < commands + task->n_commands; command++)
                if (command->address == wanted && command->value && (!lowest || command->value < lowest))
                    lowest = command->value;
        free(commands);
    }
    return lowest;
}

/* A file that cannot be served is emptied, which its reader notices. */
static void exchange(int folder, const npu_task *tasks, uint32_t count, bool is_output) {
    char name[32];
    snprintf(name, sizeof name, "%u.%s", tasks->layer, is_output ? "output" : "input");
    const int file = openat(folder, name, O_RDWR | O_CLOEXEC);
    if (file < 0) return;
    uint32_t address = lowest_in(is_output ? chip->output_register : chip->input_register, tasks, count);
    if (!address && !is_output) address = lowest_in(PLAIN_INPUT_REGISTER, tasks, count);
    const ssize_t size = lseek(file, 0, SEEK_END);
    void *data = malloc((size_t)size + 1);
    const bool served = data && pread(file, data, (size_t)size, 0) == size &&
                        move_bytes(address, data, (size_t)size, is_output) &&
                        pwrite(file, data, (size_t)size, 0) == size;
    if (!served && ftruncate(file, 0) != 0) abort();
    free(data);
    close(file);
}

static void exchange_layers(const uint32_t *submit) {
    const char *path = getenv("RKNN_SOBEL_MOCK_LAYERS");
    const int folder = path ? openat(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0) return;
    const uint32_t count = submit[SUBMIT_CORE_TASKS] ? submit[SUBMIT_CORE_TASKS] : submit[SUBMIT_ALL_TASKS];
    const buffer *list = find_buffer(submit[SUBMIT_TASK_BUFFER]);
    npu_task *tasks = calloc(count + 1, sizeof *tasks);
    const uint64_t start = (uint64_t)submit[SUBMIT_FIRST_TASK] * sizeof *tasks;
    if (list && tasks && move_bytes(list->dma_address + start, tasks, count * sizeof *tasks, false)) {
        for (uint32_t first = 0, end = 0; first < count; first = end) {
            while (end < count && tasks[end].layer == tasks[first].layer) end++;
            exchange(folder, tasks + first, end - first, false);
            exchange(folder, tasks + first, end - first, true);
        }
    }
    free(tasks);
    close(folder);
}
