/* Reading JSON in place. A value is a pointer to its first character, in text that rs_json_parse accepted.
 * NULL stands for a value that is missing, and every function takes it. */
#ifndef RS_JSON_H
#define RS_JSON_H

#include <stdbool.h>
#include <stddef.h>

typedef const char *rs_json;

/* The value in `size` bytes that a NUL follows, or NULL unless they are one whole value. */
rs_json rs_json_parse(const char *text, size_t size);

rs_json rs_json_member(rs_json object, const char *name);
/* An array's first item, and the item after one. */
rs_json rs_json_first(rs_json array);
rs_json rs_json_next(rs_json item);
size_t rs_json_count(rs_json array);

/* False, with `out` empty, unless the value is a string with no NUL in it that fits. */
bool rs_json_text(rs_json value, char *out, size_t room);
bool rs_json_is(rs_json value, const char *text);
bool rs_json_is_true(rs_json value);
/* NaN unless the value is a number. */
double rs_json_number(rs_json value);

#endif
