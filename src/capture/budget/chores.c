#include "capture/budget/chores.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/random.h"

#define SEED_BATCH 1024
#define CENSUS_FIBERS 96
#define CENSUS_EVERY_NS (100 * NS_PER_MS)
#define DOZING_CENSUS_EVERY_NS (500 * NS_PER_MS)
/* A linked list has to be walked whole, so a long one gets fewer censuses. */
#define CENSUS_REST_FACTOR 50
#define TURN_PAUSE_NS (5 * NS_PER_MS)

/* A busy target leaves exact mode within moments, and seeding it would be wasted. */
#define UNHURRIED_PAUSE_NS (50 * NS_PER_MS)

void chores_begin_exact(struct chores *chores, int64_t now_ns)
{
    chores->census_at_ns = chores->forget_at_ns = 0;
    chores->seed_next = 0;
    if (chores->has_list)
        chores->seed_at_ns = now_ns + (chores->is_unhurried ? UNHURRIED_PAUSE_NS : 0);
}

void chores_begin_sampling(struct chores *chores, int64_t now_ns)
{
    chores->seed_at_ns = 0;
    chores->last_census_ns = now_ns;
    if (chores->has_list)
        chores->census_at_ns = now_ns + random_near(CENSUS_EVERY_NS / 2, 1);
    chores->forget_cursor = (struct fiber_cursor){0};
    if (chores->target->unlisted_fibers)
        chores->forget_at_ns = now_ns + UNHURRIED_PAUSE_NS;
}

static void seed(struct chores *chores, int64_t now_ns)
{
    struct census census = {.is_seeding = true, .limit = SEED_BATCH, .next = chores->seed_next};

    if (!ledger_census(chores->ledger, chores->target, chores->lists_in_turn, &census)) {
        chores->seed_at_ns = now_ns + random_near(TURN_PAUSE_NS, 0.5);
        return;
    }
    chores->seed_next = census.next;
    if (census.next >= census.length)
        chores->seed_at_ns = 0;
    else
        chores->seed_at_ns = now_ns + (chores->is_unhurried ? UNHURRIED_PAUSE_NS : 0);
}

static void take_census(struct chores *chores, int64_t now_ns)
{
    struct census census = {.limit = CENSUS_FIBERS, .elapsed_ns = now_ns - chores->last_census_ns};
    int64_t began_ns = thread_cpu_ns();

    if (!ledger_census(chores->ledger, chores->target, chores->lists_in_turn, &census)) {
        chores->census_at_ns = now_ns + random_near(TURN_PAUSE_NS, 0.5);
        return;
    }
    int64_t rest_ns = CENSUS_REST_FACTOR * (thread_cpu_ns() - began_ns);
    if (census.is_done)
        chores->census_ns += now_ns - chores->last_census_ns;
    chores->last_census_ns = now_ns;
    int64_t every_ns = chores->is_dozing ? DOZING_CENSUS_EVERY_NS : CENSUS_EVERY_NS;
    chores->census_at_ns = now_ns + random_near(MAX(every_ns, rest_ns), 0.5);
}

static bool is_due(int64_t at_ns, int64_t now_ns)
{
    return at_ns && at_ns <= now_ns;
}

int64_t chores_do(struct chores *chores, int64_t now_ns)
{
    if (chores->target->probing == PROBING_EXACT &&
        (int64_t)chores->target->unlisted_fibers >= MORE_FIBERS_AFTER)
        fiber_table_grow(ledger_fibers(chores->ledger));
    if (is_due(chores->seed_at_ns, now_ns))
        seed(chores, now_ns);
    if (is_due(chores->census_at_ns, now_ns))
        take_census(chores, now_ns);
    if (is_due(chores->forget_at_ns, now_ns)) {
        bool has_more = fiber_table_forget_unlisted(ledger_fibers(chores->ledger), chores->target,
                                                    &chores->forget_cursor);
        chores->forget_at_ns = has_more ? now_ns + 4 * UNHURRIED_PAUSE_NS : 0;
    }

    const int64_t times_ns[] = {chores->seed_at_ns, chores->census_at_ns, chores->forget_at_ns};
    int64_t next_ns = INT64_MAX;
    for (size_t i = 0; i < ARRAY_SIZE(times_ns); i++)
        next_ns = times_ns[i] ? MIN(next_ns, times_ns[i]) : next_ns;
    return next_ns;
}

void chores_catch_up(struct chores *chores, int64_t now_ns)
{
    if (chores->seed_at_ns && chores->target->probing == PROBING_EXACT)
        seed(chores, now_ns);
    if (chores->census_at_ns && chores->census_ns == 0)
        take_census(chores, now_ns);
}
