#include "chain.h"

#include <sched.h>
#include <search.h>

static int compare(const void *key, const void *item)
{
    return *(const int *)key - *(const int *)item;
}

static __attribute__((noinline)) void use_libraries(struct chain_call *call)
{
    int items[] = {3, 0};
    size_t count = 2;
    unsigned cpu;

    if (lfind(&call->depth, items, &count, sizeof *items, compare))
        getcpu(&cpu, NULL);
}

static inline __attribute__((always_inline)) void inlined_step(struct chain_call *call)
{
    call->inner_line = __LINE__ + 1;
    call->visit(call);
}

static __attribute__((noinline)) void descend(struct chain_call *call, int depth)
{
    volatile char ballast[512];

    ballast[depth] = 0;
    call->returns[depth] = __builtin_return_address(0);
    if (depth > 0) {
        descend(call, depth - 1);
    } else if (call->visit) {
        call->outer_line = __LINE__ + 1;
        inlined_step(call);
    } else {
        use_libraries(call);
    }
    ballast[0] = ballast[depth];
}

void chain_run(struct chain_call *call)
{
    call->descend = descend;
    descend(call, call->depth);
}
