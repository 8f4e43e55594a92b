/* From an interpreter's path to its libpython, by looking at the disk.
 *
 * Asking the interpreter would be simpler, but a plugin should not start processes in its host. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "Python.h"
#include "numpy_plugin.h"

/* MULTIARCH, such as "aarch64-linux-gnu", comes from rknn_sobel/targets.py, on the command line. */
#define CHOOSE "RKNN_SOBEL_PYTHON"
enum { NEWEST_MINOR = 30 };

typedef char Path[PYTHON_PATH_SIZE];

/* A path that does not fit becomes "", which names no file. */
__attribute__((format(printf, 2, 3))) static const char *make_path(Path path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(path, sizeof(Path), format, arguments) >= (int)sizeof(Path)) path[0] = '\0';
    va_end(arguments);
    return path;
}

static void cut_last_part(char *path) {
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

/* A virtual environment made with copies tells where it came from only in pyvenv.cfg. */
static void read_venv(const char *root, Path prefix, int *minor) {
    Path line;
    FILE *file = fopen(make_path(line, "%s/pyvenv.cfg", root), "re");
    if (!file) return;
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\r\n")] = '\0';
        if (strncmp(line, "home = ", 7) == 0) {
            make_path(prefix, "%s", line + 7);
            cut_last_part(prefix);
        }
        if (strncmp(line, "version", 7) == 0) sscanf(line, "%*s = 3.%d", minor);
    }
    fclose(file);
}

/* Where the interpreter is installed, and its minor version. */
static bool locate(const char *executable, Path prefix, int *minor) {
    Path root, landmark;
    char *target = realpath(executable, NULL);
    if (!target) return false;
    *minor = 0;
    sscanf(strrchr(target, '/'), "/python3.%d", minor);
    make_path(root, "%s", target);
    free(target);
    cut_last_part(root);
    cut_last_part(root);
    make_path(prefix, "%s", root);
    read_venv(root, prefix, minor);
    for (int guess = NEWEST_MINOR; guess > 0 && *minor == 0; guess--)
        if (access(make_path(landmark, "%s/lib/python3.%d/os.py", prefix, guess), R_OK) == 0) *minor = guess;
    return *minor != 0;
}

static bool try_interpreter(const char *executable, Installation *found, char why[WHY_SIZE]) {
    Path prefix, library;
    int minor;
    if (!locate(executable, prefix, &minor)) {
        snprintf(why, WHY_SIZE, "there is no Python at %.4000s. Set " CHOOSE " to one with numpy and cffi",
                 executable);
        return false;
    }
    if (minor < PY_MINOR_VERSION) {
        snprintf(why, WHY_SIZE, "%.4000s is Python 3.%d. Set " CHOOSE " to Python 3.%d or later", executable,
                 minor, PY_MINOR_VERSION);
        return false;
    }
    snprintf(why, WHY_SIZE,
             "%.4000s has no shared libpython3.%d. Install it (apt install libpython3.%d), or set " CHOOSE,
             executable, minor, minor);
    static const char *const folders[] = {"lib", "lib/" MULTIARCH, "lib64"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        make_path(library, "%s/%s/libpython3.%d.so.1.0", prefix, folders[i], minor);
        if (access(library, R_OK) != 0) continue;
        /* Global, because NumPy's extension modules do not link to libpython: they expect its symbols. */
        if ((found->library = dlopen(library, RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE))) {
            make_path(found->executable, "%s", executable);
            return true;
        }
        snprintf(why, WHY_SIZE, "%.4000s. Set " CHOOSE " to a Python for this CPU", dlerror());
    }
    return false;
}

/* The python3 that a shell would run, then the system's. `why` is about the first that exists. */
static bool search(Installation *found, char why[WHY_SIZE]) {
    const char *path = getenv("PATH");
    char *folders, *rest, later[WHY_SIZE];
    snprintf(why, WHY_SIZE, "no python3 was found. Install one with numpy and cffi, or set " CHOOSE);
    if (asprintf(&folders, "%s:/usr/local/bin:/usr/bin", path ? path : "") < 0) return false;
    bool done = false;
    for (char *folder = strtok_r(folders, ":", &rest); folder && !done; folder = strtok_r(NULL, ":", &rest)) {
        Path executable;
        if (folder[0] != '/' || access(make_path(executable, "%s/python3", folder), X_OK) != 0) continue;
        done = try_interpreter(executable, found, why);
        why = later;
    }
    free(folders);
    return done;
}

bool python_find(Installation *found, char why[WHY_SIZE]) {
    const char *chosen = getenv(CHOOSE);
    if (chosen && *chosen) return try_interpreter(chosen, found, why);
    if (*numpy_plugin_python) return try_interpreter(numpy_plugin_python, found, why);
    return search(found, why);
}
