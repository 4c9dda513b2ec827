/* The compiled code that a JVM would discard if an agent redefined some of its classes. */
#pragma once

#include "runtimes/jvm/hotspot/vm.h"

struct redefinition_loss {
    bool is_total;               /* all compiled code goes, whatever the classes */
    int64_t methods, of_methods; /* compiled methods: those lost, and all; 0 if unreadable */
    int64_t quick_bytes, optimized_bytes; /* of those lost: from C1, and from C2 or Graal */
};

/*
 * VM_RedefineClasses::flush_dependent_code discards all compiled code the first time, unless the
 * compilers have recorded what they inlined since the start. They always do from JDK 23
 * (JDK-8324241), and before that only if an agent that can redefine came on the command line.
 */
bool hotspot_redefinition_is_total(const struct hotspot *vm, const struct process *process);

/* A class may be 0. It takes some 10 µs for each compiled method. */
struct redefinition_loss hotspot_redefinition_loss(const struct hotspot *vm,
                                                   const struct process *process,
                                                   const uint64_t *classes, size_t count);
