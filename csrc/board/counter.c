/* A plugin for qemu-user that counts the guest's instructions, in the parts that rs_count.h marks.
 *
 * Each report rewrites the file `counts` in the current folder, with a number for each part, and starts
 * again from 0. API_VERSION and GUEST_LSEEK come from the command line.
 */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#define RS_COUNTER_ITSELF
#include "rs_count.h"

#define EXPORT __attribute__((visibility("default")))

/* The little of qemu's plugin interface that is needed. Distributions do not ship its header. */
struct block;
typedef void on_translation(uint64_t plugin, struct block *block);
typedef void on_execution(unsigned thread, void *argument);
typedef void on_syscall(uint64_t plugin, unsigned thread, int64_t number, uint64_t a1, uint64_t a2,
                        uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6, uint64_t a7, uint64_t a8);
extern void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, on_translation *callback);
extern void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, on_syscall *callback);
extern void qemu_plugin_register_vcpu_tb_exec_cb(struct block *block, on_execution *callback, int registers,
                                                 void *argument);
extern size_t qemu_plugin_tb_n_insns(const struct block *block);

enum { MOST_PARTS = 4096, MOST_NESTING = 8 };

static _Atomic uint64_t running; /* since the last mark */
static uint64_t totals[MOST_PARTS];
static uint32_t entered[MOST_NESTING], depth, n_parts;
static atomic_flag busy = ATOMIC_FLAG_INIT;

static void add_block(unsigned thread, void *length) {
    (void)thread;
    atomic_fetch_add_explicit(&running, (uintptr_t)length, memory_order_relaxed);
}

static void watch_block(uint64_t plugin, struct block *block) {
    (void)plugin;
    qemu_plugin_register_vcpu_tb_exec_cb(block, add_block, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void report(void) {
    FILE *file = fopen("counts", "w");
    for (uint32_t part = 0; part < n_parts; totals[part++] = 0)
        if (file) fprintf(file, "%" PRIu64 "\n", totals[part]);
    if (file) fclose(file);
}

static void take_mark(uint64_t plugin, unsigned thread, int64_t number, uint64_t descriptor, uint64_t part,
                      uint64_t action, uint64_t a4, uint64_t a5, uint64_t a6, uint64_t a7, uint64_t a8) {
    (void)plugin, (void)thread, (void)a4, (void)a5, (void)a6, (void)a7, (void)a8;
    if (number != GUEST_LSEEK || (int32_t)descriptor != RS_COUNT_DESCRIPTOR || part >= MOST_PARTS) return;
    while (atomic_flag_test_and_set(&busy)) {
    }
    totals[entered[depth]] += atomic_exchange(&running, 0);
    if (part >= n_parts) n_parts = (uint32_t)part + 1;
    if (action == RS_COUNT_ENTER && depth + 1 < MOST_NESTING) entered[++depth] = (uint32_t)part;
    if (action == RS_COUNT_LEAVE && depth > 0) depth--;
    if (action == RS_COUNT_REPORT) report();
    atomic_flag_clear(&busy);
}

EXPORT int qemu_plugin_version = API_VERSION;

EXPORT int qemu_plugin_install(uint64_t plugin, const void *about_qemu, int argc, char **argv) {
    (void)about_qemu, (void)argc, (void)argv;
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, watch_block);
    qemu_plugin_register_vcpu_syscall_cb(plugin, take_mark);
    return 0;
}
