/* Opens a bundle with its manifest cut at each byte, and with each byte changed.   garble BUNDLE */
#include <string.h>
#include <unistd.h>

#include "bundle/bundle.h"
#include "bundle/files.h"

static int counts[2];

static void try(const char *folder, const char *path, const char *text, size_t size) {
    FILE *file = fopen(path, "r+b");
    if (fwrite(text, 1, size, file) != size || fflush(file) || ftruncate(fileno(file), (off_t)size)) abort();
    fclose(file);
    rs_bundle bundle;
    rs_reason why = {""};
    const bool opened = rs_bundle_open(&bundle, folder, &why) && rs_bundle_check(&bundle, &why);
    if (!opened && !*why.text) abort();
    counts[!opened]++;
    rs_bundle_close(&bundle);
}

int main(int argc, char **argv) {
    static const char MARKS[] = "\"\\{}[],:u-\0\xff";
    const char *folder = argv[argc - 1];
    char path[RS_PATH_BYTES], deep[100000];
    uint32_t size = 0;
    snprintf(path, sizeof path, "%s/manifest.json", folder);
    char *text = rs_read_file(path, UINT32_MAX, &size);
    for (uint32_t at = 0; at < size; at++) {
        const char original = text[at];
        try(folder, path, text, at);
        for (size_t mark = at % 6; mark < sizeof MARKS - 1; mark += 6) {
            text[at] = MARKS[mark];
            try(folder, path, text, size);
        }
        text[at] = original;
    }
    try(folder, path, memset(deep, '[', sizeof deep), sizeof deep);
    free(text);
    printf("%d %d\n", counts[0], counts[1]);
}
