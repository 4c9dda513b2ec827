/* The offsets and addresses with which BPF reads virtual threads. */
#pragma once

#include "runtimes/jvm/loom/jvm.h"

/* Fills the config, but for the late classes. Returns what could not be found, or NULL. */
const char *jvm_layout_find(struct jvm_runtime *jvm);

/* Likewise, but only the heap and the way from a thread to its object, which JDK 17 has too. */
const char *jvm_layout_find_threads(const struct hotspot *vm, struct jvm_config *config);
