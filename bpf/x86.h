/* What the BPF programs know about x86-64. */
#pragma once

#include <asm/ptrace.h>

#include "bpf/maps.h"
#include "bpf/stack_abi.h"

/* The verifier allows only fixed offsets into the registers, and a helper would cost 30 ns. */
#define REGISTER_CASE(word)                                                              \
    case word:                                                                           \
        asm volatile("%0 = *(u64 *)(%1 + %2)" : "=r"(value) : "r"(regs), "i"((word)*8)); \
        break;
#define REGISTER_CASES(first) \
    REGISTER_CASE(first)      \
    REGISTER_CASE((first) + 1) REGISTER_CASE((first) + 2) REGISTER_CASE((first) + 3)

/* A register by its place in struct pt_regs. Global, so that its branches are verified once. */
__noinline __u64 register_word(struct pt_regs *regs, __u32 word)
{
    __u64 value = 0;

    switch (word) {
        REGISTER_CASES(0) REGISTER_CASES(4) REGISTER_CASES(8) REGISTER_CASES(12) REGISTER_CASES(16)
    }
    return value;
}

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

#define IS_ZERO_FLAG_SET(regs) ((regs)->eflags & 0x40)

/* Go's first two integer arguments, and its first result. */
#define GO_ARG1(regs) ((regs)->rax)
#define GO_ARG2(regs) ((regs)->rbx)
