// Turns a broken rule, a crash, a hang or undefined behaviour in scalar code into one line for the driver.
#include <signal.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "internal.h"

namespace emulator {
namespace {

constexpr int kTickMilliseconds = 50;
constexpr int kWallClockFactor = 30;  // how much longer code that blocks, and uses no CPU time, is given

const char* currentCall = "the OpDef";
Site currentSite = {"", 0};
volatile sig_atomic_t idleTicks = 0;
volatile sig_atomic_t progressed = false;
int64_t patienceTicks = 0;

// The path from the project's root on: a build is reused for the same sources in any folder.
const char* InProject(const char* path) {
    const char* result = path;
    for (const char* rest = path; *rest != '\0'; ++rest) {
        if (strncmp(rest, "/op_kernel/", 11) == 0 || strncmp(rest, "/op_host/", 9) == 0) result = rest + 1;
    }
    return result;
}

// Neither a signal nor a hang has a line, so these name the last call that was made.
[[noreturn]] void FailAfterCall(const char* rule, const char* what) {
    const char* call = currentCall;
    currentCall = nullptr;
    Fail(rule, "%s %s %s", what, currentSite.line > 0 ? "after this" : "in", call);
}

void OnCrash(int signal) {
    char what[96];
    snprintf(what, sizeof(what), "the code crashed (%s)", strsignal(signal));
    FailAfterCall("crash", what);
}

void OnTick(int) {
    idleTicks = idleTicks + 1;
    if (idleTicks < patienceTicks) return;
    char what[128];
    snprintf(what, sizeof(what), "the code wrote no new output for %g s of CPU time, and was stopped",
             patienceTicks * kTickMilliseconds / 1000.0);
    FailAfterCall("hang", what);
}

void OnWallClock(int) {
    if (!progressed) FailAfterCall("hang", "the code blocked, and was stopped");
    progressed = false;
}

void Repeat(int timer, int64_t milliseconds) {
    timeval period = {};
    period.tv_sec = milliseconds / 1000;
    period.tv_usec = milliseconds % 1000 * 1000;
    const itimerval setting = {period, period};
    setitimer(static_cast<decltype(ITIMER_REAL)>(timer), &setting, nullptr);
}

void Handle(int signal, void (*handler)(int)) {
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = SA_ONSTACK | SA_RESTART;
    sigaction(signal, &action, nullptr);
}

}  // namespace

void Begin(const char* call, Site site) {
    currentCall = call;
    currentSite = site;
}

Site CurrentSite() { return currentSite; }

Where::Where(Site site) { snprintf(text, sizeof(text), "%s:%d", InProject(site.file), site.line); }

void Fail(const char* rule, const char* format, ...) {
    char message[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    Reply("fault\t%s\t%s\t%d\t%s%s%s\n", rule, InProject(currentSite.file), currentSite.line,
          currentCall ? currentCall : "", currentCall ? ": " : "", message);
    _exit(EXIT_SUCCESS);
}

void* Allocate(size_t bytes) {
    void* memory = calloc(Larger<size_t>(bytes, 1), 1);
    if (memory == nullptr) Fail("memory", "%zu bytes are more than this machine has free", bytes);
    return memory;
}

// Hangs are judged by CPU time without progress, so neither a large frame nor a busy machine looks like one.
// This runs before the project's static constructors, which may crash or hang too.
__attribute__((constructor(102))) static void CatchCrashesAndHangs() {
    const int64_t patienceMilliseconds = ReadNumber();
    static char spareStack[64 * 1024];  // for reporting a stack overflow
    const stack_t stack = {spareStack, 0, sizeof(spareStack)};
    sigaltstack(&stack, nullptr);
    const rlimit noCoreFile = {0, 0};
    setrlimit(RLIMIT_CORE, &noCoreFile);
    for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP}) Handle(signal, OnCrash);

    patienceTicks = patienceMilliseconds / kTickMilliseconds;
    Handle(SIGPROF, OnTick);
    Repeat(ITIMER_PROF, kTickMilliseconds);
    Handle(SIGALRM, OnWallClock);
    Repeat(ITIMER_REAL, patienceMilliseconds * kWallClockFactor);
}

void NoteProgress() {
    idleTicks = 0;
    progressed = true;
}

// The project is compiled with some of Clang's checks for undefined behaviour. Their data starts with a Site.
#define SCALAR_FAULT(check, message)                           \
    extern "C" void __ubsan_handle_##check(const Site* site) { \
        Begin(nullptr, *site);                                 \
        Fail("scalar", message);                               \
    }
SCALAR_FAULT(add_overflow, "a signed addition overflows")
SCALAR_FAULT(sub_overflow, "a signed subtraction overflows")
SCALAR_FAULT(mul_overflow, "a signed multiplication overflows")
SCALAR_FAULT(negate_overflow, "a negation overflows")
SCALAR_FAULT(divrem_overflow, "a division is by zero, or overflows")
SCALAR_FAULT(shift_out_of_bounds, "a shift is by a negative amount, or by the type's width or more")
SCALAR_FAULT(out_of_bounds, "an array index is out of bounds")

}  // namespace emulator
