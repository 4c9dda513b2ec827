/* Reads a name that a program gave to a fiber into a group's key, with its ids folded. */
#pragma once

#include "bpf/abi/name_fold.h"
#include "bpf/core/adapter.h"

/* So many fit the key's address, which holds them meanwhile: the stack has no room. */
#define NAME_UNITS_PER_READ 4

struct name_source {
    struct fold fold;
    __u64 next;
};

/* These two are global functions, so that each is verified once and not for every character. */
__noinline int name_add(struct fold *fold, struct group_key *key)
{
    if (!fold || !key)
        return false;

    __u32 bits = fold->coding == FOLD_UTF16 ? 16 : 8;
    __u32 unit = key->address & ((1 << bits) - 1);

    key->address >>= bits;
    return fold_add(fold, key, unit);
}

__noinline int name_finish(struct fold *fold, struct group_key *key)
{
    if (!fold || !key)
        return 0;
    key->address = 0;
    for (int i = 0; i < GROUP_TEXT_MAX; i++) {
        if (i >= ONCE(fold->kept))
            key->text[i] = 0;
    }
    return 0;
}

/* Reads no further than the name: the next page may not be there. */
static __always_inline bool name_refill(reader_t reader, struct name_source *source,
                                        struct group_key *key)
{
    __u64 units = source->fold.unread, from = source->next;

    if (units > NAME_UNITS_PER_READ)
        units = NAME_UNITS_PER_READ;

    __u64 size = units << (source->fold.coding == FOLD_UTF16);
    source->fold.unread -= units;
    source->next += size;
    barrier_var(size);
    return size <= sizeof key->address && peek(reader, &key->address, size, from);
}

/* The name ends after `length` units, or at a zero. False, with no text, if it cannot be read. */
static __always_inline bool name_read(reader_t reader, struct group_key *key, __u64 address,
                                      __u32 length, enum fold_coding coding)
{
    struct name_source source = {
        {.coding = coding, .unread = length < FOLD_UNITS_MAX ? length : FOLD_UNITS_MAX}, address};

    for (__u32 i = 0; i <= FOLD_UNITS_MAX; i++) {
        if (i % NAME_UNITS_PER_READ == 0 && !name_refill(reader, &source, key)) {
            __builtin_memset(key, 0, sizeof *key);
            return false;
        }
        if (!name_add(&source.fold, key))
            break;
    }
    name_finish(&source.fold, key);
    return true;
}
