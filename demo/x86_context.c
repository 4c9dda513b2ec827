#include "context.h"

#include <stdint.h>

/* What context_switch leaves on a stack: the registers that a call must preserve. */
struct saved {
    uintptr_t r15, r14, r13, r12, rbx, rbp;
    void (*resume)(void);
};

void context_start(void);

__asm__(".pushsection .text\n"
        ".globl context_switch\n"
        ".type context_switch, @function\n"
        "context_switch:\n"
        "    pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15\n"
        "    movq %rsp, (%rdi)\n"
        "    movq (%rsi), %rsp\n"
        "    popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp\n"
        "    ret\n"
        ".size context_switch, . - context_switch\n"

        /* A zero frame pointer and an undefined return address tell unwinders to stop here. */
        ".globl context_start\n"
        ".type context_start, @function\n"
        "context_start:\n"
        "    .cfi_startproc\n"
        "    .cfi_undefined rip\n"
        "    movq %r12, %rdi\n"
        "    call *%rbx\n"
        "    ud2\n"
        "    .cfi_endproc\n"
        ".size context_start, . - context_start\n"
        ".popsection\n");

void context_init(struct context *context, void *stack, size_t size, void (*entry)(void *),
                  void *argument)
{
    char *top = (char *)stack + size;
    struct saved *saved = (struct saved *)(top - (uintptr_t)top % 16) - 1;

    *saved = (struct saved){
        .rbx = (uintptr_t)entry,
        .r12 = (uintptr_t)argument,
        .resume = context_start,
    };
    context->stack_pointer = saved;
}
