/*
 * Reaching definitions: which instruction made the value that a register holds, whichever path led
 * there. Copies between registers are seen through. A probe's site may rest on the answer. To ask
 * what happens along one path, and in memory, use arch/x86/flow.h.
 */
#pragma once

#include "arch/x86/code.h"

/* An origin is an instruction, or one of these for DI and SI at the entry, or NULL if unknown. */
extern const struct x86_instruction x86_arguments[2];
#define X86_FIRST_ARGUMENT (&x86_arguments[0])
#define X86_SECOND_ARGUMENT (&x86_arguments[1])

/* Runs the analysis, unless it has been run. A call is the origin of each register that is not in
 * `callee_saved`. In a function that is too large or too tangled, every origin stays unknown. */
void x86_trace_origins(const x86_code *code, unsigned callee_saved);

/* The origin of `reg` just before `at`. */
const struct x86_instruction *x86_origin(const struct x86_instruction *at, enum x86_register reg);

/* Likewise for the word in the function's own frame that `reg` points to. */
const struct x86_instruction *x86_origin_behind(const struct x86_instruction *at,
                                                enum x86_register reg);

/* Whether `reg` holds the same constant whenever execution reaches `at`. */
bool x86_constant_at(const struct x86_instruction *at, enum x86_register reg, int64_t *value);
