/* The isolates of a running Dart VM, from its lists of isolate groups and of their members. */
#pragma once

#include "runtimes/runtime.h"

/* The caller sets `runtime` and `vm`. The rest is found when it is first needed. */
struct dart_lists {
    const struct runtime *runtime;
    const struct module *vm;
    bool has_read_code, is_known;
    uint64_t groups; /* the variable that points to the anchor of the groups' list */
    uint64_t candidates[16];
    /* Offsets. */
    uint32_t isolate_group, isolate_link, group_link, group_isolates;
};

/* As an adapter's read_phase. */
bool dart_isolates_phase(struct dart_lists *lists, uint64_t port, uint64_t isolate,
                         enum phase *phase);

/* False if the lists cannot be found. */
bool dart_isolates_list(struct dart_lists *lists, struct listing *listing);
