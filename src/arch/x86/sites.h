/* Searching decoded code: for what a register holds, and for the best place for a probe. */
#pragma once

#include "arch/x86/code.h"

/* Whether `reg` holds the same constant whenever execution reaches `at`. */
bool x86_constant_at(const x86_code *code, const struct x86_instruction *at, enum x86_register reg,
                     int64_t *value);

/* Whether X86_BRANCH_SIZE bytes at `address` read as a call of `target`, or a jump to it. */
bool x86_may_branch_to(const uint8_t *bytes, uint64_t address, uint64_t target);

/* A cheap filter that decodes nothing: false only if the bytes hold no direct call of `target`. */
bool x86_may_call(const uint8_t *bytes, size_t size, uint64_t address, uint64_t target);

/* The cheapest instruction to probe that every call reaches with `kept` still as it was passed. */
const struct x86_instruction *x86_entry_site(const x86_code *code, enum x86_register kept);

/* Likewise among those that always follow `at`, and nothing else. It may be `at` itself. */
const struct x86_instruction *x86_site_from(const x86_code *code, const struct x86_instruction *at,
                                            enum x86_register kept);

/* The nearest emulated instruction that runs if and only if `last` is about to; or else `last`. */
const struct x86_instruction *x86_site_up_to(const x86_code *code,
                                             const struct x86_instruction *last);

/* Follows a value through copies, from `first` to the next instruction that is emulated or goes
 * elsewhere. `holders` has a bit for each register with the value, and is updated. NULL if the
 * value is lost, or another path joins. */
const struct x86_instruction *
x86_follow_value(const x86_code *code, const struct x86_instruction *first, unsigned *holders);

/* The cheapest one that runs only if `call` returned other than 0 in EAX, which still holds it. */
const struct x86_instruction *x86_nonzero_result_site(const x86_code *code,
                                                      const struct x86_instruction *call);

/* The cheapest instruction to probe that only the return from `call` reaches, with AX intact. */
const struct x86_instruction *x86_result_site(const x86_code *code,
                                              const struct x86_instruction *call);

/* The branch on the outcome of a compare-and-exchange of a field. There the zero flag is clear if
 * it succeeded, and the field's register is intact. NULL if the code has another shape. */
const struct x86_instruction *x86_exchange_site(const x86_code *code,
                                                const struct x86_instruction *exchange);
