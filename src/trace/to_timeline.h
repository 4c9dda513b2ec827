/* Turns events into timeline items as they come, in bounded memory. */
#pragma once

#include "model/trace/timeline.h"
#include "trace/line.h"

#define TIMELINE_TRACKS_MAX 16384

struct timeline_counts {
    uint64_t spans;
    uint64_t shortened, dropped; /* spans that overlapped others */
    uint64_t trackless;          /* events of threads and CPUs beyond TIMELINE_TRACKS_MAX */
    uint64_t dropped_arrows;     /* for lack of room to remember their start */
};

struct to_timeline;

struct to_timeline *to_timeline_new(timeline_sink *sink, void *context);
void to_timeline_add(struct to_timeline *timeline, const struct trace_event *event);

/* Ends the slices that are still open, and frees `timeline`. */
struct timeline_counts to_timeline_finish(struct to_timeline *timeline);
