/*
 * What a function reads, writes and calls, in terms of its arguments, found by following its code
 * and that of its callees. So a debug build and a release build of one source tell the same.
 */
#pragma once

#include "runtimes/crystal/x86_code.h"

/* A value is `offset` plus whatever `base` stands for. Equal bases stand for equal things. */
struct flow_value {
    int64_t base, offset;
};

enum flow_base {
    FLOW_ZERO, /* so it is a constant, or an address in the file */
    FLOW_FIRST_ARGUMENT,
    FLOW_STACK,
    FLOW_THREAD_LOCAL, /* with an offset that means nothing */
    FLOW_LOADED,       /* from here up, each is a word in memory; those below 0 are unknown */
};

enum flow_action {
    FLOW_READ,
    FLOW_WRITE,
    FLOW_EXCHANGE, /* an atomic compare-and-exchange */
    FLOW_INDEX,    /* a read from an array that starts at the place */
    FLOW_CALL,
    FLOW_RESCUE, /* a part begins that no jump leads to */
};

struct flow_fact {
    enum flow_action action;
    unsigned size;
    struct flow_value place; /* or the callee */
    struct flow_value value; /* that is written, or the first argument */
    struct flow_value second_argument;
    const x86_code *function; /* that does it */
};

/* The facts of the shortest paths come first. There are none about the stack. */
struct flow {
    VEC(struct flow_fact) facts;
    struct intern loads;
};

struct flow_request {
    struct crystal_code *code;
    const x86_code *function;
    unsigned depth;         /* of the calls to follow */
    const uint64_t *leaves; /* functions not to follow; the list ends with 0 */
};

struct flow flow_follow(const struct flow_request *request);
void flow_free(struct flow *flow);

/* Where the word was read that `base` stands for. False if it stands for something else. */
bool flow_source(const struct flow *flow, int64_t base, struct flow_value *place);

bool flow_writes(const struct flow *flow, struct flow_value place);

static inline bool flow_equal(struct flow_value a, struct flow_value b)
{
    return a.base == b.base && a.offset == b.offset;
}

static inline bool flow_is_call(const struct flow_fact *fact, uint64_t function)
{
    return fact->action == FLOW_CALL &&
           flow_equal(fact->place, (struct flow_value){FLOW_ZERO, (int64_t)function});
}

static inline bool flow_sets_own_field(const struct flow_fact *fact, int64_t constant)
{
    return fact->action == FLOW_WRITE && fact->place.base == FLOW_FIRST_ARGUMENT &&
           flow_equal(fact->value, (struct flow_value){FLOW_ZERO, constant});
}
