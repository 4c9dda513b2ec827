/* User space's part in the hash tables of live fibers: adding the large one, and clearing out. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi/fiber.h"
#include "bpf/abi/target.h"

struct fiber_table {
    int small, slot;  /* BPF maps */
    atomic_int large; /* 0 until it is there */
    atomic_bool is_growing;
    pthread_t grower;
};

struct fiber_cursor {
    uint32_t bucket;
    bool is_in_large;
};

void fiber_table_release(struct fiber_table *table);

/* Returns at once. If it fails, BPF counts the fibers that find no room as lost. */
void fiber_table_grow(struct fiber_table *table);

void fiber_table_forget(struct fiber_table *table, const struct target *target, uint64_t id);

/* Forgets a batch of the target's fibers that have no row. False once it has been through all. */
bool fiber_table_forget_unlisted(struct fiber_table *table, const struct target *target,
                                 struct fiber_cursor *cursor);
