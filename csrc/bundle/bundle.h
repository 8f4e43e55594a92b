/* A bundle on disk, for the loader and for selftest. rknn_sobel/rknn/manifest.py describes the manifest. */
#ifndef RS_BUNDLE_FILES_H
#define RS_BUNDLE_FILES_H

#include "json.h"
#include "rknn_abi.h"
#include "sha256.h"

#define RS_MODEL_FILE "model.rknn"

enum { RS_PATH_BYTES = 4096 };

/* Why something failed: one line. */
typedef struct {
    char text[1536];
} rs_reason;

/* It returns false, so that a function can fail with `return rs_fail(...)`. */
bool rs_fail(rs_reason *why, const char *format, ...) __attribute__((format(printf, 2, 3)));

typedef struct {
    char *folder; /* absolute */
    char *text;
    rs_json manifest, files, plugins;
    uint32_t n_plugins;
    rknn_custom_op *ops; /* one for each plugin, from rs_bundle_load_plugins */
} rs_bundle;

/* Reads the manifest, and checks its format. Close the bundle whether or not this succeeds. */
bool rs_bundle_open(rs_bundle *bundle, const char *folder, rs_reason *why);
void rs_bundle_close(rs_bundle *bundle);

/* The hash that the manifest lists for a file, or an empty one. */
rs_digest rs_bundle_listed(const rs_bundle *bundle, const char *name);
/* The full path of a file that the manifest names. */
bool rs_bundle_path(const rs_bundle *bundle, const char *name, char path[RS_PATH_BYTES], rs_reason *why);
/* A file's bytes, if they are those that the manifest lists. The caller frees them. */
void *rs_bundle_read(const rs_bundle *bundle, const char *name, uint32_t *size, rs_reason *why);

/* Checks the architecture and the model, and that plugins/ holds no plugin of another bundle. */
bool rs_bundle_check(const rs_bundle *bundle, rs_reason *why);
bool rs_bundle_check_plugins(const rs_bundle *bundle, rs_reason *why);
/* They stay loaded until the process ends. */
bool rs_bundle_load_plugins(rs_bundle *bundle, rs_reason *why);

/* Which of `ops` serves the node that a callback was called for, or -1. */
int rs_op_of_node(const rknn_custom_op *ops, uint32_t count, rknn_custom_op_context *node,
                  __typeof__(rknn_custom_op_get_op_attr) *get_op_attr);

#endif
