/* chain_run -> descend, `depth` + 1 times -> inlined_step -> visit. */
#pragma once

struct chain_call {
    int depth;
    void (*visit)(struct chain_call *call); /* NULL: call into the C library and the vDSO instead */

    /* The chain's own account of where it is. */
    void *descend;
    int outer_line, inner_line;
    void *returns[64]; /* the return address of each descend(), the innermost first */
};

typedef void chain_function(struct chain_call *call);

chain_function chain_run;
