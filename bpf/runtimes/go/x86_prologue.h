/* Reading the prologue that Go's compiler gives a function. Bytes are in little-endian words. */
#pragma once

#include "bpf/core/adapter.h"

#define GO_X86_LEA_R12_8 0x24648d4c  /* lea r12, [rsp + 8 bits] */
#define GO_X86_LEA_R12_32 0x24a48d4c /* lea r12, [rsp + 32 bits] */
#define GO_X86_MOV_R12 0x49e48949    /* mov r12, rsp; sub r12, 32 bits; jb */
#define GO_X86_CMP_GUARD 0x10663b    /* cmp rsp or r12, [r14 + 16], without its first byte */
#define GO_X86_PUSH_BP 0xe5894855    /* push rbp; mov rbp, rsp */
#define GO_X86_SUB_SP_8 0xec8348
#define GO_X86_SUB_SP_32 0xec8148
#define GO_X86_SUB_SP_128 0x80c48348 /* add rsp, -128 */
#define GO_X86_TWO_BYTES 0x0f        /* starts a conditional jump by 32 bits */
#define GO_X86_RET 0xc3

/* Moves `*at` past a conditional jump, and returns where that leads. */
static __always_inline __u64 go_x86_skip_jump(reader_t reader, __u64 *at)
{
    __u64 bytes = PEEK(reader, __u64, *at);
    bool is_long = (__u8)bytes == GO_X86_TWO_BYTES;

    *at += is_long ? 6 : 2;
    return *at + (is_long ? (__s32)(bytes >> 16) : (__s8)(bytes >> 8));
}

/* Moves `*at` past the check for room on the stack, if any. False if `pc` is in the code that
 * grows the stack, which comes after the function's body. */
static __always_inline bool go_x86_skip_stack_check(reader_t reader, __u64 *at, __u64 pc)
{
    __u32 bytes = PEEK(reader, __u32, *at);

    if (bytes == GO_X86_MOV_R12) {
        *at += 10;
        go_x86_skip_jump(reader, at);
    } else {
        *at += bytes == GO_X86_LEA_R12_8 ? 5 : bytes == GO_X86_LEA_R12_32 ? 8 : 0;
    }
    if (PEEK(reader, __u32, *at) >> 8 != GO_X86_CMP_GUARD)
        return true;
    *at += 4;
    return pc < go_x86_skip_jump(reader, at);
}

/* How far sp is below bp at `pc`, in the function at `*at`. 0 if it has no frame there. */
static __always_inline __u64 go_locals_bytes(reader_t reader, __u64 *at, __u64 pc)
{
    if (PEEK(reader, __u8, pc) == GO_X86_RET || !go_x86_skip_stack_check(reader, at, pc))
        return 0;

    /* Up to 1.20 nothing is pushed, and the room that is made includes that for bp. */
    __u64 saved_bytes = PEEK(reader, __u32, *at) == GO_X86_PUSH_BP ? 0 : 8;

    *at += saved_bytes ? 0 : 4;

    __u64 bytes = pc > *at ? PEEK(reader, __u64, *at) : 0;

    if ((bytes & 0xffffff) == GO_X86_SUB_SP_8)
        return (__u8)(bytes >> 24) - saved_bytes;
    if ((bytes & 0xffffff) == GO_X86_SUB_SP_32)
        return (__u32)(bytes >> 24) - saved_bytes;
    return (__u32)bytes == GO_X86_SUB_SP_128 ? 128 - saved_bytes : 0;
}

/* Steps `at` to the next candidate for the caller of a function that has no frame, or not yet. */
static __always_inline void go_guess_caller(reader_t reader, struct stack_registers *at)
{
    at->ip = PEEK(reader, __u64, at->sp);
    at->sp += 8;
}
