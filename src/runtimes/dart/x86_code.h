/* The functions of the Dart VM, decoded, with the origin of each register's value. */
#pragma once

#include "arch/x86/origins.h"

/* Both give empty code if there is no such function, or it is too large to trace. */
static inline x86_code dart_function_at(const struct elf_file *file, uint64_t address)
{
    x86_code code = address ? x86_decode_function(file, address) : (x86_code){0};

    x86_trace_origins(&code, X86_CALLEE_SAVED);
    if (code.count && !code.items->origins)
        x86_code_free(&code);
    return code;
}

static inline x86_code dart_function_named(const struct elf_file *file, const char *name)
{
    uint64_t address;

    return dart_function_at(file, elf_file_symbol(file, name, &address) ? address : 0);
}

static inline const struct x86_instruction *dart_object_of(const struct x86_instruction *at,
                                                           const struct x86_operand *field)
{
    return at->operation == X86_MOVE && field->kind == X86_OPERAND_FIELD && field->size == X86_WORD
               ? x86_origin(at, field->reg)
               : NULL;
}

/* If `at` loads a word from a field, or stores one in it: the origin of the object's address. */
static inline const struct x86_instruction *dart_load_base(const struct x86_instruction *at)
{
    return at ? dart_object_of(at, &at->second) : NULL;
}

static inline const struct x86_instruction *dart_store_base(const struct x86_instruction *at)
{
    return dart_object_of(at, &at->first);
}

/* Whether `at` loads the word at the thread pointer + `offset`. */
static inline bool dart_is_thread_local(const struct x86_instruction *at, int64_t offset)
{
    return at && at->operation == X86_MOVE && at->second.kind == X86_OPERAND_THREAD_LOCAL &&
           at->second.reg == X86_NO_REGISTER && at->second.value == offset;
}
