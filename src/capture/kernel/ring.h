/* Empties the event ring into a queue on one thread, and hands the records out on another, so
 * that a consumer can be slow for a while without loss. The queue is bounded. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "bpf/abi/ring.h"

struct ring;

/* Stands in the queue for a run of records that it had no room for, at the time of the first. */
struct loss_record {
    struct record_header header;
    uint64_t records, samples;
};

typedef void ring_consumer(void *context, const struct record_header *record, size_t size);

/* The map may be closed before the ring is. */
struct ring *ring_open(int map_fd, size_t queue_bytes, ring_consumer *consume, void *context,
                       struct error *error);

/* Queues a record behind all that BPF has written so far. It is never dropped. */
void ring_insert(struct ring *ring, const struct record_header *record, size_t size);

/* The records that the queue had no room for so far. */
struct ring_drops ring_unqueued(struct ring *ring);

/* Returns once the consumer has had every record. Adds those that the queue had no room for. */
void ring_close(struct ring *ring, struct ring_drops *drops);
