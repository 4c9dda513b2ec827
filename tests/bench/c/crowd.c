/*
 * Fires the probes of more fibers than there is room for stacks. Each command is answered, once it
 * is done, with each group's counts so far.
 *
 *   live N    N more fibers, which run once and park
 *   wake      each of those runs once more
 *   short N   N more fibers, which run once and exit
 */
#include <err.h>
#include <fiberprof/probes.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_LIVE_ID 1
#define FIRST_SHORT_ID (UINT64_C(1) << 40)

static struct group {
    const char *name;
    uint64_t fibers, slices;
} groups[] = {{.name = "north"}, {.name = "east"}, {.name = "south"}};

#define GROUPS (sizeof groups / sizeof *groups)

static void run(uint64_t id, enum fiberprof_stop_reason reason)
{
    struct group *group = &groups[id % GROUPS];

    FIBERPROF_READY(id);
    FIBERPROF_RUN(id, group->name);
    group->slices++;
    FIBERPROF_STOP(id, reason);
}

static void spawn(uint64_t *next_id, const char *count, enum fiberprof_stop_reason reason)
{
    for (uint64_t left = strtoull(count, NULL, 10); left > 0; left--) {
        uint64_t id = (*next_id)++;
        struct group *group = &groups[id % GROUPS];

        FIBERPROF_SPAWN(id, 0, group->name);
        group->fibers++;
        run(id, reason);
    }
}

static void print_counts(void)
{
    for (size_t i = 0; i < GROUPS; i++)
        printf("%c\"%s\":{\"fibers\":%" PRIu64 ",\"slices\":%" PRIu64 "}", i ? ',' : '{',
               groups[i].name, groups[i].fibers, groups[i].slices);
    puts("}");
}

int main(void)
{
    uint64_t next_live_id = FIRST_LIVE_ID, next_short_id = FIRST_SHORT_ID;

    setvbuf(stdout, NULL, _IOLBF, 0);
    /* Printing the names brings their page in, so that the first probe can read them. */
    printf("running %s %s %s\n", groups[0].name, groups[1].name, groups[2].name);
    for (char line[64]; fgets(line, sizeof line, stdin); print_counts()) {
        if (strncmp(line, "live ", 5) == 0) {
            spawn(&next_live_id, line + 5, FIBERPROF_STOP_PARKED);
        } else if (strncmp(line, "short ", 6) == 0) {
            spawn(&next_short_id, line + 6, FIBERPROF_STOP_EXIT);
        } else if (strcmp(line, "wake\n") == 0) {
            for (uint64_t id = FIRST_LIVE_ID; id < next_live_id; id++)
                run(id, FIBERPROF_STOP_PARKED);
        } else {
            errx(2, "the commands are live N, wake and short N");
        }
    }
    return 0;
}
