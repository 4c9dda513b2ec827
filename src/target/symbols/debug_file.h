/* A module's DWARF, in its own file or a separate one. Only local files are looked at. */
#pragma once

#include <elfutils/libdw.h>

#include "target/proc/process.h"

/* Only the sections that a use needs are read into memory. */
enum debug_use {
    DEBUG_LINES,
    DEBUG_FRAMES,
};

struct debug_file {
    struct elf_file *elf;
    Dwarf *dwarf;              /* NULL if it has only symbols, or more DWARF than we will load */
    struct debug_file *shared; /* what dwz moved out of it */
};

/* Looks in the module itself, then by build id and by debuglink, each under the target's root and
 * under ours. NULL if there is none. The bytes that it reads are subtracted from `*budget`. */
struct debug_file *debug_file_open(const struct module *module, int root_fd, enum debug_use use,
                                   uint64_t *budget);
void debug_file_close(struct debug_file *file);
