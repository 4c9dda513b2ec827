/*
 * Where a module's thread-local variables are, for BPF and for user space alike. A library's code
 * finds them through a slot of its global offset table, and so does this, anew at each call: the
 * loader may not have filled the slot yet, and glibc gives a thread its block only at the first
 * use.
 */
#pragma once

#include <linux/types.h>

#include "bpf/abi/arch.h"

/* What the slot holds. Prefer a later kind: it also serves code that uses the earlier ones. */
enum tls_kind {
    TLS_PROGRAM,    /* there is no slot: the program's variables are in static TLS */
    TLS_MODULE_ID,  /* for __tls_get_addr: an index into the thread's DTV */
    TLS_DESCRIPTOR, /* a function, then a distance or the address of an index */
    TLS_DISTANCE,   /* an offset from the thread pointer, in static TLS */
};

/* Zeroed, it stands for the program itself. */
struct tls_slot {
    __u64 address;
    __u32 offset; /* in the block, of the variable that the slot is for */
    __u16 kind;
    __u16 is_musl;
};

/* Gives 0 for what cannot be read. */
typedef __u64 tls_word_reader(void *context, __u64 address);

/*
 * musl's dynamic thread vector (DTV) is its length and then the blocks. glibc's entries have two
 * words, and its length is in entry -1.
 */
static inline __attribute__((always_inline)) __u64
tls_dtv_entry(const struct tls_slot *slot, __u64 thread_pointer, __u64 module_id,
              tls_word_reader *read_word, void *context)
{
    const __u64 unallocated = ~0ULL;
    __u64 dtv = read_word(context, thread_pointer + TLS_DTV_OFFSET);

    if (module_id - 1 >= read_word(context, slot->is_musl ? dtv : dtv - 16))
        return 0;

    __u64 block = read_word(context, dtv + module_id * (slot->is_musl ? 8 : 16));

    return block == unallocated ? 0 : block;
}

/* What the module's thread-local offsets count from: the start of a library's block, or for the
 * program the thread pointer. 0 if this thread has no such block yet. */
static inline __attribute__((always_inline)) __u64 tls_base(const struct tls_slot *slot,
                                                            __u64 thread_pointer,
                                                            tls_word_reader *read_word,
                                                            void *context)
{
    if (slot->kind == TLS_PROGRAM)
        return thread_pointer;

    __u64 word = read_word(context, slot->address + (slot->kind == TLS_DESCRIPTOR ? 8 : 0));

    if (TLS_IS_STATIC_OFFSET(word))
        return thread_pointer + word - slot->offset;
    if (slot->kind == TLS_DISTANCE)
        return 0;
    if (slot->kind == TLS_DESCRIPTOR && word)
        word = read_word(context, word);
    return tls_dtv_entry(slot, thread_pointer, word, read_word, context);
}
