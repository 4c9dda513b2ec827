/* What the BPF programs know about x86-64. */
#pragma once

#include <asm/ptrace.h>

#include "bpf/maps.h"
#include "bpf/stack_abi.h"

#define REGISTER_WORDS (sizeof(struct pt_regs) / sizeof(__u64))

/* The kernel saves this after the switch tracepoint too, but threads set it once, by system call.
 */
static __always_inline __u64 thread_pointer(struct task_struct *task)
{
    return task->thread.fsbase;
}

/* As they were when the thread last entered the kernel. */
static __always_inline void user_registers(struct task_struct *task, struct stack_registers *out)
{
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);

    bpf_probe_read_kernel(&out->ip, sizeof out->ip, &regs->rip);
    bpf_probe_read_kernel(&out->sp, sizeof out->sp, &regs->rsp);
    bpf_probe_read_kernel(&out->bp, sizeof out->bp, &regs->rbp);
}

/* Go's first two integer arguments, and its first result. */
#define GO_ARG1(regs) ((regs)->rax)
#define GO_ARG2(regs) ((regs)->rbx)
