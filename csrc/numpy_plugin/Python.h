/* The few parts of Python's C API that cffi's embedding code uses, as pointers set at run time.
 *
 * With CPython's own header a plugin would link to one libpython, of one version, in one place. All of
 * these calls are in the stable ABI, so with this one it runs on whichever Python a board has, and
 * building it needs no python3-dev.
 */
#ifndef RKNN_SOBEL_PYTHON_H
#define RKNN_SOBEL_PYTHON_H

#include <assert.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

/* The oldest version that is supported. */
#define PY_MAJOR_VERSION 3
#define PY_MINOR_VERSION 10
#define PY_VERSION_HEX 0x030A0000
#define WITH_THREAD

typedef struct PyObject PyObject;
typedef ssize_t Py_ssize_t;
typedef int PyGILState_STATE;

#define PYTHON_CALLS(X)                                                             \
    X(int, Py_IsInitialized, void)                                                  \
    X(void, Py_InitializeEx, int)                                                   \
    X(const char *, Py_GetVersion, void)                                            \
    X(void, Py_DecRef, PyObject *)                                                  \
    X(PyObject *, Py_CompileString, const char *, const char *, int)                \
    X(PyObject *, PyDict_GetItemString, PyObject *, const char *)                   \
    X(PyObject *, PyDict_New, void)                                                 \
    X(int, PyDict_SetItemString, PyObject *, const char *, PyObject *)              \
    X(void, PyErr_Clear, void)                                                      \
    X(int, PyRun_SimpleString, const char *)                                        \
    X(void, PyErr_Display, PyObject *, PyObject *, PyObject *)                      \
    X(void, PyErr_Fetch, PyObject **, PyObject **, PyObject **)                     \
    X(void, PyErr_NormalizeException, PyObject **, PyObject **, PyObject **)        \
    X(PyObject *, PyErr_Occurred, void)                                             \
    X(PyObject *, PyEval_EvalCode, PyObject *, PyObject *, PyObject *)              \
    X(PyObject *, PyEval_GetBuiltins, void)                                         \
    X(void *, PyEval_SaveThread, void)                                              \
    X(int, PyFile_WriteObject, PyObject *, PyObject *, int)                         \
    X(int, PyFile_WriteString, const char *, PyObject *)                            \
    X(PyGILState_STATE, PyGILState_Ensure, void)                                    \
    X(void, PyGILState_Release, PyGILState_STATE)                                   \
    X(PyObject *, PyImport_GetModuleDict, void)                                     \
    X(PyObject *, PyImport_ImportModule, const char *)                              \
    X(PyObject *, PyLong_FromVoidPtr, void *)                                       \
    X(PyObject *, PyObject_CallMethod, PyObject *, const char *, const char *, ...) \
    X(void, PyObject_Free, void *)                                                  \
    X(PyObject *, PyObject_GetAttrString, PyObject *, const char *)                 \
    X(void *, PyObject_Malloc, size_t)                                              \
    X(PyObject *, PySys_GetObject, const char *)

/* Hidden, so that the pointers never meet libpython's functions of the same names. */
#pragma GCC visibility push(hidden)
#define PYTHON_DECLARE(Result, name, ...) extern Result (*name)(__VA_ARGS__);
PYTHON_CALLS(PYTHON_DECLARE)
extern PyObject *Py_None;

/* cffi borrows a field of this type as its lock around Py_InitializeEx. python_start has made that call
 * by then, under a lock of its own, so any field will do. */
typedef struct {
    unsigned long tp_flags;
    unsigned int tp_version_tag;
} PyTypeObject;
extern PyTypeObject PyCapsule_Type;
#pragma GCC visibility pop

#define Py_TPFLAGS_HAVE_VERSION_TAG (1UL << 18)
#define Py_file_input 257
#define Py_DECREF(object) Py_DecRef(object)
#define Py_XDECREF(object) Py_DecRef(object)
#define PyMODINIT_FUNC PyObject *

#endif
