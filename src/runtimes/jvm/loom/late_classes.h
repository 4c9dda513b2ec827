/* The classes of java.base that a JVM loads only once it has a use for them. */
#pragma once

#include "bpf/abi/runtimes/jvm.h"
#include "runtimes/jvm/hotspot/vm.h"

/* The first JVM_WRAPPERS classes only wrap a task: a virtual thread's, or its scheduler's. */
enum jvm_late_class {
    JVM_BODY, /* a continuation's target, which the first virtual thread loads */
    JVM_CARRIER = JVM_WRAPPERS,
    JVM_POOL,
    JVM_QUEUE,
    JVM_LATE_CLASSES,
};

struct runtime;

/* Brings the runtime's `late_classes` up to date. False if the JVM cannot be read. */
bool jvm_late_classes_find(struct runtime *runtime);

/* Also finds the classes' fields. True if it has added to `config`. If no class is new, it reads
 * only two words. */
bool jvm_late_classes_update(struct runtime *runtime);
