/* The numpy plugin: a custom op whose callbacks are Python functions, run through cffi's embedding. */
#ifndef RKNN_SOBEL_NUMPY_PLUGIN_H
#define RKNN_SOBEL_NUMPY_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- The module that cffi generates ---- */

extern const char numpy_plugin_op_type[];
/* The interpreter that built the plugin, or "" if it was built for another machine. */
extern const char numpy_plugin_python[];
/* Runs the start-up code, once. Python must be running. */
bool numpy_plugin_start_module(void);

/* The callbacks, as numpy_serve.py numbers them. */
enum { CALL_INIT = 0, CALL_COMPUTE = 1, CALL_DESTROY = 2 };
/* cffi answers 0 when it cannot reach Python, so success has another number. */
enum { CALL_SUCCEEDED = 1 };
int numpy_plugin_call(int callback, void *get_op_attr, void *context, void *inputs, uint32_t n_inputs,
                      void *outputs, uint32_t n_outputs);

/* ---- Finding and starting Python. A function that fails writes one sentence to `why`. ---- */

enum { PYTHON_PATH_SIZE = 4096, WHY_SIZE = 2 * PYTHON_PATH_SIZE };

typedef struct {
    char executable[PYTHON_PATH_SIZE];
    void *library;
} Installation;

/* find_python.c. Opens the libpython of the interpreter to use. */
bool python_find(Installation *found, char why[WHY_SIZE]);

/* start_python.c. Joins the Python that is in the process, or starts one. Safe from any thread. */
bool python_start(char why[WHY_SIZE]);

#endif
