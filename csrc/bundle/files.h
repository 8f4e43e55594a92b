/* Reading regular files. A pipe or a device is refused, since reading one takes its data away, or never ends.
 */
#ifndef RS_FILES_H
#define RS_FILES_H

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* NULL sets errno. */
static inline FILE *rs_open_regular(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) return NULL;
    if (S_ISREG(status.st_mode)) return fopen(path, "rbe");
    errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return NULL;
}

/* A whole file of at most `most` bytes with a NUL after it, for the caller to free. NULL sets errno. */
static inline char *rs_read_file(const char *path, uint32_t most, uint32_t *size) {
    FILE *file = rs_open_regular(path);
    if (!file) return NULL;
    const long length = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    int error = length < 0 || (unsigned long)length > most ? EFBIG : 0;
    char *data = error ? NULL : malloc((size_t)length + 1);
    rewind(file);
    if (!error) error = !data ? ENOMEM : fread(data, 1, (size_t)length, file) != (size_t)length ? EIO : 0;
    fclose(file);
    if (error) {
        free(data);
        errno = error;
        return NULL;
    }
    data[*size = (uint32_t)length] = '\0';
    return data;
}

#endif
