/* The one ring through which events reach user space. A full ring drops them, and counts that. */
#pragma once

#include "bpf/abi/ring.h"
#include "bpf/core/maps.h"

/* User space makes it larger if it has a use for it. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} ring SEC(".maps");

static __always_inline bool ring_is_fuller_than(__u64 eighths)
{
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >
           bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE) / 8 * eighths;
}

/* The reader comes by itself now and then, since waking it would cost the target. */
static __always_inline __u64 ring_flags(void)
{
    return ring_is_fuller_than(2) ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline bool ring_put(void *record, __u64 size)
{
    if (!ring_is_fuller_than(7) && bpf_ringbuf_output(&ring, record, size, ring_flags()) == 0)
        return true;
    if (((struct record_header *)record)->kind == RECORD_SAMPLE)
        atomic_add(globals.ring_drops.samples, 1);
    atomic_add(globals.ring_drops.records, 1);
    return false;
}

/* End with ring_submit unless this is NULL. */
static __always_inline void *ring_reserve(__u64 size)
{
    void *record = bpf_ringbuf_reserve(&ring, size, 0);

    if (!record)
        atomic_add(globals.ring_drops.records, 1);
    return record;
}

static __always_inline void ring_submit(void *record)
{
    bpf_ringbuf_submit(record, ring_flags());
}

/* The ring's last eighth is kept for these, so that what has begun can end. */
static __always_inline void ring_put_closing(void *record, __u64 size)
{
    if (bpf_ringbuf_output(&ring, record, size, BPF_RB_NO_WAKEUP) != 0)
        atomic_add(globals.ring_drops.closing_records, 1);
}
