#include "trace/lane.h"

#include <string.h>
#include <sys/param.h>

_Static_assert(LANE_PINS < LANE_SPANS - 1, "some hole between spans must be free of pins");

static void replace(struct lane *lane, size_t first, size_t past, const struct span *with)
{
    size_t added = with != NULL;

    memmove(&lane->spans[first + added], &lane->spans[past],
            (lane->span_count - past) * sizeof *lane->spans);
    lane->span_count += added - (past - first);
    if (with)
        lane->spans[first] = *with;
}

static bool is_pinned(const struct lane *lane, size_t hole)
{
    for (size_t i = 0; i < lane->pin_count; i++) {
        if (lane->pins_ns[i] >= lane->spans[hole].end_ns &&
            lane->pins_ns[i] <= lane->spans[hole + 1].start_ns)
            return true;
    }
    return false;
}

static void merge_oldest(struct lane *lane)
{
    size_t hole = 0;

    while (hole + 2 < lane->span_count && is_pinned(lane, hole))
        hole++;
    replace(lane, hole, hole + 2,
            &(struct span){lane->spans[hole].start_ns, lane->spans[hole + 1].end_ns});
}

bool lane_fit(struct lane *lane, struct span *span)
{
    size_t first = 0;

    if (lane->span_count == LANE_SPANS)
        merge_oldest(lane);
    span->start_ns = MAX(span->start_ns, lane->floor_ns);
    for (; first < lane->span_count && lane->spans[first].start_ns < span->start_ns; first++)
        span->start_ns = MAX(span->start_ns, lane->spans[first].end_ns);

    size_t past = first;
    while (past < lane->span_count && lane->spans[past].end_ns <= span->end_ns)
        past++;
    if (past < lane->span_count)
        span->end_ns = MIN(span->end_ns, lane->spans[past].start_ns);
    if (span->end_ns < span->start_ns)
        return false;
    if (span->end_ns > span->start_ns)
        replace(lane, first, past, span);
    return true;
}

void lane_pin(struct lane *lane, int64_t t_ns)
{
    if (lane->pin_count == LANE_PINS)
        lane_unpin(lane, lane->pins_ns[0]);
    lane->pins_ns[lane->pin_count++] = t_ns;
}

void lane_unpin(struct lane *lane, int64_t t_ns)
{
    for (size_t i = 0; i < lane->pin_count; i++) {
        if (lane->pins_ns[i] == t_ns) {
            memmove(&lane->pins_ns[i], &lane->pins_ns[i + 1],
                    (--lane->pin_count - i) * sizeof *lane->pins_ns);
            return;
        }
    }
}

void lane_settle(struct lane *lane, int64_t t_ns)
{
    size_t past = 0;

    while (past < lane->span_count && lane->spans[past].end_ns <= t_ns)
        past++;
    replace(lane, 0, past, NULL);
    lane->floor_ns = MAX(lane->floor_ns, t_ns);
}
