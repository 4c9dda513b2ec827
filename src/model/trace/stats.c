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
    int order = COMPARE(b->count, a->count) ?: COMPARE(a->subject, b->subject);

    return order ?: COMPARE(a->id, b->id) ?: strcmp(a->name ?: "", b->name ?: "");
}

void stats_sort(struct stats *stats)
{
    vec_sort(&stats->all.rows, compare_rows);
    vec_each (group, &stats->groups)
        vec_sort(&group->rows, compare_rows);
    vec_sort(&stats->groups, compare_groups);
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
