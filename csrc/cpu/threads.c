/* Shares a loop out among threads. There is no pool, which would outlive dlclose. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "rs_kernel.h"

/* About 0.15 ms of work: with less, a thread costs more to start than it saves. */
#define WORK_PER_THREAD 25e6
/* More parts than threads, taken one by one, so that a board's big cores do more than its little ones. */
enum { PARTS_PER_THREAD = 4, MOST_THREADS = 64 };

int rs_threads(int wanted, double work) {
    cpu_set_t cores;
    if (!wanted) {
        if (work < 2 * WORK_PER_THREAD || sched_getaffinity(0, sizeof cores, &cores)) return 1;
        wanted = work < CPU_COUNT(&cores) * WORK_PER_THREAD ? (int)(work / WORK_PER_THREAD) : CPU_COUNT(&cores);
    }
    return wanted < MOST_THREADS ? wanted : MOST_THREADS;
}

typedef struct {
    rs_task task;
    void *frame;
    const rs_memory *memory;
    int64_t count;
    int parts;
    atomic_int next, workers;
} job;

static void *work_on(void *shared) {
    job *job = shared;
    char *memory = job->memory->next + job->memory->each * job->workers++;
    for (int at; (at = job->next++) < job->parts;)
        job->task(job->frame, memory, job->count * at / job->parts, job->count * (at + 1) / job->parts);
    return NULL;
}

void rs_share_out(rs_task task, void *frame, const rs_memory *memory, long count, int threads) {
    if (threads > memory->threads) threads = memory->threads;
    if (threads > count) threads = count;
    if (threads <= 1) return task(frame, memory->next, 0, count);
    job job = {task, frame, memory, count, count < PARTS_PER_THREAD * threads ? count : PARTS_PER_THREAD * threads};
    pthread_t helpers[MOST_THREADS];
    int started = 0;
    sigset_t all, before; /* the host's signals go to the host's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (started < threads - 1 && pthread_create(&helpers[started], NULL, work_on, &job) == 0) started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    work_on(&job);
    while (started) pthread_join(helpers[--started], NULL);
}
