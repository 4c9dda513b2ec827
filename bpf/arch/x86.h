/* What the BPF programs know about x86-64. Include bpf/arch/arch.h to get it. */
#pragma once

#include "vmlinux/vmlinux.h"

#include <asm-generic/errno.h>
#include <asm/ptrace.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/abi/arch.h"
#include "bpf/abi/stack.h"

struct thread_struct {
    unsigned long fsbase;
} __attribute__((preserve_access_index));

/* CO-RE ignores the suffix, so this adds a member to vmlinux.h's struct task_struct. */
struct task_struct___x86 {
    struct thread_struct thread;
} __attribute__((preserve_access_index));

/* Applies `hook` to the tracepoints of the hard interrupts that bypass irq_handler_entry. */
#define ARCH_INTERRUPTS(hook)                                                \
    hook(local_timer, true) hook(reschedule, true) hook(call_function, true) \
        hook(call_function_single, true)

/* How many words at the start of struct pt_regs are registers that can hold a variable. */
#define GENERAL_REGISTERS 15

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

/* The kernel saves fsbase only after the sched_switch tracepoint. The saved value is right all the
 * same, since a thread sets it only once. */
static __always_inline __u64 thread_pointer(struct task_struct *task)
{
    return ((struct task_struct___x86 *)task)->thread.fsbase;
}

/* The user registers, as they were when the thread last entered the kernel. */
static __always_inline void user_registers(struct task_struct *task, struct stack_registers *out)
{
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);

    bpf_probe_read_kernel(&out->ip, sizeof out->ip, &regs->rip);
    bpf_probe_read_kernel(&out->sp, sizeof out->sp, &regs->rsp);
    bpf_probe_read_kernel(&out->fp, sizeof out->fp, &regs->rbp);
}

/* distant_* take a task that is a plain address to the verifier, and not a BTF pointer. */
static __always_inline __u64 distant_thread_pointer(struct task_struct *task)
{
    return BPF_CORE_READ((struct task_struct___x86 *)task, thread.fsbase);
}

/* bpf_task_pt_regs() for such a task. The registers are at the same offset in every kernel stack,
 * so that is taken from `any`, which is a BTF pointer. */
static __always_inline struct pt_regs *distant_registers(struct task_struct *task,
                                                         struct task_struct *any)
{
    __u64 pointer = bpf_task_pt_regs(any), regs, own_stack, stack;

    /* The verifier forbids arithmetic on these pointers, but not on copies of them. */
    bpf_probe_read_kernel(&regs, sizeof regs, &pointer);
    bpf_probe_read_kernel(&own_stack, sizeof own_stack, &any->stack);
    bpf_probe_read_kernel(&stack, sizeof stack, &task->stack);
    return (struct pt_regs *)(regs - own_stack + stack);
}

static __always_inline __u64 saved_word(const void *place)
{
    __u64 word;

    bpf_probe_read_kernel(&word, sizeof word, place);
    return word;
}

#define RESUME_FLAG 0x10000

#define SAVED_STACK_POINTER(regs) saved_word(&(regs)->rsp)
/* The system call's number, or -1 if the thread entered the kernel in some other way. */
#define SAVED_SYSCALL(regs) saved_word(&(regs)->orig_rax)
#define SAVED_SYSCALL_ARG4(regs) saved_word(&(regs)->r10)

/* Did the thread enter the kernel by a trap or an interrupt, and not by a system call or a fault?
 * The processor sets the resume flag for a fault. */
static __always_inline bool is_in_trap(struct task_struct *task)
{
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);

    return SAVED_SYSCALL(regs) == -1ULL && !(saved_word(&regs->eflags) & RESUME_FLAG);
}

/* Is the thread in a system call that has no result yet? Until then, rax holds -ENOSYS. */
static __always_inline bool is_amid_syscall(struct task_struct *task)
{
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);

    return SAVED_SYSCALL(regs) != -1ULL && saved_word(&regs->rax) == (__u64)-ENOSYS;
}

#define STACK_POINTER(regs) ((regs)->rsp)

/* Whether a jump with this condition code would be taken. The lowest bit negates the others. */
static __always_inline bool condition_holds(struct pt_regs *regs, __u32 condition)
{
    __u32 flags = regs->eflags;
    __u32 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
    __u32 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
    __u32 outcomes = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
                     parity << 5 | less << 6 | (less | zero) << 7;

    return (outcomes >> (condition >> 1 & 7) ^ condition) & 1;
}

#define IS_ZERO_FLAG_SET(regs) ((regs)->eflags & 0x40)

/* The old value, after a successful cmpxchg. */
#define EXCHANGED_VALUE(regs) ((regs)->rax)

/* The first integer arguments in the C calling convention, and the result. */
#define C_ARG1(regs) ((regs)->rdi)
#define C_ARG2(regs) ((regs)->rsi)
#define C_ARG3(regs) ((regs)->rdx)
#define C_RESULT(regs) ((regs)->rax)

/* Go's first two integer arguments, and its first result. */
#define GO_ARG1(regs) ((regs)->rax)
#define GO_ARG2(regs) ((regs)->rbx)
