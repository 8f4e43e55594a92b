/* A node's attributes: reading them, coercing them as spec/attributes.py does, and matching variants. */
#define _GNU_SOURCE
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "shim.h"

/* Far above any real attribute, and low enough that no size below overflows. */
enum { MOST_ELEMENTS = 1 << 24, MOST_THREADS = 1024 };

typedef enum { READ_FOUND, READ_MISSING, READ_WRONG, READ_NO_MEMORY } read_result;

static const char *const KIND_NAMES[] = {[RS_INT] = "int", [RS_FLOAT] = "float", [RS_TEXT] = "str"};

static bool from_integer(int64_t number, rs_kind kind, rs_element *element) {
    if (kind == RS_INT) element->integer = number;
    if (kind == RS_FLOAT) element->real = (float)(double)number;
    return kind != RS_TEXT;
}

static bool from_real(double number, rs_kind kind, rs_element *element) {
    if (kind == RS_FLOAT) {
        element->real = (float)number;
        return true;
    }
    const bool whole = number >= -0x1p63 && number < 0x1p63 && number == floor(number);
    return whole && from_integer((int64_t)number, kind, element);
}

static bool is_blank(const char *text) { return text[strspn(text, " \t\n\r")] == '\0'; }

static bool from_text(const char *text, rs_kind kind, rs_element *element) {
    if (kind == RS_TEXT) {
        element->text = text;
        return true;
    }
    text += strspn(text, " \t\n\r");
    char *end;
    if (kind == RS_INT && !strchr(text, '.')) {
        if (strncasecmp(text, "true", 4) == 0 && is_blank(text + 4)) return from_integer(1, kind, element);
        if (strncasecmp(text, "false", 5) == 0 && is_blank(text + 5)) return from_integer(0, kind, element);
        errno = 0;
        element->integer = strtoll(text, &end, 10);
        return errno == 0 && end != text && is_blank(end);
    }
    /* The host's locale may write a decimal comma. */
    const locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain) return false;
    const double number = strtod_l(text, &end, plain);
    freelocale(plain);
    return end != text && is_blank(end) && !strpbrk(text, "xX") && from_real(number, kind, element);
}

static bool from_number(const rknn_custom_op_attr *found, uint32_t index, rs_kind kind, rs_element *element) {
    const char *data = found->data; /* it may not be aligned */
    int64_t wide;
    int32_t narrow;
    float real;
    switch (found->dtype) {
        case RKNN_TENSOR_INT64:
            memcpy(&wide, data + index * sizeof wide, sizeof wide);
            return from_integer(wide, kind, element);
        case RKNN_TENSOR_INT32:
            memcpy(&narrow, data + index * sizeof narrow, sizeof narrow);
            return from_integer(narrow, kind, element);
        case RKNN_TENSOR_FLOAT32:
            memcpy(&real, data + index * sizeof real, sizeof real);
            return from_real(real, kind, element);
        default: return false;
    }
}

/* On READ_FOUND, `value->items` is one allocation, texts included. */
static read_result read_value(rs_get_op_attr get_op_attr, rknn_custom_op_context *context,
                              const rs_attribute *attr, rs_value *value) {
    rknn_custom_op_attr found = {.dtype = RKNN_TENSOR_TYPE_MAX};
    get_op_attr(context, attr->name, &found);
    /* A missing attribute has the dtype after the last, which in runtime 1.6.0 is bfloat16's number. */
    const bool has_type = (uint32_t)found.dtype < RKNN_TENSOR_BFLOAT16;
    if (!has_type || (found.n_elems ? !found.data : !attr->is_tuple)) return READ_MISSING;
    if (found.n_elems > MOST_ELEMENTS) return READ_WRONG;

    const bool is_text = found.dtype == RKNN_TENSOR_UINT8 && found.n_elems > 0;
    rs_element *items = calloc(found.n_elems + 1, sizeof *items + is_text);
    if (!items) return READ_NO_MEMORY;
    char *text = (char *)(items + found.n_elems + 1);
    const int64_t count = is_text ? rs_decode_texts(found.data, found.n_elems, text) : found.n_elems;
    bool fits = attr->is_tuple ? count >= 0 : count == 1;
    for (uint32_t i = 0; fits && i < count; i++) {
        fits =
            is_text ? from_text(text, attr->kind, &items[i]) : from_number(&found, i, attr->kind, &items[i]);
        if (is_text) text += strlen(text) + 1;
    }
    if (!fits) {
        free(items);
        return READ_WRONG;
    }
    *value = (rs_value){(uint32_t)count, items};
    return READ_FOUND;
}

/* Leaves `out` as it is if the node has no such text. */
static void read_text(rs_get_op_attr get_op_attr, rknn_custom_op_context *context, const char *name,
                      char *out, size_t room) {
    rs_value value;
    if (read_value(get_op_attr, context, &(rs_attribute){.name = name, .kind = RS_TEXT}, &value) !=
        READ_FOUND)
        return;
    snprintf(out, room, "%s", value.items[0].text);
    free((void *)value.items);
}

