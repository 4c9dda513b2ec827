#include "trace/lives.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "trace/rows.h"

struct life {
    uint32_t number;
    uint32_t first_name, name; /* hashes; the first that it had, and the latest */
    bool has_name, has_spawn, has_exit;
};

/* NULL if there are so many ids that a new one could get no row. */
static struct life *life_of(struct lives *lives, uint64_t id)
{
    bool has_room = lives->latest.count < ROWS_KEYS_MAX;
    uint32_t index = intern_add_if(&lives->ids, &id, sizeof id, has_room, ROWS_KEYS_MAX);

    return index < ROWS_KEYS_MAX ? vec_at(&lives->latest, index) : NULL;
}

uint32_t lives_follow(struct lives *lives, uint64_t id, const char *operation, bool is_exit,
                      const char *name, size_t name_length)
{
    struct life *life = life_of(lives, id);
    bool is_sched = strncmp(operation, "sched.", strlen("sched.")) == 0;
    bool is_spawn = is_sched && strcmp(operation, "sched.spawn") == 0;

    if (!life)
        return 0;
    /* A sample can still meet a fiber just after the probe of its exit. */
    if ((life->has_exit && is_sched) || (life->has_spawn && is_spawn))
        *life = (struct life){.number = life->number + 1};
    life->has_spawn |= is_spawn;
    life->has_exit |= is_exit;
    if (name) {
        HASH_VALUE(name, name_length, life->name);
        life->first_name = life->has_name ? life->first_name : life->name;
        life->has_name = true;
    }
    /* An odd factor keeps the numbers distinct, and spreads them for the table of rows. */
    return life->number * 0x9e3779b1 + (life->name ^ life->first_name);
}

void lives_release(struct lives *lives)
{
    intern_clear(&lives->ids);
    free(lives->latest.items);
}
