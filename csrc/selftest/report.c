/* The findings, for a reader and as JSON. */
#include "selftest.h"

#include <math.h>
#include <string.h>

static const char *const VERDICTS[] = {[PASS] = "pass", [FAIL] = "fail", [INCONCLUSIVE] = "inconclusive"};
static const char *const OUTCOMES[] = {"not run", "not compared", "matches", "differs"};

/* After a mock NPU's layers, values mean nothing. */
static outcome outcome_of(const trial *trial, const output_result *output) {
    return trial->mocked_jobs ? NOT_COMPARED : output->outcome;
}

static const char *manifest_text(const test *test, const char *name, char text[NAME_BYTES]) {
    rs_json_text(rs_json_member(test->bundle.manifest, name), text, NAME_BYTES);
    return text;
}

static void print_trial(const test *test, const trial *trial) {
    printf("\n%s\n", trial->is_native     ? "Native path"
                     : test->n_trials > 1 ? "Float32 path"
                                          : "Float32 path (this bundle has no other)");
    for (const output_result *output = trial->outputs; output < trial->outputs + test->n_outputs; output++) {
        printf("  output  %s: %s", output->name, OUTCOMES[outcome_of(trial, output)]);
        if (outcome_of(trial, output) >= MATCHES)
            printf(" (cosine %.6f, at least %.6g; largest difference %.4g, at most %.4g)", output->cosine,
                   output->min_cosine, output->difference, output->max_difference);
        putchar('\n');
    }
    if (!trial->finished) return;
    for (uint32_t i = 0; i < test->bundle.n_plugins; i++)
        printf("  plugin  %s: %.3f ms\n", trial->plugins[i].op_type, trial->plugins[i].milliseconds);
    printf("  run     %.3f ms, the mean of %u%s\n", trial->milliseconds, test->runs,
           trial->is_mocked ? ". These are not a board's times" : "");
}

void print_text(const test *test) {
    char platform[NAME_BYTES], arch[NAME_BYTES];
    if (test->n_trials) {
        const trial *first = test->trials;
        const rknn_sdk_version *versions = &first->versions;
        printf("Bundle   %s, for %s, %s\n", test->bundle.folder, manifest_text(test, "platform", platform),
               manifest_text(test, "arch", arch));
        printf("Runtime  %s%s%s\n", *versions->api_version ? versions->api_version : "unknown",
               *first->runtime_path ? ", " : "", first->runtime_path);
        printf("Driver   %s%s\n", *versions->drv_version ? versions->drv_version : "unknown",
               first->is_mocked ? ", a mock" : "");
    }
    for (uint32_t i = 0; i < test->n_trials; i++) print_trial(test, &test->trials[i]);
    printf("%sVerdict: %s: %s\n", test->n_trials ? "\n" : "", VERDICTS[test->verdict], test->reason.text);
}

/* The length of the UTF-8 sequence that starts here, or 0 if it is not valid. */
static int sequence_length(const unsigned char *at) {
    const int length = *at < 0x80 ? 1 : *at < 0xC2 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : *at < 0xF5 ? 4 : 0;
    for (int i = 1; i < length; i++)
        if (at[i] >> 6 != 2) return 0;
    const int start = length > 2 ? at[0] << 8 | at[1] : 0xE0A0;
    return start < 0xE0A0 || (start >= 0xEDA0 && start < 0xEE00) || start >> 4 == 0xF08 || start >= 0xF490
               ? 0
               : length;
}

/* A log may hold any bytes. */
static void put_text(const char *before, const char *text) {
    printf("%s\"", before);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const int length = sequence_length(at);
        if (!length || *at < ' ' || *at == '"' || *at == '\\')
            printf("\\u%04x", length ? *at : 0xFFFD);
        else
            fwrite(at, 1, (size_t)length, stdout);
        at += length ? length : 1;
    }
    putchar('"');
}

static void put_number(const char *name, double number, bool is_known) {
    if (is_known && isfinite(number))
        printf(", \"%s\": %.9g", name, number);
    else
        printf(", \"%s\": null", name);
}

static void put_trial(const test *test, const trial *trial) {
    put_text("{\"path\": ", trial->is_native ? "native" : "float32");
    put_number("run_ms", trial->milliseconds, trial->finished);
    printf(",\n   \"outputs\": [");
    for (uint32_t i = 0; i < test->n_outputs; i++) {
        const output_result *output = &trial->outputs[i];
        const bool is_known = outcome_of(trial, output) >= MATCHES;
        put_text(i ? ",\n    {\"name\": " : "\n    {\"name\": ", output->name);
        put_text(", \"outcome\": ", OUTCOMES[outcome_of(trial, output)]);
        put_number("cosine", output->cosine, is_known);
        put_number("min_cosine", output->min_cosine, is_known);
        put_number("difference", output->difference, is_known);
        put_number("max_difference", output->max_difference, is_known);
        putchar('}');
    }
    printf("],\n   \"plugins\": [");
    for (uint32_t i = 0; i < test->bundle.n_plugins; i++) {
        put_text(i ? ",\n    {\"op_type\": " : "\n    {\"op_type\": ", trial->plugins[i].op_type);
        put_number("ms", trial->plugins[i].milliseconds, trial->finished);
        putchar('}');
    }
    put_text("],\n   \"log\": ", trial->log);
    putchar('}');
}

void print_json(const test *test) {
    static const trial NONE;
    const trial *first = test->n_trials ? test->trials : &NONE;
    const rs_json versions = rs_json_member(test->bundle.manifest, "versions");
    static const char *const TOOLS[] = {"rknn-sobel", "rknn-toolkit2"};
    char text[NAME_BYTES];
    put_text("{\"verdict\": ", VERDICTS[test->verdict]);
    put_text(",\n \"reason\": ", test->reason.text);
    put_text(",\n \"platform\": ", manifest_text(test, "platform", text));
    put_text(", \"arch\": ", manifest_text(test, "arch", text));
    put_text(", \"model_sha256\": ", rs_bundle_listed(&test->bundle, RS_MODEL_FILE).hex);
    for (size_t i = 0; i < sizeof TOOLS / sizeof *TOOLS; i++) {
        rs_json_text(rs_json_member(versions, TOOLS[i]), text, sizeof text);
        put_text(", ", TOOLS[i]);
        put_text(": ", text);
    }
    put_text(",\n \"runtime\": ", first->versions.api_version);
    put_text(", \"runtime_path\": ", first->runtime_path);
    put_text(", \"driver\": ", first->versions.drv_version);
    printf(", \"mock_npu\": %s, \"runs\": %u,\n \"paths\": [", first->is_mocked ? "true" : "false",
           test->runs);
    for (uint32_t i = 0; i < test->n_trials; i++) {
        printf("%s\n  ", i ? "," : "");
        put_trial(test, &test->trials[i]);
    }
    printf("]}\n");
}
