/* A visit to each thread of one target, for those that no hook or probe has met of late. */

#include "bpf/core/quota.h"
#include "bpf/core/unseen.h"

/* An open slice or gap counts towards the maxima. Read with no lock, and dropped if it moved. */
static __always_inline void measure_open_slice(struct target *target, struct worker *worker)
{
    __u32 seen = load_acquire(worker->lock);
    __u64 now_ns = bpf_ktime_get_ns();
    __u32 phase = worker->locked.phase, group = worker->locked.current.group,
          row = worker->locked.current.row;
    bool is_clock_stopped = phase == PHASE_SYSCALL || phase == PHASE_GC;
    __u64 run_ns =
        worker->locked.current.run_ns + (is_clock_stopped ? 0 : now_ns - worker->locked.since_ns);
    __u64 gap_ns = now_ns - worker->locked.gap_start_ns;
    __s64 held_ns = worker->locked.current.cpu_ns - worker->locked.current.excused_ns +
                    (phase == PHASE_CPU ? now_ns - worker->locked.since_ns : 0);
    fence();

    if ((phase > PHASE_THROTTLED && !is_clock_stopped) || (seen & 1) || seen != ONCE(worker->lock))
        return;
    account_length(worker, group, row, false, run_ns);
    if (is_clock_stopped)
        return;
    /* Only a sample can tell whether a slice that makes calls is in one now. */
    if (!target->settings.preempts || !worker->locked.current.excused_ns)
        input_slice_held(target, worker, group, held_ns);
    if (phase != PHASE_CPU)
        account_length(worker, group, row, true, gap_ns);
}

static __always_inline void settle(struct target *target, struct worker *worker,
                                   struct task_struct *task)
{
    __u32 seen = load_acquire(worker->lock);
    __u32 os = ONCE(worker->sched.os);

    if (target->gaps.are_followed && !OS_IS_CURRENT(target, os)) {
        __u32 os_now = os_state_now(task);

        worker->sched.left_runtime_ns = task_runtime_ns(task);
        if (atomic_swap_if(worker->sched.os, os, OS_WORD(target, os_now)))
            worker->is_unsure = true;
    }

    bool is_off_cpu = OS_STATE(worker->sched.os) != OS_RUNNING;
    bool looks = target->settings.is_readable && target->gaps.are_followed &&
                 ((target->window.probing && !is_following(target, worker)) ||
                  (is_off_cpu && worker->is_unsure));
    bool is_outdated = worker->locked.window
                           ? !is_following(target, worker)
                           : !target->gaps.are_followed && worker->locked.phase != PHASE_NONE;
    if (!looks && !is_outdated)
        return;

    struct fiber_snapshot snapshot = {0};
    if (looks)
        runtime_current(target, task, thread_pointer(task), &snapshot);
    /* If the lock has moved, the thread was met meanwhile, and what was read is of no use. */
    if (!worker_lock_at(target, worker, seen))
        return;

    __u64 since_ns = followed_until(target, bpf_ktime_get_ns());
    if (looks) {
        if (should_join(target, worker)) {
            since_ns = unchanged_since(target, worker);
            worker->locked.window = target->window.number;
        }
        worker_sync(target, worker, task, &snapshot, since_ns);
        if (OS_STATE(worker->sched.os) == OS_SLEEPING)
            worker_explain_sleep(worker, snapshot.phase);
    }
    worker_update_phase(target, worker, OS_STATE(ONCE(worker->sched.os)), since_ns);
    worker_unlock(target, worker);
}

static __always_inline void inspect(struct target *target, struct worker *worker,
                                    struct task_struct *task)
{
    /* What a sleeping thread keeps does not change, and reading it is the thread scan's main cost.
     */
    __u32 seen = worker->lock + worker->counts[WORKER_SAMPLES];
    if (target->gaps.are_followed && worker->sched.os == OS_WORD(target, OS_SLEEPING) &&
        worker->news.inspected_at == seen + 1)
        return;
    worker->news.inspected_at = seen + 1;

    struct worker_snapshot view = {.queue_len = -1};
    if (target->settings.runtime)
        runtime_inspect(target, task, thread_pointer(task), &view);
    if (view.queue_len >= 0)
        worker->news.queue_len = view.queue_len;
    if (worker_take_own_counts(worker, &view))
        worker->news.is_worker = true;
    bpf_probe_read_kernel(worker->news.name, sizeof worker->news.name, task->comm);
}

/* The mask has both the affinity and the cpuset. Where it is shorter than ours, the bits that
 * follow it name CPUs that cannot exist. */
static __noinline void note_cpus(struct target *target, struct task_struct *task)
{
    __u64 mask[CPUS_MAX / 64];

    if (bpf_core_read(mask, sizeof mask, &task->cpus_mask) < 0)
        return;
    UNROLLED
    for (int word = 0; word < CPUS_MAX / 64; word++)
        target->news.cpus[word] |= mask[word];
    clear_r0();
}

/* User space knows the process only by its number in its own namespace. */
SEC("iter/task")
int introduce(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    struct target *target = target_at(globals.visited_target);

    if (task && target) {
        target->kernel_tgid = task->tgid;
        target->news.has_lockless_hits = has_lockless_hits();
        if (!globals.first_process_group)
            globals.first_process_group = (__u64)BPF_CORE_READ(task, signal, pids[PIDTYPE_PGID]);
        globals.pid_level = bpf_get_current_task_btf()->thread_pid->level;
        globals.pid_namespace = namespace_of(bpf_get_current_task_btf());
    }
    return 0;
}

SEC("iter.s/task")
int thread_scan(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    struct target *target = task ? target_of(task) : NULL;
    if (!target)
        return 0;

    struct worker *worker = worker_enrol(target, task);
    if (!worker)
        return 0;
    /* A process's first thread gets one only some time after its exec. */
    worker->news.thread_pointer = thread_pointer(task);
    notice_new_code(target, task);
    note_cpus(target, task);
    if (target->settings.wants_quota)
        read_quota(target, task);
    if (trace_sections)
        trace_thread(worker, task);
    if (!HAS_ADAPTER)
        return 0;
    worker_check_unseen_gap(target, worker, task);
    settle(target, worker, task);
    if (worker->locked.phase == PHASE_GC && worker->sched.os == OS_WORD(target, OS_SLEEPING))
        worker_end_gc_sleep(target, worker, bpf_ktime_get_ns());
    /* Nothing is queued for an idle worker, whatever the last sample of its queues found. */
    if (target->settings.shows_queues && worker->news.queue_len > 0 &&
        worker->locked.phase == PHASE_IDLE && worker->sched.os == OS_WORD(target, OS_SLEEPING))
        worker->news.queue_len = 0;
    measure_open_slice(target, worker);
    inspect(target, worker, task);
    return 0;
}
