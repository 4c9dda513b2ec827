/* The machine code of a module, which only the architecture's files look into. */
#pragma once

#include "base/intern.h"
#include "target/elf/range_table.h"
#include "target/proc/process.h"

struct crystal_import {
    uint64_t stub; /* in the procedure linkage table */
    char *name;
};

/* Addresses are the file's own. */
struct crystal_code {
    const struct module *module;
    uint64_t text_address;
    uint8_t *text;
    size_t text_size;
    VEC(struct crystal_import) imports;
    struct range_table symbols; /* only if there is no index of .eh_frame, as after a static link */
    struct range_table all_symbols; /* once a pattern has been looked for */
    struct intern starts;
    VEC(struct machine_code *) functions; /* by the number of their start */
};

struct crystal_code *crystal_code_open(const struct module *module);
void crystal_code_close(struct crystal_code *code);

/* Where the module's own calls of `name` go: to a stub or the function itself. 0 if nowhere. */
uint64_t crystal_code_callee(const struct crystal_code *code, const char *name);
