/* What the files of the adapter for virtual threads share. */
#pragma once

#include "runtimes/jvm/hotspot/frames.h"
#include "runtimes/jvm/loom/late_classes.h"
#include "runtimes/runtime.h"

struct jvm_class_name {
    uint64_t klass;
    char *name;
};

struct jvm_runtime {
    struct runtime runtime;
    struct hotspot *vm;
    struct walker walker;
    uint64_t late_classes[JVM_LATE_CLASSES]; /* 0 until loaded */
    uint64_t newest_class;       /* of the boot loader, when those were last looked for */
    uint32_t tls_start_argument; /* TLS offset that has the JavaThread before the thread has run */
    uint32_t thread_new;         /* a JavaThreadState */
    VEC(struct jvm_class_name) class_names; /* cached, since names are needed after the exit */
};

static inline struct jvm_runtime *jvm_of(const struct runtime *runtime)
{
    return (struct jvm_runtime *)runtime;
}
