/* selftest: runs a bundle's sample in the board's runtime, and compares the results with the stored ones. */
#ifndef RS_SELFTEST_H
#define RS_SELFTEST_H

#define _GNU_SOURCE
#include <stdio.h>

#include "../bundle/bundle.h"

enum { NAME_BYTES = 512, LOG_BYTES = 8192 };

typedef enum { NOT_RUN, NOT_COMPARED, MATCHES, DIFFERS } outcome;

typedef struct {
    char name[NAME_BYTES];
    outcome outcome;
    double cosine, difference, min_cosine, max_difference;
} output_result;

typedef struct {
    char op_type[RKNN_MAX_NAME_LEN];
    double milliseconds; /* in one run, over all its nodes */
} plugin_result;

/* One way of running the sample. A child process fills it in, so that a crash is a finding like any other. */
typedef struct {
    bool is_native, finished;
    const char *stage; /* what the child was doing last */
    rs_reason failure;
    char runtime_path[RS_PATH_BYTES];
    rknn_sdk_version versions;
    bool is_mocked;
    unsigned mocked_jobs;
    double milliseconds; /* of one rknn_run */
    output_result *outputs;
    plugin_result *plugins;
    char log[LOG_BYTES]; /* the end of what the runtime and the plugins printed */
} trial;

/* Also the exit status. */
typedef enum { PASS = 0, FAIL = 1, INCONCLUSIVE = 3 } verdict;

typedef struct {
    const char *runtime; /* or NULL */
    unsigned runs;
    rs_bundle bundle;
    uint32_t n_outputs, n_trials;
    trial *trials;
    rs_reason altered; /* a plugin that is not as listed. It runs all the same, to show what it changes */
    verdict verdict;
    rs_reason reason;
} test;

/* run.c. It ends the life of its process, and so frees nothing. */
bool run_trial(test *test, trial *trial);

/* compare.c. Fills in `cosine`, `difference` and `outcome`. It may reorder both arrays. */
void compare(float *found, float *expected, size_t count, bool sort, output_result *result);

/* verdict.c */
void judge(test *test);

/* report.c */
void print_text(const test *test);
void print_json(const test *test);

#endif
