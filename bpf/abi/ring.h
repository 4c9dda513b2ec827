/* What all records in the event ring have in common. */
#pragma once

#include <linux/types.h>

enum record_kind {
    /* These three are a stack_record. */
    RECORD_SAMPLE,    /* stands for `weight` nanoseconds */
    RECORD_GAP,       /* a stay begins, which stands for `weight` like it */
    RECORD_PARK,      /* likewise */
    RECORD_STAY_END,  /* a stay_end_record */
    RECORD_STAYS_CUT, /* a bare header, from user space: the ends of open stays will go unseen */
    RECORD_EVENT,     /* an event_record */
    RECORD_LOSS,      /* a loss_record, from the queue in user space */
    /* The rest are the tracer's own note_records. */
    RECORD_IMAGE,
    RECORD_IMAGE_END,
    RECORD_GROUP,
    RECORD_SAMPLING_ON,
    RECORD_SAMPLING_OFF,
    RECORD_TICK,
};

/* A record's size is a multiple of 8. */
struct record_header {
    __u32 kind;
    __u32 image; /* counts the program images that have been recorded */
    __u64 time_ns;
};

struct ring_drops {
    __u64 records;
    __u64 samples;         /* of those */
    __u64 closing_records; /* those that end what an earlier record began */
};
