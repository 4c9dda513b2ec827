/* Reading a runtime's own list of fibers, for the waits that no probe saw begin. */

#include "bpf/core/list_pass.h"
#include "bpf/core/worker.h"

static __always_inline bool is_still_listed(struct list_pass *pass, __u64 index, __u64 id,
                                            __u32 phase)
{
    struct fiber_snapshot snapshot = {0};

    runtime_listed(pass->target, pass->task, pass->list, index, &snapshot);
    return snapshot.id == id && snapshot.phase == phase;
}

/* Enters a fiber that has been waiting since before the probes were on. */
static long seed_fiber(__u32 step, struct list_pass *pass)
{
    struct target *target = pass->target;
    __u64 index = target->fiber_scan.next + step;
    struct fiber_snapshot snapshot = {0};

    runtime_listed(target, pass->task, pass->list, index, &snapshot);
    if (!snapshot.id || !PHASE_IS_WAIT(snapshot.phase))
        return 0;

    __u64 id = snapshot.id;
    __u32 phase = snapshot.phase, group;

    /* It may have run to its end since it was read, and its group must not count it twice. Once
     * it has an entry, the probes use that. */
    if (!fiber_identify(target, pass->task, id, snapshot.ref, false, &group)) {
        fiber_insert(target, id, snapshot.ref, false);
        if (!is_still_listed(pass, index, id, phase)) {
            fiber_withdraw(target, id);
            return 0;
        }
    }

    struct fiber *fiber = fiber_find(target, id);
    if (!fiber)
        return 0;
    fiber_refresh(target, fiber, group);

    __u64 old = ONCE(fiber->state), since_ns = backdate_limit_ns(target);
    if (state_phase(target, old) != PHASE_NONE || !fiber_move(target, fiber, old, phase, since_ns))
        return 0;

    /* Had it ended just now, its wait would stay open for good. The read can sleep, and a deleted
     * entry's memory goes to the next fiber at once, so the entry is looked up again. */
    fiber = is_still_listed(pass, index, id, phase) ? NULL : fiber_find(target, id);
    if (fiber && ONCE(fiber->state) == STATE(since_ns, phase))
        fiber_end(target, id, true, since_ns);
    return 0;
}

/* The fiber that is picked also stands for the time since the last pass. */
static long sample_fiber(__u32 step, struct list_pass *pass)
{
    struct list_pick pick = list_pick(pass, step);
    struct fiber_snapshot snapshot = {0};

    runtime_listed(pass->target, pass->task, pass->list, pick.index, &snapshot);
    __u64 phase = snapshot.phase;
    barrier_var(phase);
    if (!snapshot.id || phase < PHASE_QUEUED || phase > PHASE_OTHER)
        return 0;

    __u32 index = read_group_there(pass->target, pass->task, snapshot.ref, 0);
    struct group *group = group_at(index);
    if (index == pass->target->settings.other_group)
        atomic_add(pass->target->news.ungrouped_fibers, 1);
    if (group)
        atomic_add(group->account.phase_clocks[phase],
                   pick.fibers * pass->target->fiber_scan.elapsed_ns << PHASE_CLOCK_SHIFT);
    return 0;
}

SEC("iter.s/task")
int fiber_scan(struct bpf_iter__task *ctx)
{
    struct list_pass pass = {.task = ctx->task};

    pass.target = pass.task ? target_of(pass.task) : NULL;
    if (!pass.target || !list_pass_begin(&pass))
        return 0;

    struct fiber_scan *request = &pass.target->fiber_scan;
    if (request->is_seeding)
        bpf_loop(pass.count, seed_fiber, &pass, 0);
    else
        bpf_loop(request->planned + pass.count, sample_fiber, &pass, 0);

    request->next += pass.count;
    request->length = pass.length;
    request->is_done = true;
    return 0;
}
