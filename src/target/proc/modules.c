#include "target/proc/modules.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "target/proc/maps.h"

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

    if (!module || !same_file(&module->file, &mapping->file))
        return false;
    vec_each (load, &module->elf->loads)
        if (module->bias + load->p_vaddr - load->p_offset ==
            mapping->start - (mapping->offset - module->start_in_file))
            return true;
    return false;
}

/* A self-contained program can be a runtime with a second ELF file after it, which the runtime maps
 * itself. That file then takes the place of the module's own. It costs a copy, so only one is
 * tried. */
static bool place_appended(struct scan *scan, struct module *module, struct code_mapping mapping)
{
    struct stat program;

    if (scan->modules->has_sought_appended || fstatat(scan->dir, "exe", &program, 0) ||
        program.st_ino != mapping.file.inode)
        return false;
    scan->modules->has_sought_appended = true;

    struct elf_file *appended = elf_file_open_appended(module->elf, &module->start_in_file);
    if (!appended)
        return false;
    elf_file_close(module->elf);
    module->elf = appended;
    mapping.offset -= module->start_in_file;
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
        if (same_file(&(*module)->file, file))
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

    struct module *module = xcalloc(1, sizeof *module);
    *module = (struct module){
        xstrdup(mapping->path), elf_file_open(maps_open_file(scan->dir, mapping)),
        .file = mapping->file, .mapped_start = mapping->start, .mapped_end = mapping->end};
    if (!module->elf)
        scan->rejected = mapping->file;
    if (!module->elf ||
        !(place_module(module, mapping) || place_appended(scan, module, *mapping)) ||
        !fits_table_limit(scan->modules, module->elf)) {
        module_free(module);
        return;
    }
    module->original = module->start_in_file ? NULL : first_of_file(scan->modules, &mapping->file);
    module->is_executable = module->bias + module->elf->entry == scan->entry;
    *vec_push(scan->modules) = module;
}

/* A second mapping of a part of a file's code covers only its own range. A library that was loaded
 * twice does not count: each copy is mapped from the start of its code. */
static void narrow_if_remapped(const struct modules *modules, struct module *module)
{
    if (module->is_executable || module->start_in_file || module->mapped_start == module->start)
        return;
    vec_each (other, modules)
        module->is_remapped |= *other != module && same_file(&(*other)->file, &module->file);
    if (!module->is_remapped)
        return;
    module->file_offset += module->mapped_start - module->start;
    module->start = module->mapped_start;
    module->end = module->mapped_end;
}

void modules_scan(struct modules *modules, int dir, uint64_t entry)
{
    struct scan scan = {.modules = modules, .dir = dir, .entry = entry};
    size_t known = modules->count;

    maps_each(dir, 'x', add_mapping, &scan);
    for (size_t i = known; i < modules->count; i++)
        narrow_if_remapped(modules, modules->items[i]);
}

void module_free(struct module *module)
{
    if (!module)
        return;
    elf_file_close(module->elf);
    free(module->path);
    free(module);
}

void modules_close(struct modules *modules)
{
    vec_each (module, modules)
        module_free(*module);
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