static bool same_element(rs_kind kind, rs_element a, rs_element b) {
    if (kind == RS_INT) return a.integer == b.integer;
    if (kind == RS_TEXT) return strcmp(a.text, b.text) == 0;
    return isnan(a.real) ? isnan(b.real) : a.real == b.real && !signbit(a.real) == !signbit(b.real);
}

static bool accepts(const rs_variant *variant, const rs_settings *settings, uint32_t attr) {
    const rs_value wanted = variant->attrs[attr], given = settings->attrs[attr];
    if (wanted.count != given.count) return false;
    for (uint32_t i = 0; wanted.items && i < wanted.count; i++)
        if (!same_element(rs_op.attrs[attr].kind, wanted.items[i], given.items[i])) return false;
    return true;
}

static uint32_t differences(const rs_variant *variant, const rs_settings *settings) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < rs_op.n_attrs; i++) count += !accepts(variant, settings, i);
    return count;
}

bool rs_variant_serves(const rs_variant *variant, const rs_settings *settings) {
    return differences(variant, settings) == 0;
}

static void say_attribute(rs_message *why, const char *before, uint32_t attr, rs_value value) {
    rs_say(why, "%s%s", before, rs_op.attrs[attr].name);
    if (!value.items && value.count) {
        rs_say(why, " with %" PRIu32 " element(s)", value.count);
        return;
    }
    rs_say(why, "=");
    rs_say_value(why, rs_op.attrs[attr].kind, value);
}

static bool check_variants(const rs_settings *settings, rs_message *why) {
    const rs_variant *nearest = rs_op.variants;
    for (uint32_t i = 1; i < rs_op.n_variants; i++)
        if (differences(&rs_op.variants[i], settings) < differences(nearest, settings))
            nearest = &rs_op.variants[i];
    if (rs_variant_serves(nearest, settings)) return true;

    const char *before = "the node has ";
    for (uint32_t i = 0; i < rs_op.n_attrs; i++) {
        if (accepts(nearest, settings, i)) continue;
        say_attribute(why, before, i, settings->attrs[i]);
        before = " and ";
    }
    before = ", but this plugin was built for ";
    for (uint32_t i = 0; i < rs_op.n_attrs; i++) {
        if (accepts(nearest, settings, i)) continue;
        say_attribute(why, before, i, nearest->attrs[i]);
        before = " and ";
    }
    rs_say(why, ". Run rknn-sobel build again, with --model MODEL.onnx or with");
    for (uint32_t i = 0; i < rs_op.n_attrs; i++)
        if (!accepts(nearest, settings, i) || (nearest->attrs[i].items && nearest->attrs[i].count))
            say_attribute(why, " --attr ", i, settings->attrs[i]);
    return false;
}

static int thread_limit(void) {
    const char *text = getenv("RKNN_SOBEL_THREADS");
    const long count = text ? strtol(text, NULL, 10) : 0;
    return count < 0 ? 0 : count > MOST_THREADS ? MOST_THREADS : (int)count;
}

bool rs_read_settings(rs_settings *settings, rs_get_op_attr get_op_attr, rknn_custom_op_context *context,
                      rs_message *why) {
    *settings = (rs_settings){.threads = thread_limit()};
    snprintf(settings->name, sizeof settings->name, "%s", rs_op.op_type);
    if (!get_op_attr && rs_op.n_attrs == 0) return true;
    if (!get_op_attr)
        return rs_say(why,
                      "the node's attributes cannot be read, as rknn_custom_op_get_op_attr is not in this "
                      "process. Register the plugin with librknnrt.so.");

    read_text(get_op_attr, context, "name", settings->name, sizeof settings->name);
    /* The runtime logs an error for each attribute that is missing, so ask only where it matters. */
    char layout[16] = "";
    if (rs_op.n_arrangements > 1) read_text(get_op_attr, context, "rs_layout", layout, sizeof layout);
    for (uint32_t i = 0; i < rs_op.n_layouts; i++)
        if (strcmp(layout, rs_op.layouts[i].name) == 0) settings->layout = i;

    settings->attrs = calloc(rs_op.n_attrs + 1, sizeof *settings->attrs);
    if (!settings->attrs) return rs_say(why, "out of memory.");
    for (uint32_t i = 0; i < rs_op.n_attrs; i++) {
        const rs_attribute *attr = &rs_op.attrs[i];
        settings->attrs[i] = attr->fallback;
        const read_result result = read_value(get_op_attr, context, attr, &settings->attrs[i]);
        if (result == READ_NO_MEMORY) return rs_say(why, "out of memory.");
        if (result == READ_WRONG)
            return rs_say(why, "attribute '%s' takes %s %s, and the node has something else. Fix the model.",
                          attr->name, attr->is_tuple ? "a tuple of" : "one", KIND_NAMES[attr->kind]);
    }
    return check_variants(settings, why);
}

void rs_free_settings(rs_settings *settings) {
    for (uint32_t i = 0; settings->attrs && i < rs_op.n_attrs; i++)
        if (settings->attrs[i].items != rs_op.attrs[i].fallback.items) free((void *)settings->attrs[i].items);
    free(settings->attrs);
    settings->attrs = NULL;
}
