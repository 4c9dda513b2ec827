/* Upkeep that reads the target's list of fibers, or clears ours, a little at a time. */
#pragma once

#include "capture/kernel/ledger.h"

struct chores {
    struct ledger *ledger;
    struct target *target;
    bool has_list;
    bool is_unhurried; /* spread the work out, to keep within a budget */
    bool lists_in_turn;
    bool is_dozing; /* little changes, so fewer censuses will do */

    int64_t seed_at_ns; /* 0: nothing to seed */
    uint64_t seed_next;
    int64_t census_at_ns; /* 0: no census */
    int64_t last_census_ns;
    int64_t census_ns;    /* the time that censuses have stood for; the owner resets it */
    int64_t forget_at_ns; /* 0: nothing to forget */
    struct fiber_cursor forget_cursor;
};

/* Exact probing has begun: find the fibers that were already waiting. */
void chores_begin_exact(struct chores *chores, int64_t now_ns);

/* Sampling has begun: estimate waits from the list, and forget fibers whose end will go unseen. */
void chores_begin_sampling(struct chores *chores, int64_t now_ns);

/* Does what is due, and returns when to call again. */
int64_t chores_do(struct chores *chores, int64_t now_ns);

/* Before a poll, does what would otherwise leave a hole in the stretch. */
void chores_catch_up(struct chores *chores, int64_t now_ns);
