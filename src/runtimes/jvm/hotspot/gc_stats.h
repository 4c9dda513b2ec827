/* A JVM's safepoints and collections, from the performance counters that jstat reads. */
#pragma once

#include <stdbool.h>

#include "runtimes/gc_counters.h"

#define HOTSPOT_COLLECTORS 4

enum hotspot_counter {
    HOTSPOT_FREQUENCY,
    HOTSPOT_SAFEPOINTS,
    HOTSPOT_SYNC_TIME,      /* until all threads have stopped */
    HOTSPOT_SAFEPOINT_TIME, /* from then on */
    HOTSPOT_LAST_ENTRY,     /* of each collector's latest pause */
    HOTSPOT_LAST_EXIT = HOTSPOT_LAST_ENTRY + HOTSPOT_COLLECTORS,
    HOTSPOT_COUNTERS = HOTSPOT_LAST_EXIT + HOTSPOT_COLLECTORS,
};

struct hotspot_gc_stats {
    bool is_searched, is_shenandoah;
    uint64_t start, collections;        /* the addresses of the counters, and of the heap's count */
    uint32_t offsets[HOTSPOT_COUNTERS]; /* from `start`; 0 if absent */
    uint32_t size;                      /* up to the end of the last of those */
    uint64_t values[HOTSPOT_COUNTERS];  /* at the last read */
};

struct hotspot;

/* False with -XX:-UsePerfData. */
bool hotspot_gc_stats_read(struct hotspot *vm, struct gc_counters *counters);
