/*
 * Choosing the instruction for a probe. One that the kernel emulates costs one trap and any other
 * two, so a site moves to an emulated neighbour at which the registers of interest are the same.
 * Each function returns NULL if there is no site.
 */
#pragma once

#include "arch/x86/code.h"

/* In a set of registers to keep, it stands for the flags. */
#define X86_FLAGS (1U << 31)

/* The cheapest instruction from `at` on that runs if and only if `at` does, and finds the `kept`
 * registers as `at` did. `at` may be NULL. */
const struct x86_instruction *x86_site_from(const x86_code *code, const struct x86_instruction *at,
                                            unsigned kept);

/* Likewise after `at`, with the registers as `at` left them. */
static inline const struct x86_instruction *
x86_site_after(const x86_code *code, const struct x86_instruction *at, unsigned kept)
{
    return x86_site_from(code, x86_next(code, at), kept);
}

/* The nearest emulated instruction that runs if and only if `last` is about to; or else `last`. */
const struct x86_instruction *x86_site_up_to(const x86_code *code,
                                             const struct x86_instruction *last);

/* Follows a value through copies, from `first` to the next instruction that is emulated or goes
 * elsewhere. `holders` is the set of registers with the value, and is updated. NULL if the value is
 * lost, or another path joins. */
const struct x86_instruction *
x86_follow_value(const x86_code *code, const struct x86_instruction *first, unsigned *holders);

/* The cheapest site that runs only if `call` returned other than 0 in EAX, which still holds it. */
const struct x86_instruction *x86_nonzero_result_site(const x86_code *code,
                                                      const struct x86_instruction *call);

/* The branch on the outcome of a compare-and-exchange of a field. There the zero flag is clear if
 * it succeeded, and the field's register is intact. */
const struct x86_instruction *x86_exchange_site(const x86_code *code,
                                                const struct x86_instruction *exchange);
