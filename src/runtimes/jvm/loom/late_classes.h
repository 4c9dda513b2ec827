/* The classes of java.base that a JVM loads only once it has a use for them. */
#pragma once

#include "bpf/abi/runtimes/jvm.h"
#include "runtimes/jvm/hotspot/vm.h"

/* The first JVM_WRAPPERS classes only wrap a virtual thread's task. */
enum jvm_late_class {
    JVM_BODY, /* a continuation's target, which the first virtual thread loads */
    JVM_CARRIER = JVM_WRAPPERS,
    JVM_QUEUE,
    JVM_LATE_CLASSES,
};

struct jvm_late_classes {
    uint64_t classes[JVM_LATE_CLASSES]; /* 0 until loaded */
    uint64_t newest;                    /* the boot loader's newest class at the last update */
};

/* Brings `late` up to date. False if the JVM cannot be read. */
bool jvm_late_classes_find(const struct hotspot *vm, struct jvm_late_classes *late,
                           const struct jvm_config *config);

/* Also finds the classes' fields. True if it has added to `config`. If no class is new, it reads
 * only two words. */
bool jvm_late_classes_update(const struct hotspot *vm, struct jvm_late_classes *late,
                             struct jvm_config *config);
