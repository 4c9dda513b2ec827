#include "model/top_groups.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

#define HALF_LIFE_NS (30 * NS_PER_S)
/* Hysteresis, so that groups which are alike or all but idle do not keep trading places. */
#define LEAD_FACTOR 2
#define LEAD_NS (50 * NS_PER_MS)

struct ranked_group *top_groups_find(struct top_groups *groups, const char *label)
{
    struct ranked_group *group;

    HASH_FIND_STR(groups->by_label, label, group);
    if (!group) {
        group = xcalloc(1, sizeof *group);
        group->label = xstrdup(label);
        HASH_ADD_KEYPTR(hh, groups->by_label, group->label, strlen(label), group);
    }
    return group;
}

static double score(const struct ranked_group *group)
{
    return group->is_top ? LEAD_FACTOR * group->recent_run_ns + LEAD_NS : group->recent_run_ns;
}

static int highest_first(const struct ranked_group *a, const struct ranked_group *b)
{
    return (score(a) < score(b)) - (score(a) > score(b));
}

void top_groups_choose(struct top_groups *groups, size_t most, int64_t interval_ns)
{
    double decay = exp2(-(double)interval_ns / HALF_LIFE_NS);
    size_t rank = 0;

    HASH_SORT(groups->by_label, highest_first);
    for (struct ranked_group *group = groups->by_label; group; group = group->hh.next) {
        group->is_top = rank++ < most;
        group->recent_run_ns *= decay;
    }
}

void top_groups_release(struct top_groups *groups)
{
    struct ranked_group *group = groups->by_label;

    HASH_CLEAR(hh, groups->by_label);
    while (group) {
        struct ranked_group *next = group->hh.next;

        free(group->label);
        free(group);
        group = next;
    }
}
