#include "model/trace/stats.h"

#include <stdlib.h>
#include <string.h>

#include "base/compare.h"

static int compare_rows(const void *left, const void *right)
{
    const struct stats_row *a = left, *b = right;

    return strcmp(a->operation, b->operation);
}

static int compare_groups(const void *left, const void *right)
{
    const struct stats_group *a = left, *b = right;

    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    if (a->subject != b->subject)
        return a->subject < b->subject ? -1 : 1;
    return COMPARE(a->id, b->id) ?: strcmp(a->name ?: "", b->name ?: "");
}

static void sort_rows(struct stats_group *group)
{
    if (group->rows.count)
        qsort(group->rows.items, group->rows.count, sizeof *group->rows.items, compare_rows);
}

void stats_sort(struct stats *stats)
{
    sort_rows(&stats->all);
    vec_each (group, &stats->groups)
        sort_rows(group);
    if (stats->groups.count)
        qsort(stats->groups.items, stats->groups.count, sizeof *stats->groups.items,
              compare_groups);
}

static void release_group(struct stats_group *group)
{
    vec_each (row, &group->rows)
        free(row->operation);
    free(group->rows.items);
    free(group->name);
}

void stats_release(struct stats *stats)
{
    release_group(&stats->all);
    vec_each (group, &stats->groups)
        release_group(group);
    free(stats->groups.items);
}
