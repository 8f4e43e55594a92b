/* librs_bundle.so: gives a model the plugins of its bundle, the folder that `rknn-sobel deploy` made.
 *
 *     rknn_init(&context, "DIR/model.rknn", 0, 0, NULL);
 *     if (rs_register_bundle(context, "DIR") != 0) ...
 *
 * Link with -LDIR/lib -lrs_bundle -lrknnrt. Any thread may call these.
 */
#ifndef RS_BUNDLE_H
#define RS_BUNDLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Checks the bundle's files against its manifest, and registers its plugins on `context`, an rknn_context.
 * Returns 0, or a negative RKNN_ERR_* code after one line on stderr.
 *
 * From then on, rknn_dup_context gives contexts that have the plugins too. So call this first. */
__attribute__((visibility("default"))) int rs_register_bundle(uintptr_t context, const char *dir);

/* Copies the line of this process's latest failure, for a program whose stderr goes nowhere. */
__attribute__((visibility("default"))) void rs_bundle_error(char *buffer, size_t size);

#ifdef __cplusplus
}
#endif

#endif
