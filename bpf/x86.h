/* What the BPF programs know about x86-64. */
#pragma once

#include <asm/ptrace.h>

#include "bpf/maps.h"

#define REGISTER_WORDS (sizeof(struct pt_regs) / sizeof(__u64))

/* The kernel saves this after the switch tracepoint too, but threads set it once, by system call.
 */
static __always_inline __u64 thread_pointer(struct task_struct *task)
{
    return task->thread.fsbase;
}

/* Go's first two integer arguments, and its first result. */
#define GO_ARG1(regs) ((regs)->rax)
#define GO_ARG2(regs) ((regs)->rbx)
