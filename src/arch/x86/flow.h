/*
 * Symbolic execution along one path: what the code reads, writes and calls, in terms of its
 * argument. So a debug build and a release build of one source give the same facts. The caller
 * chooses the paths, and does the jumps and calls. No condition is evaluated, and of memory only
 * the stack remembers what is written. To ask what holds on every path, use arch/x86/origins.h.
 */
#pragma once

#include "arch/x86/code.h"
#include "base/intern.h"

#define X86_SLOTS_MAX 48

/* A value is `offset` plus whatever `base` stands for. Equal bases stand for equal things. */
struct x86_value {
    int64_t base, offset;
};

enum x86_base {
    X86_BASE_ZERO, /* so the value is a constant, or an address in the file */
    X86_BASE_ARGUMENT,
    X86_BASE_STACK,        /* the stack pointer at the entry */
    X86_BASE_THREAD_LOCAL, /* with an offset that means nothing */
    X86_BASE_LOADED, /* from here up, each is a word in memory; those below 0 are unknown values */
};

/* The registers and the stack on one path. Copy it to fork the path. */
struct x86_state {
    struct x86_value registers[X86_NO_REGISTER + 1];
    struct x86_slot {
        int64_t offset; /* from X86_BASE_STACK */
        unsigned size;
        struct x86_value value;
    } slots[X86_SLOTS_MAX];
    size_t slot_count;
};

enum x86_action {
    X86_FACT_READ,
    X86_FACT_WRITE,
    X86_FACT_EXCHANGE, /* an atomic compare-and-exchange */
    X86_FACT_INDEX,    /* a read from an array that starts at the place */
    /* For the caller to add. */
    X86_FACT_CALL,
    X86_FACT_LANDING_PAD, /* a part begins that no jump leads to, as an exception's handler does */
};

struct x86_fact {
    enum x86_action action;
    unsigned size;
    struct x86_value place; /* or the callee */
    struct x86_value value; /* that is written, or the first argument */
    struct x86_value second_argument;
    const x86_code *function; /* that does it */
};

/* What all paths share. It starts zeroed, and an X86_FLOW is freed as it goes out of scope. */
struct x86_flow {
    const x86_code *function;   /* for the caller to set: the next facts get it */
    bool keeps_bytes;           /* likewise: the stack remembers single bytes as well as words */
    VEC(struct x86_fact) facts; /* in the order of execution; there are none about the stack */
    struct intern loads;
    int64_t unknowns;
};

#define X86_FLOW __attribute__((cleanup(x86_flow_free))) struct x86_flow

void x86_flow_free(struct x86_flow *flow);

/* The state at the entry of a function whose argument of interest is in that register. */
struct x86_state x86_flow_enter(struct x86_flow *flow, enum x86_register argument);

/* Executes an instruction that is no call, jump or return. */
void x86_flow_step(struct x86_flow *flow, struct x86_state *state,
                   const struct x86_instruction *at);

struct x86_value x86_flow_operand(struct x86_flow *flow, const struct x86_state *state,
                                  const struct x86_operand *operand);
void x86_flow_add_fact(struct x86_flow *flow, struct x86_fact fact);

/* Gives each of a set of registers a new unknown value. */
void x86_flow_clobber(struct x86_flow *flow, struct x86_state *state, unsigned registers);

/* Forgets the slots that have any of the bytes from offset `low` to `high`. */
void x86_flow_forget_slots(struct x86_state *state, int64_t low, int64_t high);

/* Where the word was read that `base` stands for. False if it stands for something else. */
bool x86_flow_source(const struct x86_flow *flow, int64_t base, struct x86_value *place);

bool x86_flow_writes(const struct x86_flow *flow, struct x86_value place);

/* The code is not to be trusted, so its sums must not overflow. */
static inline struct x86_value x86_plus(struct x86_value value, uint64_t amount)
{
    return (struct x86_value){value.base, (int64_t)((uint64_t)value.offset + amount)};
}

static inline bool x86_equal(struct x86_value a, struct x86_value b)
{
    return a.base == b.base && a.offset == b.offset;
}
