/* The stacks that no hook sees begin: of gaps that are open, and of fibers that are parked. */

#include "bpf/core/list_pass.h"
#include "bpf/progs/stack_gaps.h"

/* Not inlined, so that its frame is off the stack during visit_listed. */
static __noinline bool send_thread(struct stack_draft *draft, struct target *target,
                                   struct task_struct *task, struct fiber_snapshot *snapshot)
{
    if (!task)
        return false;
    if (load_options.stacks_have_kernel)
        stack_took_kernel(draft, bpf_get_task_stack(task, draft->words, 8 * STACK_KERNEL_MAX, 0));
    stack_add_thread(draft, target, task, task, snapshot);
    return stack_send(draft);
}

/* Apart, so that the verifier need not follow what comes after once for each path in here. */
static __noinline void sight_there(struct target *target, struct task_struct *task,
                                   struct fiber_snapshot *snapshot)
{
    if (task)
        runtime_current(target, task, thread_pointer(task), snapshot);
}

static __always_inline void visit_gap(struct target *target, struct worker *worker,
                                      struct task_struct *task)
{
    __u32 seen = ONCE(worker->gap_stack.state), gap_state = GAP_NEXT(seen, 1);
    enum os_state os = os_state_now(task);
    struct fiber_snapshot snapshot = {0};

    if (!globals.stack_settings.gap_cycle) {
        ONCE(worker->gap_stack.state) = gap_state + GAP_UNSEEN;
        return;
    }
    if (gap_has_stay(seen) && task_runtime_ns(task) > worker->gap_stack.runtime_ns) {
        __u64 end_ns = gap_end_ns(worker, task);

        if (atomic_swap_if(worker->gap_stack.state, seen, gap_state + GAP_UNSEEN))
            stay_end(GAP_STAY(worker, seen), end_ns);
        return;
    }
    if (GAP_STATE(seen) >= GAP_FOLLOWED || os == OS_RUNNING)
        return;
    __u64 now_ns = bpf_ktime_get_ns();
    worker->gap_stack.runtime_ns = task_runtime_ns(task);
    sight_there(target, task, &snapshot);
    if (GAP_STATE(seen) == GAP_UNSEEN && !is_wanted_gap(&snapshot, os == OS_SLEEPING)) {
        __sync_val_compare_and_swap(&worker->gap_stack.state, seen, gap_state + GAP_NONE);
        return;
    }

    struct stack_draft *draft =
        stack_begin(RECORD_GAP, globals.stack_settings.gap_cycle, worker->tid, now_ns);
    if (!draft)
        return;
    draft->record.stay = GAP_STAY(worker, gap_state);
    if (!send_thread(draft, target, task, &snapshot))
        return;
    /* If the thread has run meanwhile, the new stay ends with no length. */
    if (!atomic_swap_if(worker->gap_stack.state, seen, gap_state + GAP_FOLLOWED))
        stay_end(GAP_STAY(worker, gap_state), now_ns);
    else if (GAP_STATE(seen) == GAP_THINNED)
        stay_end(GAP_STAY(worker, seen), now_ns);
}

/* A sleep lasts until the thread is back on a CPU, which on a busy machine can be long after it was
 * woken. Its call is then unfinished, whereas a thread is mostly preempted outside any call. */
static __always_inline bool is_in_sleep(struct task_struct *task)
{
    enum os_state os = os_state_now(task);

    return os == OS_SLEEPING ||
           (os != OS_RUNNING && is_amid_syscall(task) && !is_displaced_by_current(task));
}

/* A fiber asleep in a call that its runtime is built for is parked, though it has a thread. */
static __always_inline void visit_sleeper(struct target *target, struct worker *worker,
                                          struct task_struct *task)
{
    struct fiber_snapshot snapshot = {0};

    if (!globals.stack_settings.sleepers_ns || !is_in_sleep(task))
        return;
    sight_there(target, task, &snapshot);
    if (!snapshot.id || snapshot.phase != PHASE_SYSCALL || !stack_is_wanted(snapshot.id))
        return;

    struct stack_draft *draft = stack_begin(RECORD_SAMPLE, globals.stack_settings.sleepers_ns,
                                            worker->tid, bpf_ktime_get_ns());
    if (draft) {
        draft->record.phase = PHASE_SYSCALL;
        send_thread(draft, target, task, &snapshot);
    }
}

static __noinline void sight_listed(struct list_pass *visit, __u64 index,
                                    struct fiber_snapshot *snapshot)
{
    reader_t reader = visit->task;

    if (reader)
        runtime_listed(visit->target, reader, visit->list, index, snapshot);
}

static __noinline __u64 resting_sp(struct list_pass *visit, __u64 ref)
{
    struct stack_registers registers = {0};
    reader_t reader = visit->task;

    if (reader)
        runtime_resting(visit->target, reader, 0, ref, &registers);
    return registers.sp;
}

/* The fiber that is picked also stands for the time since the last visit. */
static long visit_listed(__u32 step, struct list_pass *visit)
{
    struct target *target = visit->target;
    reader_t reader = visit->task;
    struct list_pick pick = list_pick(visit, step);
    struct fiber_snapshot snapshot = {0}, again = {0};

    sight_listed(visit, pick.index, &snapshot);
    if (!snapshot.id || snapshot.phase == PHASE_QUEUED || !stack_is_wanted(snapshot.id))
        return 0;

    struct stack_draft *draft = stack_begin(
        RECORD_SAMPLE, pick.fibers * target->fiber_scan.elapsed_ns, 0, bpf_ktime_get_ns());
    if (!draft)
        return 0;
    draft->record.phase = snapshot.phase;
    stack_add_resting_there(draft, target, reader, 0, snapshot.ref);
    sight_listed(visit, pick.index, &again);
    draft->record.is_unsteady =
        again.id != snapshot.id || resting_sp(visit, snapshot.ref) != draft->record.resting.sp;
    stack_add_tags_there(draft, target, reader, &snapshot);
    stack_send(draft);
    return 0;
}

SEC("iter.s/task")
int stack_visit(struct bpf_iter__task *ctx)
{
    struct list_pass visit = {.target = target_at(globals.visited_target), .task = ctx->task};
    struct target *target = visit.target;
    struct task_struct *task = visit.task;

    if (!task || !target || target->news.ended_ns)
        return 0;

    struct worker *worker = worker_enrol(target, task);
    if (worker && stack_sources & STACKS_GAPS)
        visit_gap(target, worker, task);
    if (!(stack_sources & STACKS_PARKS))
        return 0;
    if (worker)
        visit_sleeper(target, worker, task);
    if (!list_pass_begin(&visit))
        return 0;

    target->fiber_scan.is_done = true;
    bpf_loop(target->fiber_scan.planned + visit.count, visit_listed, &visit, 0);
    return 0;
}
