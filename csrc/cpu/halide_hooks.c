/* All that a pipeline needs of Halide's runtime. Halide's own aborts on an error, and its pool of threads
 * would outlive dlclose. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

#include "rs_kernel.h"
#include "scratch.h"

enum { MOST_THREADS = 64 };

/* One thread's part in a call. A pipeline has no assertions and checks no result, so a failure jumps out. */
typedef struct {
    int threads;
    rs_block *blocks;
    jmp_buf escape;
} context;

static _Noreturn void give_up(context *here) {
    for (rs_block *next; here->blocks; here->blocks = next) {
        next = here->blocks->next;
        rs_give_block(here->blocks);
    }
    longjmp(here->escape, 1);
}

int rs_call_pipeline(rs_pipeline pipeline, void **arguments, int threads) {
    context here = {.threads = threads}, *pointer = &here;
    arguments[0] = &pointer;
    if (setjmp(here.escape)) return -1;
    return pipeline(arguments);
}

void *halide_malloc(context *here, size_t bytes) {
    rs_block *made = rs_take_block(bytes);
    if (!made) give_up(here);
    made->next = here->blocks;
    here->blocks = made;
    return (char *)made + RS_MARGIN;
}

void halide_free(context *here, void *memory) {
    rs_block *gone = (rs_block *)((char *)memory - RS_MARGIN), **link = &here->blocks;
    while (*link != gone) link = &(*link)->next;
    *link = gone->next;
    rs_give_block(gone);
}

typedef int (*task_function)(context *here, int number, uint8_t *closure);

typedef struct {
    task_function task;
    uint8_t *closure;
    int first, count;
    atomic_int next, failed;
} job;

/* Tasks are taken one by one, so that the big cores of a board do more of them than the little ones. */
static void *work_on(void *shared) {
    job *job = shared;
    context here = {.threads = 1};
    if (setjmp(here.escape)) job->failed = 1;
    for (int at; !job->failed && (at = job->next++) < job->count;)
        job->task(&here, job->first + at, job->closure);
    return NULL;
}

int halide_do_par_for(context *here, task_function task, int first, int count, uint8_t *closure) {
    job job = {.task = task, .closure = closure, .first = first, .count = count};
    int wanted = here->threads < count ? here->threads : count, started = 0;
    pthread_t helpers[MOST_THREADS];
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
    if (job.failed) give_up(here);
    return 0;
}
