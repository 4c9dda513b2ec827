/* The tables of fibers and groups, and a fiber's phases between its slices. */
#pragma once

#include <asm-generic/errno-base.h>

#include "bpf/core/account.h"
#include "bpf/core/adapter.h"

/*
 * A fiber's state is a time and a phase in one word, because its worker and its waker can change it
 * at the same moment. A time before the probing window means that the phase is unknown. While the
 * fiber has a worker, the worker keeps the phase, and the state holds one of these two.
 */
#define STATE_ON_WORKER PHASE_CPU
#define STATE_WOKEN_EARLY PHASE_BLOCKED /* made ready before its slice had ended */
/* Between slices, in a phase that is not being counted. */
#define STATE_UNCOUNTED PHASE_SCHEDULER

#define STATE(since_ns, phase) ((since_ns) << 4 | (phase))
#define STATE_SINCE(state) ((state) >> 4)

/* As a fiber's last worker: it has run, but may have run again since. */
#define WORKER_FORGOTTEN 0xffffffffU

/* Rows that fibers which have not run leave free for those that do. */
#define ROWS_RESERVED (ROWS_MAX / 2)

/* The earliest time that a stay which no probe saw begin can be dated to. */
static __always_inline __u64 backdate_limit_ns(struct target *target)
{
    return later(target->window.start_ns, target->settings.polled_ns);
}

static __always_inline __u32 state_phase(struct target *target, __u64 state)
{
    return STATE_SINCE(state) >= target->window.start_ns ? state & 15 : PHASE_NONE;
}

/* A function of its own, so that `index` needs a place on the stack only here. */
static __always_inline bool group_insert(struct group_lookup *lookup, __u32 index)
{
    return bpf_map_update_elem(&group_by_key, lookup, &index, BPF_NOEXIST) == 0;
}

/* Makes the group if it is new. TARGETS_MAX records stay free, for each target's "(other)". */
static __always_inline __u32 group_for(struct target *target, struct group_lookup *lookup)
{
    __u32 *known = bpf_map_lookup_elem(&group_by_key, lookup);
    if (known)
        return *known;

    __u32 index = pool_take(TABLE_GROUPS, TARGETS_MAX, target->index);
    struct group *group = group_at(index);
    if (group) {
        group->key = lookup->key;
        if (group_insert(lookup, index)) {
            store_release(group->target, target->index);
            if (lookup->key.address)
                ring_doorbell(target);
            return index;
        }
        store_release(group->target, TARGET_DISCARDED);
        known = bpf_map_lookup_elem(&group_by_key, lookup);
        if (known)
            return *known;
    }
    return target->settings.other_group;
}

/* Global, so that the verifier follows the adapters once, and not for each of its two cases. */
__noinline __u64 group_address(__u32 index)
{
    struct group *group = group_at(index);

    return group ? group->key.address : 0;
}

/* `old_group` is 0, or the one that a reusable id has had so far. */
static __always_inline __u32 read_group(struct target *target, reader_t reader, __u64 ref,
                                        __u32 old_group)
{
    struct group_lookup lookup = {.target = target->index};

    lookup.key.address = group_address(old_group);
    runtime_group_key(target, reader, ref, &lookup.key);
    return group_for(target, &lookup);
}

/* Verified once, however many callers it has. */
__noinline __u32 read_group_here(struct target *target, __u64 ref, __u32 old_group)
{
    /* If an adapter ignores `ref`, clang leaves it unset in calls, which the verifier refuses. */
    barrier_var(ref);
    return target ? read_group(target, NULL, ref, old_group) : 0;
}

/* Not inlined, so that the key is off the stack again when the caller goes on. */
static __noinline __u32 read_group_there(struct target *target, reader_t reader, __u64 ref,
                                         __u32 old_group)
{
    return reader ? read_group(target, reader, ref, old_group) : 0;
}

/* Verified once, and not for each phase. */
__noinline int group_add_clock(__u32 index, __u32 phase, __u64 phase_clock)
{
    struct group *group = phase_clock && phase <= PHASE_OTHER ? group_at(index) : NULL;

    if (group)
        add_to_group(group, phase, phase_clock);
    return 0;
}

