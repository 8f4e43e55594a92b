/* The runtime hands over a string attribute as JSON: "text", or ["a","b"]. */
#include <string.h>

#include "shim.h"

typedef struct {
    const char *at, *end;
    char *out;
    bool has_nul;
} reader;

static bool take(reader *r, char wanted) {
    if (r->at == r->end || *r->at != wanted) return false;
    r->at++;
    return true;
}

static void skip_spaces(reader *r) {
    while (take(r, ' ') || take(r, '\t') || take(r, '\n') || take(r, '\r')) {
    }
}

static bool take_hex4(reader *r, uint32_t *value) {
    static const char DIGITS[] = "0123456789abcdefABCDEF";
    *value = 0;
    for (int i = 0; i < 4; i++) {
        const char *digit = r->at < r->end ? memchr(DIGITS, *r->at++, sizeof DIGITS - 1) : NULL;
        if (!digit) return false;
        const uint32_t position = (uint32_t)(digit - DIGITS);
        *value = *value * 16 + (position < 16 ? position : position - 6);
    }
    return true;
}

static void put_utf8(reader *r, uint32_t code) {
    static const unsigned char LEAD[] = {0x00, 0xC0, 0xE0, 0xF0};
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *r->out++ = (char)(LEAD[more] | code >> 6 * more);
    for (int i = more - 1; i >= 0; i--) *r->out++ = (char)(0x80 | (code >> 6 * i & 0x3F));
}

static bool take_escape(reader *r) {
    static const char WRITTEN[] = "\"\\/bfnrt", MEANT[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; WRITTEN[i]; i++) {
        if (!take(r, WRITTEN[i])) continue;
        *r->out++ = MEANT[i];
        return true;
    }
    uint32_t code, low;
    if (!take(r, 'u') || !take_hex4(r, &code)) return false;
    reader ahead = *r;
    if (code >> 10 == 0xD800 >> 10 && take(&ahead, '\\') && take(&ahead, 'u') && take_hex4(&ahead, &low) &&
        low >> 10 == 0xDC00 >> 10) {
        code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
        *r = ahead;
    }
    r->has_nul |= code == 0;
    put_utf8(r, code);
    return true;
}

static bool take_string(reader *r) {
    if (!take(r, '"')) return false;
    while (!take(r, '"')) {
        if (r->at == r->end) return false;
        if (!take(r, '\\'))
            *r->out++ = *r->at++;
        else if (!take_escape(r))
            return false;
    }
    *r->out++ = '\0';
    skip_spaces(r);
    return true;
}

/* How many strings, or -1 if this is not JSON. */
static int64_t take_strings(reader *r) {
    if (!take(r, '[')) return take_string(r) ? 1 : -1;
    int64_t count = 0;
    skip_spaces(r);
    while (!take(r, ']')) {
        if (count++ > 0 && !take(r, ',')) return -1;
        skip_spaces(r);
        if (!take_string(r)) return -1;
    }
    skip_spaces(r);
    return count;
}

int64_t rs_decode_texts(const char *text, size_t size, char *out) {
    while (size > 0 && text[size - 1] == '\0') size--;
    if (memchr(text, '\0', size)) return -1;
    reader r = {text, text + size, out, false};
    const int64_t count = take_strings(&r);
    if (count >= 0 && r.at == r.end) return r.has_nul ? -1 : count;
    memcpy(out, text, size);
    out[size] = '\0';
    return 1;
}
