/* The machine code of Go functions. */
#pragma once

#include "arch/x86/code.h"
#include "runtimes/go/pclntab.h"

/* On failure these leave `code` empty. */
bool go_code_decode(const struct go_moduledata *module, const struct go_function *function,
                    x86_code *code);
bool go_code_decode_named(const struct go_moduledata *module, const char *name, x86_code *code);

/* False unless `at` is a direct call of a Go function. */
bool go_code_callee(const struct go_moduledata *module, const struct x86_instruction *at,
                    char name[GO_SHORT_NAME_MAX]);

/* False only if the function has no direct call of `target`. */
bool go_code_may_call(const struct go_moduledata *module, const struct go_function *function,
                      uint64_t target);
