/* The machine code of Go functions. */
#pragma once

#include "arch/x86/code.h"
#include "runtimes/go/pclntab.h"

/* Go's ABIInternal has no callee-saved registers. */
#define GO_CALLEE_SAVED 0

/* On failure the code is empty. */
x86_code go_code_decode(const struct go_moduledata *module, const struct go_function *function);

/* The name of the Go function that `at` calls directly; otherwise "". */
struct go_name go_code_callee(const struct go_moduledata *module, const struct x86_instruction *at);
