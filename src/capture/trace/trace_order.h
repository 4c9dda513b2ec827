/* Holds a trace's records for a while, to hand them out in the order of their times. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"
#include "bpf/abi/ring.h"

struct held_record {
    uint64_t time_ns, arrival;
    struct record_header *record;
    size_t size;
};

/* A zeroed one is empty. */
struct trace_order {
    VEC(struct held_record) heap;
    uint64_t arrivals;
    size_t bytes;
};

/* Copies the record. */
void trace_order_add(struct trace_order *order, const struct record_header *record, size_t size);

/* The earliest record, for the caller to free, if its time is up to `until_ns` or too many are
 * held; otherwise NULL. Records of one time keep the order in which they came. */
struct record_header *trace_order_take(struct trace_order *order, uint64_t until_ns);

void trace_order_release(struct trace_order *order);
