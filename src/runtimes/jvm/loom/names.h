/* The names of groups of virtual threads. Each result is the caller's to free, or NULL. */
#pragma once

#include "runtimes/jvm/loom/jvm.h"

/* By the class of a task: "com.shop.Job", or for a lambda the method that it calls. */
char *jvm_name_class(struct runtime *runtime, uint64_t klass);

/* Where such a task's code starts. */
char *jvm_locate_group(struct runtime *runtime, uint64_t klass);

/* The group that BPF would put this VirtualThread in. */
char *jvm_name_thread(struct jvm_runtime *jvm, uint64_t vthread);
