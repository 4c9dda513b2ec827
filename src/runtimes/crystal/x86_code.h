/* A module's functions, decoded when first needed, and who refers to what. Needs no symbols. */
#pragma once

#include "arch/x86/code.h"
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
    VEC(x86_code *) functions; /* by the number of their start */
};

struct crystal_reference {
    const x86_code *function;
    const struct x86_instruction *at;
};

/* Release it with free(references.items). */
typedef VEC(struct crystal_reference) crystal_references;
typedef VEC(uint64_t) crystal_addresses; /* likewise */

struct crystal_code *crystal_code_open(const struct module *module);
void crystal_code_close(struct crystal_code *code);

/* NULL unless a function starts there, and all of it can be decoded. Lasts as long as `code`. */
const x86_code *crystal_code_function(struct crystal_code *code, uint64_t address);
const x86_code *crystal_code_named(struct crystal_code *code, const char *name);
const x86_code *crystal_code_around(struct crystal_code *code, uint64_t address);

/* Where the functions start whose symbols match a shell pattern. */
crystal_addresses crystal_code_matching(struct crystal_code *code, const char *pattern);

/* Fills the members that start with `text`. */
bool crystal_code_load_text(struct crystal_code *code);

/* Where the module's own calls of `name` go: to a stub or the function itself. 0 if nowhere. */
uint64_t crystal_code_callee(const struct crystal_code *code, const char *name);

/* The name that a stub stands for, or NULL if the address is no stub. */
const char *crystal_code_import_at(const struct crystal_code *code, uint64_t address);

/* The instructions that call, jump to, load or take an address from `low` to `high`. */
crystal_references crystal_code_references(struct crystal_code *code, uint64_t low, uint64_t high);
crystal_references crystal_code_callers(struct crystal_code *code, const x86_code *function);

/* The function that the instruction calls or tail-jumps to, or NULL. */
const x86_code *crystal_code_target(struct crystal_code *code, struct crystal_reference call);

/* Directly, or by a tail jump. */
bool crystal_code_calls(const x86_code *caller, const x86_code *callee);

/* Whether the instruction is a jump out of its function, with the return address on top. */
bool crystal_is_tail_jump(const x86_code *function, const struct x86_instruction *at);
