/* Reading a bundle's manifest, and holding its files to it. */
#define _GNU_SOURCE
#include "bundle.h"

#include <dirent.h>
#include <stdarg.h>
#include <string.h>

#include "files.h"

#define MANIFEST "manifest.json"
#define AGAIN "Copy the whole bundle again, or run rknn-sobel deploy again."

enum { FORMAT = 1, MOST_MANIFEST_BYTES = 64 << 20 };

bool rs_fail(rs_reason *why, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why->text, sizeof why->text, format, arguments);
    va_end(arguments);
    for (char *at = why->text; *at; at++)
        if ((unsigned char)*at < ' ') *at = ' ';
    return false;
}

static bool damaged(const rs_bundle *bundle, const char *how, rs_reason *why) {
    return rs_fail(why, "%s/" MANIFEST ": is damaged, or not a bundle's (%s). " AGAIN, bundle->folder, how);
}

static bool unreadable(const char *path, rs_reason *why) {
    return rs_fail(why, "%s: cannot be read (%s). " AGAIN, path, strerror(errno));
}

bool rs_bundle_path(const rs_bundle *bundle, const char *name, char path[RS_PATH_BYTES], rs_reason *why) {
    const size_t start = strlen(bundle->folder);
    if (snprintf(path, RS_PATH_BYTES, "%s/%s/", bundle->folder, name) >= RS_PATH_BYTES)
        return rs_fail(why, "%.999s: the path is too long. Move the bundle.", bundle->folder);
    if (!*name || *name == '/' || strstr(path + start, "/../"))
        return damaged(bundle, "it names no file, or one outside the bundle", why);
    path[strlen(path) - 1] = '\0';
    return true;
}

bool rs_bundle_open(rs_bundle *bundle, const char *folder, rs_reason *why) {
    *bundle = (rs_bundle){.folder = realpath(folder, NULL)};
    char path[RS_PATH_BYTES];
    uint32_t size;
    if (bundle->folder && !rs_bundle_path(bundle, MANIFEST, path, why)) return false;
    if (!bundle->folder || !(bundle->text = rs_read_file(path, MOST_MANIFEST_BYTES, &size)))
        return rs_fail(why, "%s: is not a bundle, as its " MANIFEST " cannot be read (%s). Name the folder "
                       "that rknn-sobel deploy made.", folder, strerror(errno));

    const rs_json manifest = rs_json_parse(bundle->text, size);
    const double format = rs_json_number(rs_json_member(manifest, "format"));
    if (!(format >= FORMAT)) return damaged(bundle, manifest ? "it has no format" : "it is not JSON", why);
    if (format != FORMAT)
        return rs_fail(why, "%s: has format %g, and this loader reads %d. Use the lib/ and the selftest that "
                       "came with the bundle.", path, format, FORMAT);
    bundle->manifest = manifest;
    bundle->files = rs_json_member(manifest, "files");
    bundle->plugins = rs_json_member(manifest, "plugins");
    bundle->n_plugins = (uint32_t)rs_json_count(bundle->plugins);
    if (!bundle->plugins || *bundle->plugins != '[') return damaged(bundle, "it has no list of plugins", why);
    return *rs_bundle_listed(bundle, RS_MODEL_FILE).hex || damaged(bundle, "it lists no model", why);
}

void rs_bundle_close(rs_bundle *bundle) {
    free(bundle->folder);
    free(bundle->text);
    free(bundle->ops);
    *bundle = (rs_bundle){0};
}

rs_digest rs_bundle_listed(const rs_bundle *bundle, const char *name) {
    rs_digest digest;
    rs_json_text(rs_json_member(bundle->files, name), digest.hex, sizeof digest.hex);
    return digest;
}

static bool is_as_listed(const rs_bundle *bundle, const char *name, rs_digest found, rs_reason *why) {
    return strcmp(found.hex, rs_bundle_listed(bundle, name).hex) == 0 ||
           rs_fail(why, "%s/%s: is not the file that " MANIFEST " lists. " AGAIN, bundle->folder, name);
}

static bool check_file(const rs_bundle *bundle, const char *name, rs_reason *why) {
    char path[RS_PATH_BYTES];
    if (!rs_bundle_path(bundle, name, path, why)) return false;
    const rs_digest found = rs_digest_of_file(path);
    return *found.hex ? is_as_listed(bundle, name, found, why) : unreadable(path, why);
}

void *rs_bundle_read(const rs_bundle *bundle, const char *name, uint32_t *size, rs_reason *why) {
    char path[RS_PATH_BYTES];
    if (!rs_bundle_path(bundle, name, path, why)) return NULL;
    void *data = rs_read_file(path, UINT32_MAX - 1, size);
    if (data ? is_as_listed(bundle, name, rs_digest_of(data, *size), why) : unreadable(path, why))
        return data;
    free(data);
    return NULL;
}

static bool lists_plugin(const rs_bundle *bundle, const char *name) {
    for (rs_json plugin = rs_json_first(bundle->plugins); plugin; plugin = rs_json_next(plugin))
        if (rs_json_is(rs_json_member(plugin, "file"), name)) return true;
    return false;
}

/* It is a sign that one bundle was copied over another, and a host that scans the folder would load it. */
static bool has_no_stray_plugin(const rs_bundle *bundle, rs_reason *why) {
    char path[RS_PATH_BYTES], name[RS_PATH_BYTES];
    if (!rs_bundle_path(bundle, "plugins", path, why)) return false;
    DIR *folder = opendir(path);
    bool is_clean = true;
    for (const struct dirent *entry; folder && is_clean && (entry = readdir(folder));) {
        const char *suffix = strrchr(entry->d_name, '.');
        if (*entry->d_name == '.' || !suffix || strcmp(suffix, ".so") != 0) continue;
        snprintf(name, sizeof name, "plugins/%s", entry->d_name);
        is_clean = lists_plugin(bundle, name) ||
                   rs_fail(why, "%s/%s: is not part of this bundle. Remove it.", bundle->folder, name);
    }
    if (folder) closedir(folder);
    return is_clean;
}

bool rs_bundle_check(const rs_bundle *bundle, rs_reason *why) {
    char arch[64];
    if (!rs_json_text(rs_json_member(bundle->manifest, "arch"), arch, sizeof arch))
        return damaged(bundle, "it has no arch", why);
    if (strcmp(arch, RS_ARCH) != 0)
        return rs_fail(why, "%s: is built for %s, but this is " RS_ARCH ". Run rknn-sobel deploy again, with "
                       "--arch " RS_ARCH ".", bundle->folder, arch);
    return check_file(bundle, RS_MODEL_FILE, why) && has_no_stray_plugin(bundle, why);
}

bool rs_bundle_check_plugins(const rs_bundle *bundle, rs_reason *why) {
    for (rs_json plugin = rs_json_first(bundle->plugins); plugin; plugin = rs_json_next(plugin)) {
        char name[RS_PATH_BYTES];
        rs_json_text(rs_json_member(plugin, "file"), name, sizeof name);
        if (!check_file(bundle, name, why)) return false;
    }
    return true;
}
