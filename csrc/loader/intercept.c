/* The ways by which a program's calls reach the hooks, however it finds the runtime. */
#include "loader.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

void *rs_hook_named(const char *name) {
    if (strcmp(name, "rknn_init") == 0) return (void *)rs_hook_init;
    if (strcmp(name, "rknn_dup_context") == 0) return (void *)rs_hook_dup_context;
    return strcmp(name, "rknn_destroy") == 0 ? (void *)rs_hook_destroy : NULL;
}

/* ---- It links to the runtime, and the loader is preloaded or comes first ---- */

EXPORT int rknn_init(rknn_context *context, void *model, uint32_t size, uint32_t flag, void *extend) {
    return rs_hook_init(context, model, size, flag, extend);
}

EXPORT int rknn_dup_context(rknn_context *original, rknn_context *copy) {
    return rs_hook_dup_context(original, copy);
}

EXPORT int rknn_destroy(rknn_context context) { return rs_hook_destroy(context); }

/* ---- It opens the runtime with dlopen, as RKNNLite does ---- */

__attribute__((noinline)) static void *hook_for(void *library, const char *name) {
    void *hook = rs_hook_named(name), *found = hook ? rs_real_dlsym()(library, name) : NULL;
    const rs_runtime *runtime = found ? rs_find_runtime(library) : NULL;
    if (!runtime) return NULL;
    /* Another library's function of that name is left alone. */
    const void *const own[] = {(void *)runtime->init, (void *)runtime->dup_context, (void *)runtime->destroy};
    return found == own[0] || found == own[1] || found == own[2] ? hook : NULL;
}

#if __has_attribute(musttail)
#define TAIL_CALL __attribute__((musttail))
#else
#define TAIL_CALL /* GCC makes one at -O2 */
#endif

/* The real one looks at its return address to see who asks, so it is jumped to, not called. */
EXPORT __attribute__((no_sanitize("address", "thread", "undefined"))) void *dlsym(void *library,
                                                                                  const char *name) {
    void *hook = library != RTLD_NEXT && name[0] == 'r' && name[1] == 'k' ? hook_for(library, name) : NULL;
    if (hook) return hook;
    TAIL_CALL return rs_real_dlsym()(library, name);
}

/* ---- It links to both, and the runtime comes first: its table of imported functions is rewritten ---- */

#if UINTPTR_MAX > UINT32_MAX
#define SYMBOL_OF ELF64_R_SYM
#else
#define SYMBOL_OF ELF32_R_SYM
#endif

#ifdef __arm__
typedef ElfW(Rel) relocation;
enum { RELOCATIONS = DT_REL, RELOCATION_BYTES = DT_RELSZ };
#else
typedef ElfW(Rela) relocation;
enum { RELOCATIONS = DT_RELA, RELOCATION_BYTES = DT_RELASZ };
#endif

typedef struct {
    uintptr_t base, locked_start, locked_end; /* between these, pages are read-only after relocation */
    uintptr_t dynamic[DT_JMPREL + 1];         /* by tag */
} object;

/* glibc has added the base to these entries, and bionic has not. */
static const void *table(const object *file, int tag) {
    const uintptr_t address = file->dynamic[tag];
    return (const void *)(address < file->base ? address + file->base : address);
}

static void redirect(const object *file, int tag, int size_tag) {
    const relocation *entries = table(file, tag);
    const ElfW(Sym) *symbols = table(file, DT_SYMTAB);
    const uintptr_t page_size = (uintptr_t)getpagesize();
    for (size_t i = 0; file->dynamic[tag] && i < file->dynamic[size_tag] / sizeof *entries; i++) {
        const ElfW(Sym) *symbol = &symbols[SYMBOL_OF(entries[i].r_info)];
        if (!symbol->st_name || symbol->st_shndx != SHN_UNDEF) continue;
        void *hook = rs_hook_named((const char *)table(file, DT_STRTAB) + symbol->st_name);
        if (!hook) continue;
        const uintptr_t slot = file->base + entries[i].r_offset, page = slot & -page_size;
        const bool is_locked = slot >= file->locked_start && slot < file->locked_end;
        if (is_locked && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0) continue;
        *(void **)slot = hook;
        if (is_locked && page + page_size <= file->locked_end) mprotect((void *)page, page_size, PROT_READ);
    }
}

static int redirect_imports_of(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    object file = {.base = info->dlpi_addr};
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        const uintptr_t start = file.base + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO)
            file.locked_start = start, file.locked_end = start + segment->p_memsz;
        if (segment->p_type != PT_DYNAMIC) continue;
        for (const ElfW(Dyn) *entry = (const void *)start; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag > 0 && entry->d_tag <= DT_JMPREL) file.dynamic[entry->d_tag] = entry->d_un.d_val;
    }
    redirect(&file, DT_JMPREL, DT_PLTRELSZ);
    redirect(&file, RELOCATIONS, RELOCATION_BYTES);
    return 0;
}

/* A library of the program's that was opened RTLD_LOCAL has an order of its own, so all are looked at. */
__attribute__((constructor)) static void redirect_imports(void) {
    if (rs_find_runtime(NULL)) dl_iterate_phdr(redirect_imports_of, NULL);
}
