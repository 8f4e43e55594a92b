/* The note by which Android's loader and tools know a file, and the oldest API level that it runs on. */
#include <stdint.h>

__attribute__((used, section(".note.android.ident"), aligned(4))) static const struct {
    uint32_t name_size, content_size, type;
    char name[8];
    uint32_t api_level;
} NOTE = {8, 4, 1, "Android", 26};