/* Moves a fiber to a group. Its first group also gets the time in its row so far. */
__noinline int fiber_set_group(struct fiber *fiber, __u32 index)
{
    struct group *group = group_at(index);
    if (!fiber || !group || fiber->group == index)
        return 0;

    struct group *old = group_at(fiber->group);
    struct fiber_row *row = fiber_row_at(fiber->row);
    struct target *target = target_at(group->target);
    if (target && index == target->settings.other_group)
        atomic_add(target->news.ungrouped_fibers, 1);
    atomic_add(group->fibers_seen, 1);
    if (old) {
        atomic_add(old->fibers_moved, 1);
        if (fiber->past_groups >> index % 32 & 1)
            group->is_revisited = true;
        fiber->past_groups |= 1U << fiber->group % 32;
    } else if (fiber->early_steals) {
        atomic_add(group->account.counts[COUNT_STEALS], fiber->early_steals);
        fiber->past_groups = 0;
    }
    fiber->group = index;
    if (!row)
        return 0;

    row->group = index;
    UNROLLED
    for (int phase = 0; !old && phase <= PHASE_OTHER; phase++)
        group_add_clock(index, phase, row->account.phase_clocks[phase]);
    return 0;
}

__noinline __u32 take_row(struct target *target, __u64 id, __u64 ref, __u32 group, __u32 reserve)
{
    __u32 index = target ? pool_take(TABLE_ROWS, reserve, target->index) : 0;
    struct fiber_row *row = fiber_row_at(index);

    if (!target || !row)
        return 0;
    row->id = id;
    row->ref = ref;
    row->group = group;
    store_release(row->target, target->index);
    return index;
}

/* NULL until user space has made it. */
static __always_inline void *more_fibers(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&more_fibers_slot, &zero);
}

static __noinline struct fiber *fiber_find(struct target *target, __u64 id)
{
    struct fiber_key key = {target->index, id};
    struct fiber *fiber = bpf_map_lookup_elem(&fibers, &key);
    void *more = fiber ? NULL : more_fibers();

    return more ? bpf_map_lookup_elem(more, &key) : fiber;
}

__noinline int fiber_insert(struct target *target, __u64 id, __u64 ref, bool runs)
{
    if (!target)
        return 0;

    struct fiber_key key = {target->index, id};
    struct fiber fiber = {.row = take_row(target, id, ref, 0, runs ? 0 : ROWS_RESERVED)};
    bool is_exact = target->window.probing == PROBING_EXACT;

    if (!fiber.row && __sync_fetch_and_add(&target->news.unlisted_fibers, 1) == MORE_FIBERS_AFTER)
        ring_doorbell(target);
    /* With exits going unseen, only a row lets user space find the entry and clear it away. */
    if (!fiber.row && !is_exact)
        return 0;
    long result = bpf_map_update_elem(&fibers, &key, &fiber, BPF_NOEXIST);
    void *more = result == -E2BIG ? more_fibers() : NULL;
    if (result == 0 || (more && bpf_map_update_elem(more, &key, &fiber, BPF_NOEXIST) == 0))
        return 0;

    struct fiber_row *row = fiber_row_at(fiber.row);
    if (row)
        store_release(row->target, TARGET_DISCARDED);
    if (!fiber_find(target, id))
        atomic_add(target->news.lost, 1);
    return 0;
}

/* No probe has followed the fiber since its entry was last written. */
static __always_inline bool fiber_is_outdated(struct target *target, struct fiber *fiber)
{
    return !target->window.probing || state_phase(target, fiber->state) == PHASE_NONE;
}

/* Forgets what may have changed unseen, and moves the fiber to `group` unless that is 0. */
static __always_inline void fiber_refresh(struct target *target, struct fiber *fiber, __u32 group)
{
    if (fiber_is_outdated(target, fiber) && fiber->last_worker) {
        fiber->last_worker = WORKER_FORGOTTEN;
        fiber->carried_ns = 0;
    }
    if (group)
        fiber_set_group(fiber, group);
}

/* False if another thread changed the state since `old` was read. */
__noinline int fiber_move(struct target *target, struct fiber *fiber, __u64 old, __u32 phase,
                          __u64 now_ns)
{
    if (!target || !fiber)
        return true;

    bool is_exact = load_acquire(target->window.probing) == PROBING_EXACT;
    /* Without a row to hold it, time can be counted only once the fiber has a group. */
    bool has_account = fiber->group || fiber->row;
    if (PHASE_IS_WAIT(phase) && !(is_exact && has_account))
        phase = STATE_UNCOUNTED;

    now_ns = not_before(target->index, later(now_ns, target->window.start_ns), STATE_SINCE(old));
    if (!atomic_swap_if(fiber->state, old, STATE(now_ns, phase)))
        return false;

    __u32 old_phase = state_phase(target, old);
    if (PHASE_IS_WAIT(old_phase))
        account_stay(fiber->group, fiber->row, old_phase, now_ns, -1);
    if (PHASE_IS_WAIT(phase))
        account_stay(fiber->group, fiber->row, phase, now_ns, 1);
    return true;
}

