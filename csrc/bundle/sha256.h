#ifndef RS_SHA256_H
#define RS_SHA256_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    char hex[65];
} rs_digest;

rs_digest rs_digest_of(const void *data, size_t size);
/* Empty, with errno set, if the file cannot be read. */
rs_digest rs_digest_of_file(const char *path);

#endif
