/* The files with Go code in a process: the one that holds the runtime, and its plugins. */
#pragma once

#include "base/intern.h"
#include "runtimes/go/pclntab.h"
#include "target/proc/modules.h"

struct go_file {
    const struct module *module;
    struct go_image image;
    struct go_moduledata data;
    bool is_readable;
};

/* Zeroed, it is empty. The first is the runtime's, and none ever moves. */
struct go_files {
    VEC(struct go_file *) all;
    struct intern texts;                  /* all that go_names_locate() has handed out */
    struct go_unwind_cache *unwind_cache; /* NULL until go_unwind() needs it */
};

/* Reads the module's tables, unless that has been done. NULL if they cannot be read. */
const struct go_file *go_files_add(struct go_files *files, const struct module *module,
                                   struct error *error);
void go_files_close(struct go_files *files);

/* The Go function at an address in the process, and its file; or NULL. */
const struct go_file *go_files_function_at(const struct go_files *files, uint64_t address,
                                           struct go_function *function);

/* The address in the process at which that function starts, or 0. */
uint64_t go_files_entry_of(const struct go_files *files, uint64_t address);