/* Two tries suffice: only a waker can race with the worker, and only once. Returns the old state.
 */
static __always_inline __u64 fiber_force(struct target *target, struct fiber *fiber, __u32 phase,
                                         __u64 now_ns)
{
    __u64 old = ONCE(fiber->state);

    if (!fiber_move(target, fiber, old, phase, now_ns)) {
        old = ONCE(fiber->state);
        fiber_move(target, fiber, old, phase, now_ns);
    }
    return old;
}

static __always_inline void fiber_delete(struct target *target, __u64 id)
{
    struct fiber_key key = {target->index, id};
    void *more = bpf_map_delete_elem(&fibers, &key) < 0 ? more_fibers() : NULL;
    if (more)
        bpf_map_delete_elem(more, &key);
}

/* Undoes fiber_insert, unless a probe has met the fiber since. */
__noinline int fiber_withdraw(struct target *target, __u64 id)
{
    struct fiber *fiber = target ? fiber_find(target, id) : NULL;
    if (!fiber || fiber->group || fiber->state)
        return 0;

    struct fiber_row *row = fiber_row_at(fiber->row);
    if (row)
        store_release(row->target, TARGET_DISCARDED);
    else
        atomic_add(target->news.unlisted_fibers, -1);
    fiber_delete(target, id);
    return 0;
}

/* A fiber has ended. `is_seen` is false if only the reuse of its id tells so: outside exact mode
 * that end is not counted, because the ends that bursts see are scaled up to stand for it. */
__noinline int fiber_end(struct target *target, __u64 id, bool is_seen, __u64 now_ns)
{
    struct fiber *fiber = target ? fiber_find(target, id) : NULL;
    if (!fiber)
        return 0;

    if (is_seen || target->window.probing == PROBING_EXACT) {
        fiber_force(target, fiber, PHASE_NONE, now_ns);
        struct group *group = group_at(fiber->group);
        if (group)
            atomic_add(group->fibers_ended, 1);
    }
    struct fiber_row *row = fiber_row_at(fiber->row);
    if (row)
        store_release(row->done_ns, now_ns);
    fiber_delete(target, id);
    return 0;
}

/* A fiber that does not run and has no `ref` is named later, when it runs. */
static __always_inline bool needs_name(struct target *target, struct fiber *fiber, __u64 ref,
                                       bool runs)
{
    if (!fiber || !fiber->group)
        return runs || ref;
    if (!fiber_is_outdated(target, fiber))
        return target->settings.reuses_ids && runs && ref;
    return target->settings.reuses_ids ? runs || ref : target->settings.groups_change && ref;
}

/*
 * As fiber_find, and reads the fiber's `group` for fiber_refresh, if that may be news. Where ids
 * are reused, an exit may have gone unseen, so an entry with another group is an earlier fiber's.
 */
static __always_inline struct fiber *fiber_identify(struct target *target, reader_t reader,
                                                    __u64 id, __u64 ref, bool runs, __u32 *group)
{
    struct fiber *fiber = fiber_find(target, id);

    *group = 0;
    if (!needs_name(target, fiber, ref, runs))
        return fiber;

    __u32 old_group = fiber && target->settings.reuses_ids ? fiber->group : 0;
    *group = reader ? read_group_there(target, reader, ref, old_group)
                    : read_group_here(target, ref, old_group);
    /* The read of another thread's memory can sleep, and the entry be deleted meanwhile. */
    if (reader)
        fiber = fiber_find(target, id);
    if (!fiber || !target->settings.reuses_ids || !fiber->group || fiber->group == *group)
        return fiber;
    target->news.has_reused_id = true;
    fiber_end(target, id, false, bpf_ktime_get_ns());
    return NULL;
}

/* The fiber's entry, made if need be. If it cannot be kept, that is `spare`, so that its group
 * still gets its slice. */
static __always_inline struct fiber *fiber_get(struct target *target, reader_t reader, __u64 id,
                                               __u64 ref, bool runs, struct fiber *spare)
{
    __u32 group;
    struct fiber *fiber = fiber_identify(target, reader, id, ref, runs, &group);

    if (!fiber) {
        fiber_insert(target, id, ref, runs);
        fiber = fiber_find(target, id);
        if (!fiber) {
            *spare = (struct fiber){0};
            fiber = spare;
        }
    }
    fiber_refresh(target, fiber, group);
    return fiber;
}
