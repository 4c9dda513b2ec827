/* What is kept from one sample of a worker's run queues to the next. */
#pragma once

#include <linux/types.h>

#define QUEUES_MAX 16
#define PICK_COUNTERS 16

/* One of the run queues that a worker takes fibers from. */
struct queue_snapshot {
    __u64 entries; /* the adapter's own; in a linked list, the ref of the first fiber */
    __u32 length;
    /* 0 in a worker's own queue. In a shared one, the workers that are awake, this one included. */
    __u32 sharers;
    __u32 multiple;    /* it was picked at random from this many, and stands for them all; 0: 1 */
    __u32 next_offset; /* in a linked list: from a fiber's ref to the word with the next one's */
    __u32 head;        /* the adapter's own, unless it has a `fifo` */
    /* Not 0 if fibers leave in the order of arrival, and `head` counts those that have. It changes
     * when another queue takes this one's number. */
    __u32 fifo;
    /* In a `fifo` whose only fiber can leave with `head` unmoved: what tells its first fiber from
     * another. */
    __u32 first;
    __u64 kept[2]; /* the adapter's own, from one queue of a sample to the next */
    /* Kept too. Fibers wait for this thread in a queue that cannot be read, or not to its end. */
    __u32 has_unread;
};

/* Where one sample has got to. It is not on the stack, so the verifier knows none of its values. */
struct queue_pass {
    struct queue_snapshot queue;
    __u64 pick_ns;  /* the queued time that each pick stands for */
    __u64 total_ns; /* of all queues so far */
    __u32 number, fibers;
    __u32 picked_fibers; /* those in queues that stand for several, which are not in `fibers` */
    __u32 picks, picked;
    __u8 picks_by_group[PICK_COUNTERS];
    __u8 is_scan, goes_on;
    __u8 skips_marks; /* probes time the waits */
    __u32 position;   /* of queue.entries, in a linked list */
    __u32 arrivals;   /* since the last sample, if one of them is yet to be marked */
};

struct queue_indices {
    __u32 fifo, head, tail;
    __u32 last_head; /* at the sample before */
    __u32 first;
    __u32 skew; /* fibers seen to leave with the queue's own head unmoved; added to the indices */
};

/* A queued fiber whose wait is being timed: it ends when the queue's head passes `index`. */
#define WAIT_MARKS 32
struct wait_mark {
    __u32 since_us, index;
    __u16 group;
    __u16 waits; /* that it stands for; 0: the slot is free */
    __u32 queue;
};

struct worker_queues {
    struct queue_pass passes[2]; /* of a timer sample and of an off-CPU scan, which can overlap */
    struct queue_indices indices[QUEUES_MAX];
    struct wait_mark marks[WAIT_MARKS];
    __u64 sampled_ns, rests; /* at the last sample */
    __u32 span_us;           /* in which the worker was awake since the sample before */
    __u32 previous_us;
    __u32 pending;       /* marks */
    __u32 picked_fibers; /* EWMA of queue_pass.picked_fibers, in sixteenths */
    __u32 walk_credit;   /* steps that may be taken in linked lists */
};
