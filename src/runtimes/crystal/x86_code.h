/* A module's functions, decoded when first needed, and who refers to what. Needs no symbols. */
#pragma once

#include "arch/x86/code.h"
#include "runtimes/crystal/code.h"

struct crystal_reference {
    const x86_code *function;
    const struct x86_instruction *at;
};

/* The caller frees these two, as with AUTO_FREE. */
typedef VEC(struct crystal_reference) crystal_references;
typedef VEC(uint64_t) crystal_addresses;

/* NULL unless a function starts there, and all of it can be decoded. Lasts as long as `code`. */
const x86_code *crystal_code_function(struct crystal_code *code, uint64_t address);
const x86_code *crystal_code_named(struct crystal_code *code, const char *name);
const x86_code *crystal_code_around(struct crystal_code *code, uint64_t address);

/* Where the functions start whose symbols match a shell pattern. */
crystal_addresses crystal_code_matching(struct crystal_code *code, const char *pattern);

/* Copies .text into the members `text`, `text_size` and `text_address`, if it is not there. */
bool crystal_code_load_text(struct crystal_code *code);

/* The name that a stub stands for, or NULL if the address is no stub. */
const char *crystal_code_import_at(const struct crystal_code *code, uint64_t address);

/* The instructions that call, jump to, load or take an address from `low` to `high`. */
crystal_references crystal_code_references(struct crystal_code *code, uint64_t low, uint64_t high);
crystal_references crystal_code_callers(struct crystal_code *code, const x86_code *function);

/* The function that the instruction calls or tail-jumps to, or NULL. */
const x86_code *crystal_code_target(struct crystal_code *code, struct crystal_reference call);

/* Directly, or by a tail jump. */
bool crystal_code_calls(const x86_code *caller, const x86_code *callee);
