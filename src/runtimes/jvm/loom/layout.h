/* Where a JVM keeps what tells of its virtual threads. */
#pragma once

#include "runtimes/jvm/loom/jvm.h"

/* Fills the config, but for the late classes. `error` is only the part that could not be found. */
int jvm_layout_find(struct jvm_runtime *jvm, struct error *error);

/* Likewise, but only the heap and the way from a thread to its object, which JDK 17 has too. */
int jvm_layout_find_threads(const struct hotspot *vm, struct jvm_config *config,
                            struct error *error);
