#define _GNU_SOURCE
#include "json.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEPTH = 64, MOST_NAME_BYTES = 4096 };

static const char ESCAPES[] = "\"\\/bfnrt", ESCAPED[] = "\"\\/\b\f\n\r\t";

static const char *skip_blanks(const char *at) {
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') at++;
    return at;
}

/* The four digits after \u, or -1. */
static long code_unit(const char *at) {
    char digits[5] = "";
    for (int i = 0; i < 4; i++)
        if (!(digits[i] = at[i]) || !strchr("0123456789abcdefABCDEF", at[i])) return -1;
    return strtol(digits, NULL, 16);
}

static const char *skip_string(const char *at) {
    if (*at != '"') return NULL;
    for (at++; *at != '"'; at++) {
        if ((unsigned char)*at < ' ') return NULL;
        if (*at != '\\') continue;
        if (*++at == 'u' ? code_unit(at + 1) < 0 : !*at || !strchr(ESCAPES, *at)) return NULL;
    }
    return at + 1;
}

static bool is_number(const char *at) { return *at == '-' || (*at >= '0' && *at <= '9'); }

/* What follows the value, or NULL if there is no value. */
static const char *skip_value(const char *at, int depth) {
    if (*at == '"') return skip_string(at);
    if (is_number(at)) return at + strspn(at, "+-.0123456789eE");
    if (strncmp(at, "true", 4) == 0 || strncmp(at, "null", 4) == 0) return at + 4;
    if (strncmp(at, "false", 5) == 0) return at + 5;
    if ((*at != '{' && *at != '[') || depth == MOST_DEPTH) return NULL;

    const char closer = *at == '{' ? '}' : ']';
    if (*(at = skip_blanks(at + 1)) == closer) return at + 1;
    for (;; at = skip_blanks(at + 1)) {
        if (closer == '}') {
            if (!(at = skip_string(at)) || *(at = skip_blanks(at)) != ':') return NULL;
            at = skip_blanks(at + 1);
        }
        if (!(at = skip_value(at, depth + 1))) return NULL;
        if (*(at = skip_blanks(at)) != ',') return *at == closer ? at + 1 : NULL;
    }
}

rs_json rs_json_parse(const char *text, size_t size) {
    const char *start = skip_blanks(text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0));
    const char *end = skip_value(start, 0);
    return end && skip_blanks(end) == text + size ? start : NULL;
}

rs_json rs_json_next(rs_json item) {
    const char *end = item ? skip_blanks(skip_value(item, 0)) : "";
    return *end == ',' ? skip_blanks(end + 1) : NULL;
}

rs_json rs_json_first(rs_json array) {
    const char *item = array && *array == '[' ? skip_blanks(array + 1) : "]";
    return *item == ']' ? NULL : item;
}

size_t rs_json_count(rs_json array) {
    size_t count = 0;
    for (rs_json item = rs_json_first(array); item; item = rs_json_next(item)) count++;
    return count;
}

rs_json rs_json_member(rs_json object, const char *name) {
    const char *key = object && *object == '{' ? skip_blanks(object + 1) : NULL;
    while (key && *key == '"') {
        const rs_json value = skip_blanks(skip_blanks(skip_string(key)) + 1);
        if (rs_json_is(key, name)) return value;
        key = rs_json_next(value);
    }
    return NULL;
}

/* Reads one character or escape as UTF-8, and returns how many bytes that is. */
static int decode(const char **cursor, char bytes[4]) {
    const char *at = *cursor;
    if (at[0] != '\\' || at[1] != 'u') {
        *bytes = *at == '\\' ? ESCAPED[strchr(ESCAPES, at[1]) - ESCAPES] : *at;
        *cursor += *at == '\\' ? 2 : 1;
        return 1;
    }
    long code = code_unit(at + 2);
    *cursor += 6;
    if (code >> 10 == 0x36 && at[6] == '\\' && at[7] == 'u' && code_unit(at + 8) >> 10 == 0x37) {
        code = 0x10000 + ((code & 0x3FF) << 10 | (code_unit(at + 8) & 0x3FF));
        *cursor += 6;
    }
    const int count = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (int i = count - 1; i > 0; i--, code >>= 6) bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)(count == 1 ? code : (0xF00 >> count & 0xFF) | code);
    return count;
}

bool rs_json_text(rs_json value, char *out, size_t room) {
    size_t used = 0;
    bool fits = value && *value == '"';
    for (const char *at = fits ? value + 1 : NULL; fits && *at != '"';) {
        char bytes[4];
        const size_t count = (size_t)decode(&at, bytes);
        if ((fits = *bytes && used + count < room)) memcpy(out + used, bytes, count);
        used += count;
    }
    out[fits ? used : 0] = '\0';
    return fits;
}

bool rs_json_is(rs_json value, const char *text) {
    char found[MOST_NAME_BYTES];
    return rs_json_text(value, found, sizeof found) && strcmp(found, text) == 0;
}

bool rs_json_is_true(rs_json value) { return value && *value == 't'; }

double rs_json_number(rs_json value) {
    /* The host's locale may write a decimal comma. */
    const locale_t plain = value && is_number(value) ? newlocale(LC_NUMERIC_MASK, "C", (locale_t)0) : 0;
    if (!plain) return NAN;
    char *end;
    const double number = strtod_l(value, &end, plain);
    freelocale(plain);
    return end == skip_value(value, 0) ? number : NAN;
}
