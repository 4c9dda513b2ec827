/* Giving each thread of a target its worker record, and finding it again. */
#pragma once

#include "bpf/arch/arch.h"
#include "bpf/core/kernel.h"

#define OS_WORD(target, state) ((target)->gaps.window << 8 | (state))
#define OS_STATE(word) ((word)&0xff)
/* The word has room only for the low 24 bits of the window. */
#define OS_IS_CURRENT(target, word) (((word) ^ OS_WORD(target, 0)) >> 8 == 0)

static __always_inline struct worker *worker_if_own(__u32 index, struct task_struct *task)
{
    struct worker *worker = worker_at(index);

    /* The record may have been put back and reused since its target was dropped. */
    return worker && worker->kernel_tid == (__u32)task->pid ? worker : NULL;
}

/* Never allocates, so it is safe under the scheduler's locks. */
static __always_inline struct worker *worker_of(struct task_struct *task)
{
    __u32 *index = bpf_task_storage_get(&worker_by_task, task, NULL, 0);

    return index ? worker_if_own(*index, task) : NULL;
}

static __always_inline struct worker *worker_enrol(struct target *target, struct task_struct *task)
{
    if (task->flags & PF_EXITING)
        return NULL;

    __u32 *stored =
        bpf_task_storage_get(&worker_by_task, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!stored)
        return NULL;
    __u32 old = load_acquire(*stored);
    struct worker *worker = worker_if_own(old, task);
    if (worker && worker->target == target->index)
        return worker;

    __u32 index = pool_take(TABLE_WORKERS, 0, target->index);
    worker = worker_at(index);
    if (!worker)
        return NULL;
    worker->tid = visible_tid(task);
    worker->kernel_tid = task->pid;
    worker->index = index;
    worker->news.thread_pointer = thread_pointer(task);
    worker->news.queue_len = -1;
    worker->locked.phase = PHASE_NONE;
    worker->sched.os = OS_WORD(target, OS_RUNNING) ^ 1U << 31; /* of some other window */
    worker->is_unsure = true;
    bpf_probe_read_kernel(worker->news.name, sizeof worker->news.name, task->comm);
    store_release(worker->target, target->index);
    if (atomic_swap_if(*stored, old, index))
        return worker;
    store_release(worker->target, TARGET_DISCARDED);
    return worker_if_own(*stored, task);
}

/* The live target of a worker, or NULL. */
static __always_inline struct target *worker_target(struct worker *worker)
{
    struct target *target = worker ? target_at(worker->target) : NULL;

    return target && !target->news.ended_ns ? target : NULL;
}

/* Any mapping of code changes this count, so watching it finds new libraries without a probe. */
static __always_inline void notice_new_code(struct target *target, struct task_struct *task)
{
    __u64 pages = task->mm->exec_vm;

    if (pages == target->news.code_pages || !pages)
        return;
    target->news.code_pages = pages;
    if (!target->news.has_new_code) {
        target->news.has_new_code = true;
        ring_doorbell(target);
    }
}
