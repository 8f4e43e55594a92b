/* All that a pipeline needs of Halide's runtime. Halide's own aborts on an error, and its pool of threads
 * would outlive dlclose. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "rs_kernel.h"

enum { ALIGNMENT = 128, MOST_THREADS = 64 };

/* A pipeline may read up to a vector past the end of its own buffers. */
void *halide_malloc(void *context, size_t bytes) {
    void *memory;
    (void)context;
    return posix_memalign(&memory, ALIGNMENT, bytes + ALIGNMENT) ? NULL : memory;
}

void halide_free(void *context, void *memory) {
    (void)context;
    free(memory);
}

int halide_error_out_of_memory(void *context) {
    (void)context;
    return -1;
}

int halide_error_buffer_allocation_too_large(void *context, const char *name, uint64_t size, uint64_t most) {
    (void)name, (void)size, (void)most;
    return halide_error_out_of_memory(context);
}

typedef int (*task_function)(void *context, int number, uint8_t *closure);

typedef struct {
    void *context;
    task_function task;
    uint8_t *closure;
    int first, count;
    atomic_int next, failure;
} job;

/* Tasks are taken one by one, so that the big cores of a board do more of them than the little ones. */
static void *work_on(void *shared) {
    job *job = shared;
    for (int at; !job->failure && (at = job->next++) < job->count;) {
        int failure = job->task(job->context, job->first + at, job->closure);
        if (failure) job->failure = failure;
    }
    return NULL;
}

int halide_do_par_for(void *context, task_function task, int first, int count, uint8_t *closure) {
    job job = {.context = context, .task = task, .closure = closure, .first = first, .count = count};
    int wanted = ((rs_context *)context)->threads, started = 0;
    pthread_t helpers[MOST_THREADS];
    if (wanted > count) wanted = count;
    if (wanted > MOST_THREADS) wanted = MOST_THREADS;
    if (wanted > 1) {
        sigset_t all, before; /* the host's signals go to the host's threads */
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        while (started < wanted - 1 && pthread_create(&helpers[started], NULL, work_on, &job) == 0) started++;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    work_on(&job);
    while (started) pthread_join(helpers[--started], NULL);
    return job.failure;
}
