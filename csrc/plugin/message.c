/* Error messages: one line each, built in pieces. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "shim.h"

enum { MOST_ELEMENTS_SHOWN = 32 };

bool rs_say(rs_message *message, const char *format, ...) {
    const size_t used = strlen(message->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message->text + used, sizeof message->text - used, format, arguments);
    va_end(arguments);
    return false;
}

void rs_say_shapes(rs_message *message, const rs_shape *shapes, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        rs_say(message, "%s%s", i ? ", " : "", shapes[i].rank ? "" : "a scalar");
        for (uint32_t axis = 0; axis < shapes[i].rank; axis++)
            rs_say(message, "%s%" PRId64, axis ? "x" : "", shapes[i].dims[axis]);
    }
}

/* As --attr takes it. */
void rs_say_value(rs_message *message, rs_kind kind, rs_value value) {
    for (uint32_t i = 0; i < value.count && i < MOST_ELEMENTS_SHOWN; i++) {
        const char *comma = i ? "," : "";
        if (kind == RS_INT) rs_say(message, "%s%" PRId64, comma, value.items[i].integer);
        if (kind == RS_FLOAT) rs_say(message, "%s%.9g", comma, (double)value.items[i].real);
        if (kind == RS_TEXT) rs_say(message, "%s%.80s", comma, value.items[i].text);
    }
    if (value.count > MOST_ELEMENTS_SHOWN) rs_say(message, ",...");
}

void rs_print(const char *speaker, const rs_message *message) {
    rs_message line = {0};
    rs_say(&line, "%s: %s", speaker, message->text);
    /* Names and values come from the model, and may hold anything. */
    for (char *at = line.text; *at; at++)
        if ((unsigned char)*at < ' ') *at = ' ';
    fprintf(stderr, "%s\n", line.text);
}
