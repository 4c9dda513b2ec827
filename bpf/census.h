/* Reading a runtime's own list of fibers, for the waits that no probe saw begin. */
#pragma once

#include "bpf/sweep.h"

struct census census_request;

struct census_pass {
    struct target *target;
    struct task_struct *task;
    __u64 list, length, count;
};

/* Enters a fiber that has been waiting since before the probes were on. */
static long seed_fiber(__u32 step, struct census_pass *pass)
{
    struct target *target = pass->target;
    __u64 index = census_request.next + step;
    struct sighting sighting = {0};

    runtime_listed(target, pass->task, pass->list, index, &sighting);
    if (!sighting.id || !PHASE_IS_WAIT(sighting.phase))
        return 0;

    struct fiber spare;
    __u64 id = sighting.id, since_ns = later(target->window_start_ns, target->polled_ns);
    __u32 phase = sighting.phase;
    struct fiber *fiber = fiber_get(target, pass->task, id, sighting.ref, false, &spare);
    __u64 old = ONCE(fiber->state);
    if (fiber == &spare || state_phase(target, old) != PHASE_NONE ||
        !fiber_move(target, fiber, old, phase, since_ns))
        return 0;

    /* Had it run to its end since it was read, we would just have brought it back for good. */
    runtime_listed(target, pass->task, pass->list, index, &sighting);
    if ((sighting.id != id || sighting.phase != phase) &&
        ONCE(fiber->state) == STATE(since_ns, phase))
        fiber_end(target, id, since_ns);
    return 0;
}

/* One fiber stands for its stretch of the list, and for the time since the last pass. */
static long sample_fiber(__u32 step, struct census_pass *pass)
{
    __u64 first = step * pass->length / pass->count;
    __u64 weight = (step + 1) * pass->length / pass->count - first;
    struct sighting sighting = {0};

    runtime_listed(pass->target, pass->task, pass->list, first + bpf_get_prandom_u32() % weight,
                   &sighting);
    __u64 phase = sighting.phase;
    barrier_var(phase);
    if (!sighting.id || phase < PHASE_QUEUED || phase > PHASE_OTHER)
        return 0;

    struct group *group = group_at(read_group_there(pass->target, pass->task, sighting.ref));
    if (group && phase == PHASE_QUEUED)
        clue_census_queued(pass->target, group);
    if (group)
        atomic_add(group->account.tallies[phase],
                   weight * census_request.elapsed_ns << TALLY_SHIFT);
    return 0;
}

SEC("iter.s/task")
int census(struct bpf_iter__task *ctx)
{
    struct census_pass pass = {.target = target_at(visited_target), .task = ctx->task};

    if (!pass.task || !pass.target || pass.target->ended_ns || census_request.is_done)
        return 0;
    pass.length = runtime_list(pass.target, pass.task, &pass.list);
    /* Any thread will do, but one that is exiting has no memory to read. */
    if (!pass.length)
        return 0;

    __u64 first = census_request.is_seeding ? census_request.next : 0;
    pass.count = pass.length > first ? pass.length - first : 0;
    if (pass.count > census_request.limit)
        pass.count = census_request.limit;
    pass.target->clues.censuses++;
    if (census_request.is_seeding)
        bpf_loop(pass.count, seed_fiber, &pass, 0);
    else
        bpf_loop(pass.count, sample_fiber, &pass, 0);

    census_request.next = first + pass.count;
    census_request.length = pass.length;
    census_request.is_done = true;
    return 0;
}
