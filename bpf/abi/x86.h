/* Constants of x86-64 Linux and its psABI. Include bpf/abi/arch.h to get them. */
#pragma once

#define PAGE_BYTES 4096 /* the smallest page: a read within one succeeds or fails as a whole */
#define USER_ADDRESS_BITS 47
#define INSTRUCTION_BYTES_MAX 15

#define ELF_MACHINE EM_X86_64
#define RELOCATION_RELATIVE R_X86_64_RELATIVE
#define RELOCATION_ABSOLUTE R_X86_64_64
#define RELOCATION_GOT_ENTRY R_X86_64_GLOB_DAT
#define RELOCATION_TLS_MODULE_ID R_X86_64_DTPMOD64
#define RELOCATION_TLS_DESCRIPTOR R_X86_64_TLSDESC
#define RELOCATION_TLS_DISTANCE R_X86_64_TPOFF64

/* TLS variant II: the thread pointer is the pthread_t, and static TLS lies below it. */
#define THREAD_POINTER_OF_PTHREAD(pthread) (pthread)
#define TLS_DTV_OFFSET 8 /* from the thread pointer to the address of the dynamic thread vector */
#define TLS_IS_STATIC_OFFSET(offset) ((__s64)(offset) < 0)

/* DWARF's numbers for the registers that unwinding follows. */
#define DWARF_FP 6
#define DWARF_SP 7
#define DWARF_IP 16
/* A struct frame_expression for the return address at a function's first instruction. */
#define DWARF_ENTRY_RETURN_ADDRESS       \
    {                                    \
        2,                               \
        {                                \
            {DW_OP_breg0 + DWARF_SP, 0}, \
            {                            \
                DW_OP_deref, 0           \
            }                            \
        }                                \
    }

#define CALL_PUSH_BYTES 8     /* how far a call instruction moves sp */
#define FRAME_RECORD_BYTES 16 /* fp points at the caller's fp, and then the return address */

/* From sp to the return address, in a Go function whose pcsp table gives `frame_bytes`. */
#define GO_RETURN_OFFSET(frame_bytes) (frame_bytes)
/* From the top of a goroutine's stack to its start function's return address (newproc1). */
#define GO_STACK_TOP_BYTES 40

#define SYSCALL_FUTEX 202
#define SYSCALL_IS_EPOLL_WAIT(number) ((number) == 232 || (number) == 281) /* or epoll_pwait */
