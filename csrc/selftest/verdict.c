/* What the trials come to. */
#include "selftest.h"

#include <string.h>

/* 2.3.2 as 2003002, or 0. */
static long version_number(const char *text) {
    long major, minor, patch;
    return sscanf(text, "%3ld.%3ld.%3ld", &major, &minor, &patch) == 3 ? (major * 1000 + minor) * 1000 + patch
                                                                       : 0;
}

static bool find_failure(const test *test, const trial *trial, rs_reason *why) {
    /* These are the runtime's words for a file format that is newer than it is. */
    if (!trial->finished && strstr(trial->log, "support model version"))
        return !rs_fail(why, "the runtime is too old for this model: it cannot read its format.");
    if (!trial->finished) return !rs_fail(why, "%s", trial->failure.text);
    for (uint32_t i = 0; i < test->n_outputs && !trial->mocked_jobs; i++)
        if (trial->outputs[i].outcome == DIFFERS)
            return !rs_fail(why, "output '%s' differs from the stored result on the %s path.",
                            trial->outputs[i].name, trial->is_native ? "native" : "float32");
    return false;
}

/* An older runtime often runs a newer model rightly, so this is said only of a trial that failed. */
static void advise_on_age(const test *test, const trial *trial, rs_reason *advice) {
    const rs_json versions = rs_json_member(test->bundle.manifest, "versions");
    const char *found = trial->versions.api_version;
    char known[64];
    const bool was_run = rs_json_text(rs_json_member(versions, "librknnrt"), known, sizeof known);
    if (!was_run) rs_json_text(rs_json_member(versions, "rknn-toolkit2"), known, sizeof known);
    if (version_number(found) && version_number(found) < version_number(known))
        rs_fail(advice, " Runtime %.*s may be too old for this model, which was %s %s: update librknnrt.so.",
                (int)strcspn(found, " "), found, was_run ? "checked in" : "made by converter", known);
}

void judge(test *test) {
    const char *altered = test->altered.text;
    uint32_t compared = 0;
    unsigned mocked_jobs = 0;
    test->verdict = FAIL;
    for (const trial *trial = test->trials; trial < test->trials + test->n_trials; trial++) {
        rs_reason why, advice = {""};
        if (find_failure(test, trial, &why)) {
            if (!*altered) advise_on_age(test, trial, &advice);
            rs_fail(&test->reason, "%s%s%s%s", why.text, advice.text, *altered ? " " : "", altered);
            return;
        }
        mocked_jobs += trial->mocked_jobs;
        compared = 0;
        for (uint32_t i = 0; i < test->n_outputs; i++) compared += trial->outputs[i].outcome == MATCHES;
    }
    test->verdict = *altered ? FAIL : mocked_jobs || !compared ? INCONCLUSIVE : PASS;
    if (*altered)
        rs_fail(&test->reason, "%s", altered);
    else if (mocked_jobs)
        rs_fail(&test->reason,
                "the model ran, but the NPU is a mock, which computes nothing. Run this on a board.");
    else if (!compared)
        rs_fail(&test->reason, "the model ran, but the bundle has no output that can be compared.");
    else
        rs_fail(&test->reason, "%u of %u output(s) were compared, and match.%s", compared, test->n_outputs,
                test->trials->is_mocked ? " The NPU is a mock, but this model gives it no work." : "");
}
