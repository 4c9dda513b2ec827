/* What the Go adapter learns from machine code. Addresses are in the file. */
#pragma once

#include "base/memory.h"
#include "bpf/abi/runtimes/go.h"
#include "runtimes/go/pclntab.h"

/* An instruction, and what it does with `target`. */
struct go_use {
    uint64_t address, target;
    enum {
        GO_USE_OTHER,
        GO_USE_LOAD, /* of a word in .bss */
        GO_USE_ADDRESS,
        GO_USE_CALL,
    } kind;
    uint64_t variable;     /* any that it reads, writes or takes the address of; or 0 */
    uint8_t variable_size; /* that it reads or writes */
};

/* The caller frees it, as with AUTO_FREE. */
typedef VEC(struct go_use) go_uses;

/* An item for each instruction. Empty if the function is missing, or cannot be decoded. */
go_uses go_code_uses(const struct go_moduledata *module, const struct go_function *function);
go_uses go_code_uses_named(const struct go_moduledata *module, const char *name);

/* Fills the tls_ members of `config`, which lead to a thread's current g. */
bool go_code_find_current_g(const struct go_moduledata *module, uint64_t bias,
                            struct go_config *config);

/* Whether the function clears the single bit of `mask` in a 32-bit value. */
bool go_code_clears_bit(const struct go_moduledata *module, const char *name, uint32_t mask);

/* Whether a closure only calls a function that it was given. If so, this fills `wrapper`. */
bool go_code_is_wrapper(const struct go_moduledata *module, const struct go_function *function,
                        struct go_wrapper *wrapper);
