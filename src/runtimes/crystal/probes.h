/* The sites of a program's scheduler and event loop. */
#pragma once

#include "runtimes/crystal/layout.h"
#include "runtimes/crystal/names.h"

struct crystal_probing {
    struct runtime *runtime; /* whose config has the layout and the waits */
    struct crystal_code *program;
    const struct crystal_landmarks *landmarks;
    struct crystal_code *const *libevent; /* NULL ends the copies */
    struct crystal_names *names;
    bool is_traced;
};

/* Adds sites and abilities. Returns NULL, or adds no site and names what cannot be probed. */
const char *crystal_probes_find(const struct crystal_probing *probing);
