/* The statistics that Go keeps of its collections and of its stops of the world. */
#pragma once

#include "runtimes/gc_counters.h"
#include "runtimes/go/files.h"
#include "target/proc/process.h"

/* The words of the largest runtime.timeHistogram, that of 1.18 and 1.19. */
#define GO_PAUSE_WORDS_MAX 721

struct go_gc_stats {
    const struct go_pause_format *format;       /* NULL if the statistics were not found */
    uint64_t memstats, cycle_pause, histograms; /* addresses in the process */
    uint64_t counts[GO_PAUSE_WORDS_MAX];        /* the histograms at the last read */
};

/* `stats` comes zeroed. */
void go_gc_stats_find(const struct go_file *file, int minor, struct go_gc_stats *stats);

bool go_gc_stats_read(struct go_gc_stats *stats, const struct process *process,
                      struct gc_counters *counters);
