/* The names of groups of virtual threads. Each result is the caller's to free, or NULL. */
#pragma once

#include "runtimes/jvm/loom/jvm.h"

/* The adapter's name_group(). The key is a task's class, and the name is like "com.shop.Job", or
 * for a lambda the method that it calls. */
char *jvm_name_group(struct runtime *runtime, const struct group_key *key, char **location);

/* The group that BPF would put this VirtualThread in. */
char *jvm_name_thread(struct jvm_runtime *jvm, uint64_t vthread);
