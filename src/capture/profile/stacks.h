/* Recording a profile of the process that a session follows. BPF takes the stacks. */
#pragma once

#include "bpf/abi/stack.h"
#include "capture/budget/governor.h"
#include "model/profile/profile.h"

struct stacks_options {
    enum profile_kind kind;
    bool has_kernel;
    uint64_t fiber;    /* 0: all */
    const char *group; /* NULL: all */
    struct runtime_options runtime;
};

struct stacks;

/* Give it to a session, and free it after that. */
struct stacks *stacks_new(const struct stacks_options *options);
void stacks_free(struct stacks *stacks);

/* Once the session has ended. The profile lasts as long as `stacks`. NULL if too little could be
 * measured for it to be true. */
struct profile *stacks_finish(struct stacks *stacks, struct error *error);

/* The rest is for the session, whose `stacks` may be NULL. */

/* Before the programs are loaded. */
void stacks_configure(const struct stacks *stacks, struct objects_options *options);

/* Before the image's governor starts. Tells it to do no more than this profile needs. */
int stacks_begin_image(struct stacks *stacks, struct loader *loader, struct target *target,
                       struct runtime *runtime, struct governor_options *governor,
                       struct error *error);
bool stacks_need_probes(const struct stacks *stacks);
void stacks_see_new_code(struct stacks *stacks);
void stacks_end_image(struct stacks *stacks, const struct target *target);

/* After each time that the governor was served. Returns when to call again. */
int64_t stacks_serve(struct stacks *stacks);
