/* Opening a HotSpot JVM: its tables, its version and the layout of its heap. */
#pragma once

#include "runtimes/jvm/hotspot/vm.h"

/*
 * 0 with *out NULL: no HotSpot JVM, or one that is still starting, which `error` then says.
 * -1: one that cannot be read. A JVM that opens has booted: its heap, flags and system classes are
 * in place, and so is its thread for signals, unless it runs with -Xrs (ReduceSignalUsage).
 * `process` must outlive the result.
 */
int hotspot_open(const struct process *process, struct hotspot **out, struct error *error);
void hotspot_close(struct hotspot *vm);

/* hotspot_open(), over any memory. `exports` gives the addresses of HOTSPOT_EXPORTS in it. */
int hotspot_open_memory(struct hotspot_memory memory, const uint64_t exports[HOTSPOT_EXPORT_COUNT],
                        struct hotspot **out, struct error *error);

#define HOTSPOT_NEWEST_KNOWN "25"
bool hotspot_is_untried(const struct hotspot *vm);

/* Fails with the words for a JVM in which `lacking` was not found. */
int hotspot_refuse(const struct hotspot *vm, const struct process *process, const char *lacking,
                   struct error *error);
