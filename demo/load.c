#include "load.h"

#include <string.h>

#include "channel.h"
#include "scheduler.h"
#include "support.h"

#define PAUSE_NS (100000 * NS_PER_US)
#define NUMBER_MAX 1000000000

/* One fiber's place in its group. Those that use channels form a ring. */
struct member {
    struct group *group;
    long rounds;
    struct channel inbox;
    struct member *neighbour;
};

static _Atomic bool is_paused, has_ended;

static bool parse_number(const char *text, long *number)
{
    char *end;

    if (!text)
        return false;
    *number = strtol(text, &end, 10);
    return end != text && !*end && *number >= 0 && *number <= NUMBER_MAX;
}

static bool parse_action(char *text, struct group *group)
{
    static const char *const names[] = {
        [ACTION_YIELD] = "yield",     [ACTION_SLEEP] = "sleep",     [ACTION_BLOCK] = "block",
        [ACTION_CHANNEL] = "channel", [ACTION_RESPAWN] = "respawn", [ACTION_EXIT] = "exit",
        [ACTION_NEVER] = "never",
    };
    const char *name = strsep(&text, "=");
    long wait_us = 0;

    for (enum action action = ACTION_YIELD; name && action <= ACTION_NEVER; action++) {
        if (strcmp(name, names[action]) != 0)
            continue;

        bool waits = action == ACTION_SLEEP || action == ACTION_BLOCK;
        if (waits ? !parse_number(text, &wait_us) : text != NULL)
            return false;
        group->action = action;
        group->wait_ns = wait_us * NS_PER_US;
        return true;
    }
    return false;
}

bool load_parse_group(const char *text, struct group *group)
{
    char *rest = must(strdup(text));
    long compute_us;

    group->name = strsep(&rest, ":");
    if (!parse_number(strsep(&rest, ":"), &group->fibers) || group->fibers == 0 ||
        !parse_number(strsep(&rest, ":"), &compute_us))
        return false;
    group->compute_ns = compute_us * NS_PER_US;
    return parse_action(rest, group);
}

/* The two below are functions of their own so that they show in profiles. */

__attribute__((noinline)) static void compute(struct group *group)
{
    int64_t end_ns = now_ns() + group->compute_ns;
    volatile uint64_t sum = 0;
    uint64_t turns = 0;

    do {
        for (int i = 0; i < 100; i++)
            sum += i;
        turns++;
    } while (now_ns() < end_ns && !has_ended);
    (void)sum;
    group->work += turns;
}

/* The mistake to look for: the runtime believes that the fiber runs, and its queue waits. */
__attribute__((noinline)) static void block_worker(int64_t duration_ns)
{
    struct timespec left = timespec_of(duration_ns);

    while (nanosleep(&left, &left) != 0)
        continue;
}

static void member_main(void *argument);

/* Returns whether this fiber goes on. */
static bool act(struct member *member)
{
    const struct group *group = member->group;
    long token;

    switch (group->action) {
    case ACTION_YIELD:
        fiber_yield();
        return true;
    case ACTION_SLEEP:
        fiber_sleep(group->wait_ns);
        return true;
    case ACTION_BLOCK:
        block_worker(group->wait_ns);
        fiber_yield();
        return true;
    case ACTION_CHANNEL:
        return channel_receive(&member->inbox, &token) &&
               channel_send(&member->neighbour->inbox, token + 1);
    case ACTION_RESPAWN:
        fiber_spawn(group->name, member_main, member);
        return false;
    case ACTION_EXIT:
        return false;
    case ACTION_NEVER:
        return true;
    }
    return false;
}

static void member_main(void *argument)
{
    struct member *member = argument;
    struct group *group = member->group;

    /* One token goes round the ring, and its last member sets it off. */
    if (group->action == ACTION_CHANNEL && member->neighbour <= member)
        channel_send(&member->neighbour->inbox, 0);
    do {
        while (is_paused && !has_ended)
            fiber_sleep(PAUSE_NS);
        if (group->compute_ns > 0)
            compute(group);
    } while (!has_ended && ++member->rounds != group->rounds && act(member));
    if (group->action == ACTION_CHANNEL)
        channel_close(&member->neighbour->inbox);
}

void load_start(struct group *group)
{
    struct member *members = must(calloc(group->fibers, sizeof *members));

    group->members = members;
    for (long i = 0; i < group->fibers; i++) {
        members[i].group = group;
        members[i].neighbour = &members[(i + 1) % group->fibers];
        fiber_spawn(group->name, member_main, &members[i]);
    }
}

void load_pause(bool is_wanted)
{
    is_paused = is_wanted;
}

void load_end(void)
{
    has_ended = true;
}
