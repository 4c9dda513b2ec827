#include "runtimes/list_strata.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/random.h"

#define BLOCK 1024
#define BLOCKS_MAX 4096 /* BPF picks evenly among further entries */
#define EXTEND_ENTRIES 4096
#define REVISIT_ENTRIES 128
/* The share of the picks that is spread evenly over the list, in case the survey is out of date. */
#define EVEN_SHARE 0.3
/* The other picks go by the square root of a stratum's size, up to this size. */
#define SIZE_CAP 256

struct strata_table {
    uint64_t kinds[LIST_STRATA];
    uint32_t sizes[LIST_STRATA];
    unsigned short seed[3];
    uint16_t in_block[LIST_STRATA][BLOCKS_MAX];
    uint8_t stratum_of[BLOCKS_MAX * BLOCK];
};

/* With no stratum left for it, a kind joins the smallest, where it is least likely to drown. */
static unsigned stratum_for(struct strata_table *table, uint64_t kind)
{
    unsigned smallest = 0;

    for (unsigned stratum = 0; stratum < LIST_STRATA; stratum++) {
        if (table->kinds[stratum] == kind)
            return stratum;
        if (table->sizes[stratum] < table->sizes[smallest])
            smallest = stratum;
    }
    table->kinds[smallest] = kind;
    return smallest;
}

static void count_entry(struct strata_table *table, uint64_t index, int change)
{
    table->sizes[table->stratum_of[index]] += change;
    table->in_block[table->stratum_of[index]][index / BLOCK] += change;
}

static void survey(struct list_strata *strata, uint64_t first, size_t count)
{
    struct strata_table *table = strata->table;
    AUTO_FREE uint64_t *kinds = xcalloc(count + 1, sizeof *kinds);
    unsigned stratum = 0;

    runtime_survey(strata->runtime, first, count, kinds);
    for (size_t i = 0; i < count; i++) {
        if (first + i < strata->surveyed)
            count_entry(table, first + i, -1);
        if (table->kinds[stratum] != kinds[i])
            stratum = stratum_for(table, kinds[i]);
        table->stratum_of[first + i] = stratum;
        count_entry(table, first + i, 1);
    }
    strata->surveyed = MAX(strata->surveyed, first + count);
}

bool list_strata_extend(struct list_strata *strata)
{
    uint64_t length = runtime_survey(strata->runtime, 0, 0, NULL);

    length = MIN(length, (uint64_t)BLOCKS_MAX * BLOCK);
    if (length <= strata->surveyed)
        return false;
    if (!strata->table) {
        int64_t seed = random_near(INT32_MAX, 1);

        strata->table = xcalloc(1, sizeof *strata->table);
        memcpy(strata->table->seed, &seed, sizeof strata->table->seed);
    }
    survey(strata, strata->surveyed, MIN(length - strata->surveyed, EXTEND_ENTRIES));
    return strata->surveyed < length;
}

/* Finds a stratum's entries by rank, in rising order. */
struct rank_cursor {
    unsigned stratum;
    uint32_t block, passed;
};

static uint32_t entry_of_rank(const struct strata_table *table, struct rank_cursor *cursor,
                              uint32_t rank)
{
    const uint16_t *in_block = table->in_block[cursor->stratum];

    while (cursor->passed + in_block[cursor->block] <= rank)
        cursor->passed += in_block[cursor->block++];

    const uint8_t *at = &table->stratum_of[(size_t)cursor->block * BLOCK], *end = at + BLOCK;
    uint32_t left = rank - cursor->passed;

    if (in_block[cursor->block] == BLOCK)
        return cursor->block * BLOCK + left;
    for (at = memchr(at, (int)cursor->stratum, BLOCK); left > 0; left--)
        at = memchr(at + 1, (int)cursor->stratum, end - at - 1);
    return at - table->stratum_of;
}

/* One at random from each of `picks` ranges. For 1/n of a pick, one in every n scans. */
static void pick_from(struct strata_table *table, unsigned stratum, double picks,
                      struct fiber_scan *request)
{
    struct rank_cursor cursor = {.stratum = stratum};
    uint64_t size = table->sizes[stratum], ranges = MIN(size, MAX(1, (uint64_t)lround(picks)));
    uint64_t scans = MAX(1, lround(1 / picks));

    if (nrand48(table->seed) % scans)
        return;
    for (uint64_t range = 0; range < ranges && request->planned < LIST_PICKS_MAX; range++) {
        uint64_t first = range * size / ranges, count = (range + 1) * size / ranges - first;
        uint32_t index = entry_of_rank(table, &cursor, first + nrand48(table->seed) % count);

        request->picks[request->planned++] = (struct list_pick){index, count * scans};
    }
}

static double claim_of(uint32_t size)
{
    return sqrt(MIN(size, SIZE_CAP));
}

void list_strata_plan(struct list_strata *strata, uint32_t picks, struct fiber_scan *request)
{
    struct strata_table *table = strata->table;
    double claims = 0;

    *request = (struct fiber_scan){.limit = picks};
    if (strata->surveyed <= picks)
        return;

    size_t count = MIN(strata->surveyed - strata->revisit_at, REVISIT_ENTRIES);
    survey(strata, strata->revisit_at, count);
    strata->revisit_at = (strata->revisit_at + count) % strata->surveyed;

    request->next = strata->surveyed;
    for (unsigned stratum = 0; stratum < LIST_STRATA; stratum++)
        claims += claim_of(table->sizes[stratum]);
    for (unsigned stratum = 0; stratum < LIST_STRATA; stratum++) {
        uint32_t size = table->sizes[stratum];
        double share = EVEN_SHARE * size / (double)strata->surveyed +
                       (1 - EVEN_SHARE) * claim_of(size) / claims;

        if (size)
            pick_from(table, stratum, picks * share, request);
    }
}

uint64_t list_strata_live(const struct list_strata *strata)
{
    uint64_t live = runtime_survey(strata->runtime, 0, 0, NULL);

    for (unsigned stratum = 0; strata->table && stratum < LIST_STRATA; stratum++) {
        if (strata->table->kinds[stratum] == LIST_KIND_DEAD)
            live -= MIN(live, strata->table->sizes[stratum]);
    }
    return live;
}

void list_strata_release(struct list_strata *strata)
{
    free(strata->table);
    *strata = (struct list_strata){0};
}
