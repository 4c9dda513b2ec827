#include "model/report/clues.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

#define HEADCOUNT_SPACING_NS (400 * NS_PER_MS)

void rivals_add(struct rivals *rivals, const struct rival *rival)
{
    struct rival *least = rivals->items;

    for (struct rival *known = rivals->items; known < rivals->items + rivals->count; known++) {
        if (known->key == rival->key) {
            int64_t taken_ns = known->taken_ns + rival->taken_ns;

            *known = *rival;
            known->taken_ns = taken_ns;
            return;
        }
        least = known->taken_ns < least->taken_ns ? known : least;
    }
    if (rivals->count < RIVALS_MAX)
        rivals->items[rivals->count++] = *rival;
    else if (rival->taken_ns > least->taken_ns)
        *least = *rival;
}

void headcounts_add(struct headcounts *counts, enum headcount_span span, struct headcount point)
{
    struct headcount *points = counts->points;

    counts->spacing_ns = MAX(counts->spacing_ns, HEADCOUNT_SPACING_NS);
    if (counts->count && point.at_ns - points[counts->count - 1].at_ns < counts->spacing_ns)
        return;
    if (counts->count == HEADCOUNTS_MAX && span == HEADCOUNTS_RECENT) {
        memmove(points, points + 1, --counts->count * sizeof *points);
    } else if (counts->count == HEADCOUNTS_MAX) {
        counts->count /= 2;
        for (size_t i = 0; i < counts->count; i++)
            points[i] = points[2 * i];
        counts->spacing_ns = (point.at_ns - points[0].at_ns) / (HEADCOUNTS_MAX / 2);
    }
    points[counts->count++] = point;
}

static void release_suspects(struct suspect *suspects, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(suspects[i].name);
        free(suspects[i].location);
    }
    free(suspects);
}

void clues_release(struct clues *clues)
{
    release_suspects(clues->groups.items, clues->groups.count);
    release_suspects(clues->workers.items, clues->workers.count);
}
