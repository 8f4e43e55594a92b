/* Starting Python inside a host that knows nothing of it, without ever ending that host. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <unistd.h>

#include "Python.h"
#include "numpy_plugin.h"

#define PYTHON_DEFINE(Result, name, ...) Result (*name)(__VA_ARGS__);
PYTHON_CALLS(PYTHON_DEFINE)
PyObject *Py_None;
PyTypeObject PyCapsule_Type;

/* ---- Initialisation. Py_InitializeEx exits the process when it fails; these calls report instead. ---- */

typedef struct {
    int kind; /* 0 is success */
    const char *function, *message;
    int exit_code;
} PyStatus;

/* PyPreConfig has had these first fields since Python 3.8. */
typedef struct {
    int kind, parse_argv, isolated, use_environment, configure_locale, coerce_c_locale, warn_of_c_locale;
    int utf8_mode;
    int rest[24];
} PyPreConfig;

/* PyConfig changes with every version, so it stays opaque, with room to spare: 3.13's has 464 bytes. */
typedef struct {
    uint64_t opaque[512];
} PyConfig;

#define CONFIG_CALLS(X)                                                       \
    X(void, PyPreConfig_InitIsolatedConfig, PyPreConfig *)                    \
    X(PyStatus, Py_PreInitialize, const PyPreConfig *)                        \
    X(void, PyConfig_InitIsolatedConfig, PyConfig *)                          \
    X(PyStatus, PyConfig_SetBytesArgv, PyConfig *, Py_ssize_t, char *const *) \
    X(PyStatus, Py_InitializeFromConfig, const PyConfig *)                    \
    X(void, PyConfig_Clear, PyConfig *)
#define CONFIG_DEFINE(Result, name, ...) static Result (*name)(__VA_ARGS__);
CONFIG_CALLS(CONFIG_DEFINE)

static bool bind(void *library, char why[WHY_SIZE]) {
#define PYTHON_BIND(Result, name, ...)                                                     \
    if (!(name = (Result(*)(__VA_ARGS__))dlsym(library, #name))) {                         \
        snprintf(why, WHY_SIZE, "this Python has no %s. Use CPython 3.%d or later", #name, \
                 PY_MINOR_VERSION);                                                        \
        return false;                                                                      \
    }
    PYTHON_CALLS(PYTHON_BIND)
    CONFIG_CALLS(PYTHON_BIND)
    Py_None = dlsym(library, "_Py_NoneStruct");
    int minor = 0;
    if (sscanf(Py_GetVersion(), "3.%d", &minor) == 1 && minor >= PY_MINOR_VERSION) return true;
    snprintf(why, WHY_SIZE, "this process has Python 3.%d. Use 3.%d or later", minor, PY_MINOR_VERSION);
    return false;
}

/* Isolation also hides PYTHONPATH and `pip install --user`, which is where a board often has NumPy.
 * And since this Python is never finalised, nothing would flush what a spec prints.
 * The first import of `signal` takes over Ctrl-C even when isolated, so do it now, and undo that. */
static const char AFTER_START[] =
    "import os, signal, site, sys\n"
    "if signal.getsignal(signal.SIGINT) is signal.default_int_handler:\n"
    "    signal.signal(signal.SIGINT, signal.SIG_DFL)\n"
    "if sys.prefix == sys.base_prefix:\n"
    "    sys.path.insert(0, site.getusersitepackages())\n"
    "sys.path[:0] = filter(None, os.environ.get('PYTHONPATH', '').split(':'))\n"
    "if sys.stdout:\n"
    "    sys.stdout.reconfigure(line_buffering=True)\n";

/* Isolated, so that the host's signal handlers, locale and stdio stay as they are. */
static bool initialize(Installation *python, char why[WHY_SIZE]) {
    PyPreConfig early = {0};
    PyPreConfig_InitIsolatedConfig(&early);
    early.utf8_mode = 1; /* the host may be in the C locale, and paths need not be ASCII */
    PyStatus status = Py_PreInitialize(&early);

    /* Python takes argv[0] for PyConfig.executable, and finds its library and environment from that. */
    PyConfig config = {0};
    PyConfig_InitIsolatedConfig(&config);
    if (status.kind == 0) status = PyConfig_SetBytesArgv(&config, 1, (char *const[]){python->executable});
    if (status.kind == 0) status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (status.kind != 0) {
        snprintf(why, WHY_SIZE, "%s cannot start (%.200s). Fix it, or set RKNN_SOBEL_PYTHON",
                 python->executable, status.message ? status.message : "it exited");
        return false;
    }
    PyRun_SimpleString(AFTER_START);
    PyEval_SaveThread();
    return true;
}

/* ---- One start-up at a time, over all the numpy plugins of the process ---- */

/* Plugins share no symbol, so the lock must be something of the process's own. */
static int lock_process(void) {
    const int fd = open("/proc/self", O_RDONLY | O_CLOEXEC);
    int status = -1;
    while (fd >= 0 && (status = flock(fd, LOCK_EX)) != 0 && errno == EINTR) continue;
    if (status == 0) return fd;
    if (fd >= 0) close(fd);
    flockfile(stderr); /* second best: it holds up the host's logging */
    return -1;
}

static void unlock_process(int fd) {
    if (fd < 0) {
        funlockfile(stderr);
        return;
    }
    flock(fd, LOCK_UN); /* a forked child's copy of fd would keep the lock */
    close(fd);
}

static bool start(char why[WHY_SIZE]) {
    int (*const is_running)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    Installation python = {.executable = "python3"};
    if (is_running && is_running()) {
        if (!bind(RTLD_DEFAULT, why)) return false;
    } else {
        if (!python_find(&python, why) || !bind(python.library, why)) return false;
        /* NumPy would bind to the libpython that came first, and crash. */
        if (is_running && is_running != Py_IsInitialized) {
            snprintf(why, WHY_SIZE,
                     "this process holds another libpython than that of %s. Set RKNN_SOBEL_PYTHON to its own",
                     python.executable);
            return false;
        }
        if (!Py_IsInitialized() && !initialize(&python, why)) return false;
    }
    snprintf(why, WHY_SIZE, "Python cannot import cffi. Run: %s -m pip install cffi numpy",
             python.executable);
    return numpy_plugin_start_module();
}

bool python_start(char why[WHY_SIZE]) {
    /* One try only: a Python that has failed half-way cannot be started again. */
    static enum { UNTRIED, RUNNING, FAILED } _Atomic state;
    static char failure[WHY_SIZE];
    if (state == UNTRIED) {
        const int lock = lock_process();
        if (state == UNTRIED) state = start(failure) ? RUNNING : FAILED;
        unlock_process(lock);
    }
    if (state == RUNNING && Py_IsInitialized()) return true;
    snprintf(why, WHY_SIZE, "%s", state == FAILED ? failure : "the host has shut Python down");
    return false;
}
