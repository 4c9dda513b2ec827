/* What stack_switch.bpf.c and stack_visit.bpf.c both keep of a gap whose stack they take. */
#pragma once

#include "bpf/core/stack_capture.h"
#include "bpf/core/threads.h"

/*
 * A CPU that switches too often follows one gap in N, chosen at random, and weighs it N times.
 * Each visit takes over the gaps that are open, at a weight of 1, so long ones are never left to
 * chance. A worker's gap_state is a serial number and one of these.
 */
enum gap_state {
    GAP_UNSEEN,
    GAP_THINNED,
    GAP_FOLLOWED,
    GAP_NONE,
    GAP_SERIAL_STEP,
};

#define GAP_STATE(gap_state) ((gap_state) % GAP_SERIAL_STEP)
#define GAP_STAY(worker, gap_state) \
    ((__u64)(worker)->kernel_tid << 32 | (gap_state) / GAP_SERIAL_STEP)
/* The hook takes two steps and a visit one, so that in a race they name different stays. */
#define GAP_NEXT(gap_state, steps) ((gap_state)-GAP_STATE(gap_state) + (steps)*GAP_SERIAL_STEP)

static __always_inline bool gap_has_stay(__u32 gap_state)
{
    return GAP_STATE(gap_state) == GAP_THINNED || GAP_STATE(gap_state) == GAP_FOLLOWED;
}

/* Now, unless the switch that ended the gap went unseen (see unseen.h). */
static __always_inline __u64 gap_end_ns(struct worker *worker, struct task_struct *task)
{
    return running_since_ns(task_runtime_ns(task), worker->gap_stack.runtime_ns);
}

static __always_inline bool is_wanted_gap(struct fiber_snapshot *snapshot, bool sleeps)
{
    return snapshot->id &&
           !(sleeps && (snapshot->phase == PHASE_SYSCALL || snapshot->phase == SNAPSHOT_PAUSED)) &&
           stack_is_wanted(snapshot->id);
}
