/* What the files of this folder share about a JVM. Adapters use the other headers. */
#pragma once

#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/tables.h"
#include "runtimes/jvm/hotspot/zgc.h"

struct hotspot {
    struct hotspot_memory memory;
    struct hotspot_tables tables;
    int major;
    char version[32];
    struct hotspot_heap heap;
    struct zgc zgc;
    struct {
        int64_t value, coder;
    } string;
};

/* hotspot_open(), over any memory. `exports` gives the addresses of HOTSPOT_EXPORTS in it. */
int hotspot_open_memory(struct hotspot_memory memory, const uint64_t exports[HOTSPOT_EXPORT_COUNT],
                        struct hotspot **out, struct error *error);

/* Fills `heap`, `zgc` and `string`. Returns what the JVM lacks so far, or NULL. */
const char *hotspot_learn_heap(struct hotspot *vm);
