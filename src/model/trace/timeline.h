/* What a timeline is drawn from, one item at a time. Strings are untrusted. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum timeline_area {
    TIMELINE_WORKERS, /* a track for each thread id */
    TIMELINE_CPUS,    /* and for each CPU's number */
    TIMELINE_GC,
    TIMELINE_AREAS,
};

enum timeline_kind {
    TIMELINE_AREA_NAME,
    TIMELINE_TRACK_NAME,
    TIMELINE_SPAN,
    TIMELINE_ARROW,  /* from `track` at `start_ns` to the worker `to_track` at `end_ns` */
    TIMELINE_MARKER, /* across all tracks */
};

struct timeline_note {
    const char *key, *value; /* a NULL value leaves the note out */
};

struct timeline_item {
    enum timeline_kind kind;
    enum timeline_area area;
    uint32_t track, to_track;
    int64_t start_ns, end_ns;
    const char *category, *name;
    uint64_t fiber; /* 0: none */
    struct timeline_note notes[3];
};

typedef void timeline_sink(void *context, const struct timeline_item *item);
