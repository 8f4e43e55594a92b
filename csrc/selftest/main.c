/* The command line, and a process for each trial. */
#include "selftest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const char USAGE[] =
    "usage: selftest [DIR] [--runtime LIB] [--runs N] [--json]\n"
    "\n"
    "Runs a bundle's sample on this board, and compares the results with the stored ones.\n"
    "\n"
    "  DIR            the bundle (default: the folder of this program)\n"
    "  --runtime LIB  librknnrt.so (default: $RKNN_SOBEL_RUNTIME, or the system's)\n"
    "  --runs N       how many runs to time (default: 5)\n"
    "  --json         print a report to send with a question\n"
    "\n"
    "Exit status: 0 pass, 1 fail, 2 bad arguments, 3 inconclusive.\n";

enum { BAD_ARGUMENTS = 2, MOST_RUNS = 1000000 };

static void *shared(size_t count, size_t size) {
    void *memory = mmap(NULL, count * size + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED) return memory;
    fputs("selftest: out of memory.\n", stderr);
    exit(FAIL);
}

static void prepare(const test *test, trial *trial) {
    trial->stage = "its start";
    output_result *output = trial->outputs = shared(test->n_outputs, sizeof *output);
    const rs_json outputs = rs_json_member(test->bundle.manifest, "outputs");
    for (rs_json tensor = rs_json_first(outputs); tensor; tensor = rs_json_next(tensor), output++)
        rs_json_text(rs_json_member(tensor, "name"), output->name, sizeof output->name);
    plugin_result *result = trial->plugins = shared(test->bundle.n_plugins, sizeof *result);
    for (rs_json plugin = rs_json_first(test->bundle.plugins); plugin;
         plugin = rs_json_next(plugin), result++)
        rs_json_text(rs_json_member(plugin, "op_type"), result->op_type, sizeof result->op_type);
}

/* The runtime logs to stdout, which is the report's. So its lines go on to stderr, and the last are kept. */
static void relay_log(int from, char log[LOG_BYTES]) {
    char chunk[LOG_BYTES / 8];
    size_t used = 0;
    for (ssize_t size; (size = read(from, chunk, sizeof chunk)) > 0;) {
        fwrite(chunk, 1, (size_t)size, stderr);
        if (used + (size_t)size >= LOG_BYTES) memmove(log, log + sizeof chunk, used -= sizeof chunk);
        for (ssize_t i = 0; i < size; i++) log[used++] = chunk[i] ? chunk[i] : ' ';
    }
    log[used] = '\0';
}

static void run_apart(test *test, trial *trial) {
    int ends[2], status = 0;
    const pid_t child = pipe(ends) == 0 ? fork() : -1;
    if (child < 0) {
        rs_fail(&trial->failure, "a process cannot be started (%s).", strerror(errno));
        return;
    }
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO), dup2(ends[1], STDERR_FILENO);
        setvbuf(stdout, NULL, _IONBF, 0); /* or a crash loses the runtime's last words */
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        trial->finished = run_trial(test, trial);
        _exit(0);
    }
    close(ends[1]);
    relay_log(ends[0], trial->log);
    close(ends[0]);
    waitpid(child, &status, 0);
    if (!trial->finished && !*trial->failure.text)
        rs_fail(&trial->failure, "the runtime or a plugin crashed in %s (%s).", trial->stage,
                WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it ended the process");
}

static bool any_has(rs_json list, const char *flag) {
    for (rs_json item = rs_json_first(list); item; item = rs_json_next(item))
        if (rs_json_is_true(rs_json_member(item, flag))) return true;
    return false;
}

static bool has_native_path(const rs_bundle *bundle) {
    return any_has(bundle->plugins, "native") ||
           any_has(rs_json_member(bundle->manifest, "inputs"), "pass_through") ||
           any_has(rs_json_member(bundle->manifest, "outputs"), "pass_through");
}

static void examine(test *test, const char *folder) {
    rs_bundle *bundle = &test->bundle;
    test->verdict = FAIL;
    if (!rs_bundle_open(bundle, folder, &test->reason) || !rs_bundle_check(bundle, &test->reason)) return;
    const bool is_intact = rs_bundle_check_plugins(bundle, &test->altered);
    if (!rs_json_member(rs_json_member(bundle->manifest, "sample"), "inputs")) {
        test->verdict = is_intact ? INCONCLUSIVE : FAIL;
        rs_fail(&test->reason, "%s", is_intact ? "the bundle has no sample to run." : test->altered.text);
        return;
    }
    test->n_outputs = (uint32_t)rs_json_count(rs_json_member(bundle->manifest, "outputs"));
    test->n_trials = 1 + has_native_path(bundle);
    test->trials = shared(test->n_trials, sizeof *test->trials);
    for (uint32_t i = 0; i < test->n_trials; i++) {
        test->trials[i].is_native = i + 1 < test->n_trials;
        prepare(test, &test->trials[i]);
        run_apart(test, &test->trials[i]);
    }
    judge(test);
}

static int refuse(const char *problem, const char *word) {
    fprintf(stderr, "selftest: %s '%s'. See: selftest --help\n", problem, word);
    return BAD_ARGUMENTS;
}

/* The value of `--name VALUE` or `--name=VALUE`, or NULL. */
static const char *option(char ***words, const char *name) {
    const size_t length = strlen(name);
    if (strncmp(**words, name, length) != 0) return NULL;
    if ((**words)[length] == '=') return **words + length + 1;
    return !(**words)[length] && (*words)[1] ? *++*words : NULL;
}

int main(int argc, char **argv) {
    static test test = {.runs = 5};
    static char home[RS_PATH_BYTES];
    const char *folder = NULL, *runtime = getenv("RKNN_SOBEL_RUNTIME"), *value;
    bool as_json = false;
    for (char **word = argv + (argc > 0); *word; word++) {
        if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) return fputs(USAGE, stdout) < 0;
        if (strcmp(*word, "--json") == 0) {
            as_json = true;
        } else if ((value = option(&word, "--runtime"))) {
            runtime = value;
        } else if ((value = option(&word, "--runs"))) {
            char *end;
            const long runs = strtol(value, &end, 10);
            if (*end || runs < 1 || runs > MOST_RUNS) return refuse("--runs takes 1 to 1000000, not", value);
            test.runs = (unsigned)runs;
        } else if (**word == '-' || folder) {
            return refuse("unknown or incomplete argument", *word);
        } else {
            folder = *word;
        }
    }
    static char runtime_file[RS_PATH_BYTES]; /* dlopen would search for a name with no slash */
    if (runtime && *runtime) test.runtime = realpath(runtime, runtime_file) ? runtime_file : runtime;
    if (!folder && realpath("/proc/self/exe", home)) strrchr(home, '/')[1] = '\0', folder = home;

    examine(&test, folder ? folder : ".");
    (as_json ? print_json : print_text)(&test);
    if (fflush(stdout) == 0 && !ferror(stdout)) return (int)test.verdict;
    fprintf(stderr, "selftest: the report cannot be written (%s).\n", strerror(errno));
    return FAIL;
}
