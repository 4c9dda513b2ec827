/* What a fiber can be doing. At any moment it is in one phase, so its phases add up to its life. */
#pragma once

enum phase {
    /* Within a slice. */
    PHASE_CPU,
    PHASE_BLOCKED,
    PHASE_PREEMPTED,
    PHASE_THROTTLED,
    /* Asleep in a call that the runtime is built for. The slice goes on, but its clock stops. */
    PHASE_SYSCALL,
    /* Between slices. */
    PHASE_QUEUED,
    PHASE_IO,
    PHASE_TIMER,
    PHASE_LOCK,
    PHASE_CHANNEL,
    PHASE_GC,
    PHASE_OTHER,
    /* A worker with no fiber: on a CPU, and off it. */
    PHASE_SCHEDULER,
    PHASE_IDLE,
    PHASE_COUNT,
    /* Nothing is being counted. */
    PHASE_NONE = PHASE_COUNT,
};

#define PHASE_IS_GAP(phase) ((phase) >= PHASE_BLOCKED && (phase) <= PHASE_THROTTLED)
#define PHASE_IS_WAIT(phase) ((phase) >= PHASE_QUEUED && (phase) <= PHASE_OTHER)
