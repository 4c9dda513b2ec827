/* Every virtual thread of a running JVM, from the sets that java.base keeps for thread dumps. */
#pragma once

#include "runtimes/jvm/loom/jvm.h"

struct jvm_visitor {
    /* Called again for a thread until it returns true. It must return false if the heap's epoch is
     * no longer `epoch` once it has read the thread. */
    bool (*visit)(struct jvm_visitor *visitor, uint64_t vthread, uint64_t id, int64_t epoch);
};

/* Returns an upper bound on the threads that it left out, or -1 if it has none. */
int64_t jvm_each_thread(const struct jvm_runtime *jvm, struct jvm_visitor *visitor,
                        struct listing *listing);
