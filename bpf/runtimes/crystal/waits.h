/* Why a Crystal fiber waits, from the return addresses on its stack. */
#pragma once

#include "bpf/core/adapter.h"

/* Its index in config->returns, or -1. The search has no branches for the verifier to follow. */
__noinline int crystal_find_return(struct crystal_config *config, __u64 address)
{
    __u64 at = 0;

    if (!config || (address -= config->bias) >= CRYSTAL_NO_RETURN)
        return -1;
    UNROLLED
    for (__u64 step = CRYSTAL_RETURNS_MAX / 2; step; step /= 2) {
        __u64 index = at + step - 1;

        barrier_var(index);
        __s64 distance = config->returns[index % CRYSTAL_RETURNS_MAX].address - address;
        distance >>= 63;
        barrier_var(distance);
        at += step & distance;
    }
    barrier_var(at);
    return config->returns[at % CRYSTAL_RETURNS_MAX].address == address ? (int)at : -1;
}

struct crystal_climb {
    struct crystal_config *config;
    reader_t reader;
    __u64 slot; /* where the next return address is */
    __u32 wait;
};

/* NULL if what is in the slot is not on the way to the scheduler. */
static __always_inline struct crystal_return *crystal_return_in(struct crystal_climb *climb,
                                                                reader_t reader)
{
    __u64 index = (__u32)crystal_find_return(climb->config, PEEK(reader, __u64, climb->slot));

    barrier_var(index);
    return index < CRYSTAL_RETURNS_MAX ? &climb->config->returns[index] : NULL;
}

static __always_inline long crystal_climb_frame(struct crystal_climb *climb, reader_t reader)
{
    struct crystal_return *found = crystal_return_in(climb, reader);

    if (!found)
        return 1;
    climb->wait = found->wait ?: climb->wait;
    climb->slot += found->frame_bytes;
    return !found->frame_bytes;
}

static long crystal_climb_here(__u32 step, struct crystal_climb *climb)
{
    return crystal_climb_frame(climb, NULL);
}

static long crystal_climb_there(__u32 step, struct crystal_climb *climb)
{
    return !climb->reader || crystal_climb_frame(climb, climb->reader);
}

/* `slot` holds the return address of a call of the switch or of the event loop. */
static __always_inline __u32 crystal_wait_at(struct crystal_config *config, reader_t reader,
                                             __u64 slot)
{
    struct crystal_climb climb = {config, reader, .slot = slot};

    if (reader)
        bpf_loop(CRYSTAL_WAIT_FRAMES_MAX, crystal_climb_there, &climb, 0);
    else
        bpf_loop(CRYSTAL_WAIT_FRAMES_MAX, crystal_climb_here, &climb, 0);
    return climb.wait;
}

/* libevent's frames and the C library's take a few hundred bytes. */
#define CRYSTAL_LOOP_WORDS 96

static long crystal_try_loop_slot(__u32 step, struct crystal_climb *climb)
{
    struct crystal_return *found = climb->reader ? crystal_return_in(climb, climb->reader) : NULL;

    if (found && found->is_from_loop)
        return 1;
    climb->slot += 8;
    return 0;
}

/* For a thread that is in the event loop: where that call's return address is, or 0. */
static __always_inline __u64 crystal_loop_slot(struct crystal_config *config, reader_t reader,
                                               __u64 sp)
{
    struct crystal_climb climb = {config, reader, .slot = sp};

    bpf_loop(CRYSTAL_LOOP_WORDS, crystal_try_loop_slot, &climb, 0);
    return climb.slot < sp + 8 * CRYSTAL_LOOP_WORDS ? climb.slot : 0;
}
