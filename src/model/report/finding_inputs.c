#include "model/report/finding_inputs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

#define FIBER_COUNT_SPACING_NS (400 * NS_PER_MS)

void competitors_add(struct competitors *competitors, const struct competitor *competitor)
{
    struct competitor *least = competitors->items;

    for (struct competitor *known = competitors->items;
         known < competitors->items + competitors->count; known++) {
        if (known->key == competitor->key) {
            int64_t taken_ns = known->taken_ns + competitor->taken_ns;

            *known = *competitor;
            known->taken_ns = taken_ns;
            return;
        }
        least = known->taken_ns < least->taken_ns ? known : least;
    }
    if (competitors->count < COMPETITORS_MAX)
        competitors->items[competitors->count++] = *competitor;
    else if (competitor->taken_ns > least->taken_ns)
        *least = *competitor;
}

void fiber_counts_add(struct fiber_counts *counts, enum fiber_count_span span,
                      struct fiber_count point)
{
    struct fiber_count *points = counts->points;

    counts->spacing_ns = MAX(counts->spacing_ns, FIBER_COUNT_SPACING_NS);
    if (counts->count && point.at_ns - points[counts->count - 1].at_ns < counts->spacing_ns)
        return;
    if (counts->count == FIBER_COUNTS_MAX && span == FIBER_COUNTS_RECENT) {
        memmove(points, points + 1, --counts->count * sizeof *points);
    } else if (counts->count == FIBER_COUNTS_MAX) {
        counts->count /= 2;
        for (size_t i = 0; i < counts->count; i++)
            points[i] = points[2 * i];
        counts->spacing_ns = (point.at_ns - points[0].at_ns) / (FIBER_COUNTS_MAX / 2);
    }
    points[counts->count++] = point;
}

static void release_subjects(struct subject *subjects, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(subjects[i].name);
        free(subjects[i].location);
    }
    free(subjects);
}

void finding_inputs_release(struct finding_inputs *inputs)
{
    release_subjects(inputs->groups.items, inputs->groups.count);
    release_subjects(inputs->workers.items, inputs->workers.count);
}
