#include "target/symbols/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/descriptors.h"
#include "target/proc/root.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

/* A debug file must match `build_id`, or `crc` if that is empty. */
struct search {
    int roots[2];
    const char *build_id;
    uint32_t crc;
    uint64_t *budget;
};

/* A file with the wrong CRC counts against the budget too, since it was read. */
static bool has_crc(const struct search *search, int fd)
{
    unsigned char block[1 << 16];
    uLong crc = 0;
    struct stat status;

    if (fstat(fd, &status) || (uint64_t)status.st_size > *search->budget)
        return false;
    for (ssize_t offset = 0, size; offset < status.st_size; offset += size) {
        size = pread(fd, block, sizeof block, offset);
        if (size <= 0)
            break;
        crc = crc32(crc, block, size);
    }
    if (crc != search->crc)
        *search->budget -= status.st_size;
    return crc == search->crc;
}

/* Frees `path`. */
static struct elf_file *try_path(const struct search *search, char *path)
{
    struct elf_file *found = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(search->roots) && !found; i++) {
        struct elf_file *elf = elf_file_open(root_open_file(search->roots[i], path, 0));

        if (!elf)
            continue;
        if (*search->build_id ? strcmp(elf->build_id, search->build_id) == 0
                              : has_crc(search, elf->fd))
            found = elf;
        else
            elf_file_close(elf);
    }
    free(path);
    return found;
}

static struct elf_file *find_by_build_id(const struct search *search)
{
    const char *id = search->build_id;

    if (strlen(id) < 4)
        return NULL;
    return try_path(search, xasprintf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id, id + 2));
}

static struct elf_file *find_by_debuglink(struct search *search, const struct module *module)
{
    struct elf_section link;

    if (!elf_file_section(module->elf, ".gnu_debuglink", &link) || link.size > PATH_MAX)
        return NULL;

    const char *name = dwelf_elf_gnu_debuglink(module->elf->libelf, &search->crc);
    const char *slash = strrchr(module->path, '/');

    if (!name || !slash || strchr(name, '/'))
        return NULL;

    int length = (int)(slash - module->path);
    const char *path = module->path;
    return try_path(search, xasprintf("%.*s/%s", length, path, name))
               ?: try_path(search, xasprintf("%.*s/.debug/%s", length, path, name))
               ?: try_path(search, xasprintf(DEBUG_DIRECTORY "%.*s/%s", length, path, name));
}

static bool is_needed(const char *section, enum debug_use use)
{
    static const char *const for_lines[] = {
        ".debug_info",       ".debug_abbrev", ".debug_line",     ".debug_line_str",
        ".debug_str",        ".debug_ranges", ".debug_rnglists", ".debug_str_offsets",
        ".gnu_debugaltlink", ".debug_addr",
    };

    if (use == DEBUG_FRAMES)
        return strcmp(section, ".debug_frame") == 0;
    for (size_t i = 0; i < ARRAY_SIZE(for_lines); i++)
        if (strcmp(section, for_lines[i]) == 0)
            return true;
    return false;
}

/* libdw loads and inflates every DWARF section at once, so the unneeded ones are marked empty in
 * our copy of the headers. False if the rest is too large. */
static bool select_sections(Elf *elf, enum debug_use use, uint64_t *shared_budget)
{
    uint64_t budget = *shared_budget;
    size_t names;

    if (elf_getshdrstrndx(elf, &names) != 0)
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Chdr compression;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;

        if (!name)
            return false;
        if (!is_needed(name, use)) {
            header.sh_type = SHT_NOBITS;
            if ((strstr(name, "debug") || strstr(name, "gdb")) &&
                !gelf_update_shdr(section, &header))
                return false;
            continue;
        }
        if (header.sh_size > budget)
            return false;
        if (header.sh_flags & SHF_COMPRESSED && gelf_getchdr(section, &compression))
            header.sh_size = compression.ch_size;
        if (header.sh_size > budget)
            return false;
        budget -= header.sh_size;
    }
    *shared_budget = budget;
    return true;
}

static struct debug_file *load(struct elf_file *elf, enum debug_use use, uint64_t *budget)
{
    if (!elf)
        return NULL;

    struct debug_file *file = xcalloc(1, sizeof *file);
    file->elf = elf;
    if (select_sections(elf->libelf, use, budget))
        file->dwarf = dwarf_begin_elf(elf->libelf, DWARF_C_READ, NULL);
    return file;
}

/* Left to itself, libdw would open whatever path the file names. So DWARF is dropped if we
 * cannot supply its .gnu_debugaltlink file. */
static void attach_shared(struct debug_file *file, struct search search)
{
    char hex[2 * BUILD_ID_BYTES_MAX + 1] = "";
    const char *path;
    const void *id;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(file->dwarf, &path, &id);

    if (size == 0)
        return;
    if (size > 0 && size <= BUILD_ID_BYTES_MAX) {
        for (ssize_t i = 0; i < size; i++)
            snprintf(hex + 2 * i, 3, "%02x", ((const unsigned char *)id)[i]);
        search.build_id = hex;
        file->shared = load(find_by_build_id(&search) ?: try_path(&search, xstrdup(path)),
                            DEBUG_LINES, search.budget);
    }
    if (file->shared && file->shared->dwarf &&
        dwelf_dwarf_gnu_debugaltlink(file->shared->dwarf, &path, &id) == 0) {
        dwarf_setalt(file->dwarf, file->shared->dwarf);
    } else {
        dwarf_end(file->dwarf);
        file->dwarf = NULL;
    }
}

struct debug_file *debug_file_open(const struct module *module, int root_fd, enum debug_use use,
                                   uint64_t *budget)
{
    AUTO_CLOSE int own_root = root_open(getpid());
    struct search search = {{root_fd, own_root}, module->elf->build_id, 0, budget};
    const char *wanted = use == DEBUG_LINES ? ".debug_info" : ".debug_frame";
    struct elf_section section;
    struct elf_file *elf;

    if (elf_file_section(module->elf, wanted, &section)) {
        /* A handle of its own, because loading changes it. */
        elf = elf_file_open(fcntl(module->elf->fd, F_DUPFD_CLOEXEC, 0));
    } else {
        elf = find_by_build_id(&search) ?: find_by_debuglink(&search, module);
    }

    struct debug_file *file = load(elf, use, budget);
    if (file && file->dwarf)
        attach_shared(file, search);
    return file;
}

void debug_file_close(struct debug_file *file)
{
    while (file) {
        struct debug_file *shared = file->shared;

        dwarf_end(file->dwarf);
        elf_file_close(file->elf);
        free(file);
        file = shared;
    }
}
