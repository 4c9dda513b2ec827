#include "trace/rows.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "base/threads.h"
#include "trace/format.h"

#define SLOT_BITS 19
#define SLOT_COUNT (1U << SLOT_BITS)

_Static_assert(SLOT_COUNT >= 2 * ROWS_CAPACITY, "probing needs free slots");

void rows_init(struct rows *rows)
{
    *rows = (struct rows){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .slots = xcalloc(SLOT_COUNT, sizeof *rows->slots),
        .keys = xcalloc(ROWS_CAPACITY, sizeof *rows->keys),
        .names = xcalloc(ROWS_CAPACITY, sizeof *rows->names),
    };
    intern_add(&rows->ops, "(other)", strlen("(other)"));
}

void rows_release(struct rows *rows)
{
    for (uint32_t i = 0; i < rows->count; i++)
        free(rows->names[i]);
    free(rows->names);
    free(rows->keys);
    free((void *)rows->slots);
    intern_clear(&rows->ops);
}

uint32_t rows_op(struct rows *rows, const char *name, size_t length)
{
    char dotted[TRACE_OP_MAX];

    for (size_t i = 0; i < length; i++)
        dotted[i] = name[i] == ' ' ? '.' : name[i];
    SCOPED_LOCK(&rows->lock);
    bool has_room = intern_count(&rows->ops) < ROWS_OPS_MAX;
    return intern_add_if(&rows->ops, dotted, length, has_room, ROWS_OTHER_OP);
}

/* Returns the row's number plus 1; or 0, with `slot` where it belongs. Needs no lock. */
static inline uint32_t probe(const struct rows *rows, struct row_key key, uint32_t *slot)
{
    const uint64_t golden = 0x9e3779b97f4a7c15;
    uint64_t mixed = (key.id + key.variant) * golden;
    uint32_t entry;

    *slot = ((mixed ^ mixed >> 32) + key.op) * golden >> (64 - SLOT_BITS);
    while ((entry = rows->slots[*slot]) && memcmp(&rows->keys[entry - 1], &key, sizeof key) != 0)
        *slot = (*slot + 1) % SLOT_COUNT;
    return entry;
}

static uint32_t add_row(struct rows *rows, struct row_key key, bool *is_new)
{
    uint32_t slot;

    SCOPED_LOCK(&rows->lock);
    uint32_t entry = probe(rows, key, &slot);
    if (!entry && (rows->count < ROWS_KEYS_MAX || key.subject == STATS_OTHER)) {
        entry = rows->count + 1;
        rows->keys[entry - 1] = key;
        /* The slot before the count: who sees a full table must see all its rows. */
        rows->slots[slot] = entry;
        rows->count = entry;
        *is_new = key.subject < STATS_NO_ID;
    }
    return entry;
}

uint32_t rows_find(struct rows *rows, struct row_key key, bool *is_new)
{
    bool is_full = rows->count >= ROWS_KEYS_MAX;
    uint32_t slot, entry = probe(rows, key, &slot);

    *is_new = false;
    if (!entry && !is_full)
        entry = add_row(rows, key, is_new);
    if (!entry) {
        key = (struct row_key){.op = key.op, .subject = STATS_OTHER};
        entry = probe(rows, key, &slot) ?: add_row(rows, key, is_new);
    }
    return entry - 1;
}

void rows_name(struct rows *rows, uint32_t row, const char *name, size_t length)
{
    rows->names[row] = xasprintf("%.*s", (int)MIN(length, ROWS_NAME_MAX), name);
}

static void merge_sums(struct stats_sums *into, const struct stats_sums *other)
{
    into->count += other->count;
    running_stats_merge(&into->duration_ns, &other->duration_ns);
    running_stats_merge(&into->size, &other->size);
}

void rows_merge(const struct rows *rows, struct row_sums *into, const struct row_sums *other)
{
    for (size_t op = 0; op < intern_count(&rows->ops); op++)
        merge_sums(&into->ops[op], &other->ops[op]);
    for (uint32_t row = 0; row < rows->count; row++)
        merge_sums(&into->rows[row], &other->rows[row]);
}

static void add_to_group(const struct rows *rows, struct stats_group *group, uint32_t op,
                         const struct stats_sums *sums)
{
    if (sums->count == 0)
        return;
    /* Most groups have few rows, and the usual first step of eight would multiply the memory. */
    if (group->rows.capacity == 0) {
        group->rows.items = xcalloc(1, sizeof *group->rows.items);
        group->rows.capacity = 1;
    }

    const char *name = intern_bytes(&rows->ops, op);
    /* Only Crystal gives its scheduler's lines a size, for a batch that is queued or stolen. */
    bool sizes_are_fibers = text_starts_with(name, "sched.");

    *vec_push(&group->rows) = (struct stats_row){xstrdup(name), *sums, sizes_are_fibers};
    group->count += sums->count;
}

void rows_collect(const struct rows *rows, const struct row_sums *sums, struct stats *stats)
{
    struct intern subjects = {0};

    for (size_t op = 0; op < intern_count(&rows->ops); op++)
        add_to_group(rows, &stats->all, op, &sums->ops[op]);
    stats->overflowed_lines = sums->ops[ROWS_OTHER_OP].count;
    for (uint32_t row = 0; row < rows->count; row++) {
        struct row_key key = rows->keys[row], subject = key;

        subject.op = 0;
        uint32_t index = intern_add(&subjects, &subject, sizeof subject);

        if (index == stats->groups.count)
            *vec_push(&stats->groups) = (struct stats_group){.subject = key.subject, .id = key.id};

        struct stats_group *group = &stats->groups.items[index];
        if (!group->name && rows->names[row])
            group->name = xstrdup(rows->names[row]);
        add_to_group(rows, group, key.op, &sums->rows[row]);
        if (key.subject == STATS_OTHER && key.op != ROWS_OTHER_OP)
            stats->overflowed_lines += sums->rows[row].count;
    }
    intern_clear(&subjects);
    stats_sort(stats);
}
