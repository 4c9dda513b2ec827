#include "target/proc/modules.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "target/proc/maps.h"

struct open_module {
    struct module module;
    struct file_identity file;
    uint64_t start_in_file; /* 0 unless it was appended to the program */
    uint64_t mapped_start, mapped_end;
};

struct scan {
    struct modules *modules;
    int dir;
    uint64_t entry;
    struct file_identity rejected; /* a JIT compiler can map one file thousands of times */
};

static uint64_t page_floor(uint64_t value)
{
    return value & ~(uint64_t)(PAGE_BYTES - 1);
}

static bool same_file(const struct file_identity *a, const struct file_identity *b)
{
    return a->device == b->device && a->inode == b->inode;
}

/* Sets the bias and extent from the program headers: ld.so may not have mapped the rest yet. */
static bool place_module(struct module *module, const struct code_mapping *mapping)
{
    vec_each (load, &module->elf->loads) {
        if (!(load->p_flags & PF_X) || mapping->offset < page_floor(load->p_offset) ||
            mapping->offset >= load->p_offset + load->p_filesz)
            continue;
        module->bias = mapping->start - mapping->offset + load->p_offset - load->p_vaddr;
        module->start = module->bias + page_floor(load->p_vaddr);
        module->end = module->bias + page_floor(load->p_vaddr + load->p_filesz + PAGE_BYTES - 1);
        module->file_offset = page_floor(load->p_offset);
        return true;
    }
    return false;
}

static bool is_known(const struct modules *modules, const struct code_mapping *mapping)
{
    const struct module *module = modules_at(modules, mapping->start);
    const struct open_module *open = (const struct open_module *)module;

    if (!module || !same_file(&open->file, &mapping->file))
        return false;
    vec_each (load, &module->elf->loads)
        if (module->bias + load->p_vaddr - load->p_offset ==
            mapping->start - (mapping->offset - open->start_in_file))
            return true;
    return false;
}

/* A self-contained program can be a runtime with a second ELF file after it, which the runtime maps
 * itself. That file then takes the place of the module's own. It costs a copy, so only one is
 * tried. */
static bool place_appended(struct scan *scan, struct module *module, struct code_mapping mapping,
                           uint64_t *start_in_file)
{
    struct stat program;

    if (scan->modules->has_sought_appended || fstatat(scan->dir, "exe", &program, 0) ||
        program.st_ino != mapping.file.inode)
        return false;
    scan->modules->has_sought_appended = true;

    struct elf_file *appended = elf_file_open_appended(module->elf, start_in_file);
    if (!appended)
        return false;
    elf_file_close(module->elf);
    module->elf = appended;
    mapping.offset -= *start_in_file;
    return place_module(module, &mapping);
}

static bool fits_table_limit(struct modules *modules, const struct elf_file *file)
{
    modules->table_bytes += file->table_bytes;
    modules->is_overfull = modules->table_bytes >> 20 >= MODULES_TABLE_MB_MAX;
    return !modules->is_overfull;
}

static const struct module *first_of_file(const struct modules *modules,
                                          const struct file_identity *file)
{
    vec_each (module, modules) {
        if (same_file(&((struct open_module *)*module)->file, file))
            return *module;
    }
    return NULL;
}

static void add_mapping(const struct code_mapping *mapping, void *context)
{
    struct scan *scan = context;

    if (scan->modules->count >= MODULES_MAX || scan->modules->is_overfull ||
        same_file(&mapping->file, &scan->rejected) || is_known(scan->modules, mapping))
        return;

    int fd = maps_open_file(scan->dir, mapping);
    struct module module = {.elf = fd < 0 ? NULL : elf_file_open(fd)};
    if (!module.elf) {
        scan->rejected = mapping->file;
        return;
    }
    uint64_t start_in_file = 0;
    bool is_placed =
        place_module(&module, mapping) || place_appended(scan, &module, *mapping, &start_in_file);
    if (!is_placed || !fits_table_limit(scan->modules, module.elf)) {
        elf_file_close(module.elf);
        return;
    }
    module.path = xstrdup(mapping->path);
    module.original = start_in_file ? NULL : first_of_file(scan->modules, &mapping->file);
    module.is_executable = module.bias + module.elf->entry == scan->entry;

    struct open_module *kept = xcalloc(1, sizeof *kept);
    *kept =
        (struct open_module){module, mapping->file, start_in_file, mapping->start, mapping->end};
    *vec_push(scan->modules) = &kept->module;
}

/* A second mapping of a part of a file's code covers only its own range. A library that was loaded
 * twice does not count: each copy is mapped from the start of its code. */
static void narrow_if_remapped(const struct modules *modules, struct open_module *open)
{
    struct module *module = &open->module;

    if (module->is_executable || open->start_in_file || open->mapped_start == module->start)
        return;
    vec_each (other, modules)
        module->is_remapped |=
            *other != module && same_file(&((struct open_module *)*other)->file, &open->file);
    if (!module->is_remapped)
        return;
    module->file_offset += open->mapped_start - module->start;
    module->start = open->mapped_start;
    module->end = open->mapped_end;
}

void modules_scan(struct modules *modules, int dir, uint64_t entry)
{
    struct scan scan = {.modules = modules, .dir = dir, .entry = entry};
    size_t known = modules->count;

    maps_each(dir, 'x', add_mapping, &scan);
    for (size_t i = known; i < modules->count; i++)
        narrow_if_remapped(modules, (struct open_module *)modules->items[i]);
}

void modules_close(struct modules *modules)
{
    vec_each (module, modules) {
        elf_file_close((*module)->elf);
        free((*module)->path);
        free(*module);
    }
    free(modules->items);
}

bool module_has_address(const struct module *module, uint64_t address)
{
    if (module->is_remapped && (address < module->start || address >= module->end))
        return false;
    /* A segment is mapped from the start of its first page. */
    vec_each (load, &module->elf->loads)
        if (address - module->bias >= page_floor(load->p_vaddr) &&
            address - module->bias < load->p_vaddr + load->p_memsz)
            return true;
    return false;
}

const struct module *modules_at(const struct modules *modules, uint64_t address)
{
    for (size_t i = modules->count; i-- > 0;) {
        if (module_has_address(modules->items[i], address))
            return modules->items[i];
    }
    return NULL;
}
