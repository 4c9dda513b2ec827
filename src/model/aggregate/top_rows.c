#include "model/aggregate/top_rows.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

#define HALF_LIFE_NS (30 * NS_PER_S)
/* Hysteresis, so that rows which are alike or all but idle do not keep trading places. */
#define LEAD_FACTOR 2
#define LEAD_NS (50 * NS_PER_MS)

struct ranked_row *top_rows_find(struct top_rows *rows, const char *label)
{
    struct ranked_row *row;

    HASH_FIND_STR(rows->by_label, label, row);
    if (!row) {
        row = xcalloc(1, sizeof *row);
        row->label = xstrdup(label);
        HASH_ADD_KEYPTR(hh, rows->by_label, row->label, strlen(label), row);
    }
    return row;
}

static double score(const struct ranked_row *row)
{
    return row->is_top ? LEAD_FACTOR * row->recent_run_ns + LEAD_NS : row->recent_run_ns;
}

static int highest_first(const struct ranked_row *a, const struct ranked_row *b)
{
    return (score(a) < score(b)) - (score(a) > score(b));
}

void top_rows_choose(struct top_rows *rows, size_t most, int64_t interval_ns)
{
    double decay = exp2(-(double)interval_ns / HALF_LIFE_NS);
    size_t rank = 0;

    HASH_SORT(rows->by_label, highest_first);
    for (struct ranked_row *row = rows->by_label; row; row = row->hh.next) {
        row->is_top = rank++ < most;
        row->recent_run_ns *= decay;
    }
}

void top_rows_forget(struct top_rows *rows, int64_t alive_ns)
{
    struct ranked_row *next = rows->by_label;

    HASH_CLEAR(hh, rows->by_label);
    for (struct ranked_row *row; (row = next);) {
        next = row->hh.next;
        if (row->alive_ns > alive_ns) {
            HASH_ADD_KEYPTR(hh, rows->by_label, row->label, strlen(row->label), row);
        } else {
            free(row->label);
            free(row);
        }
    }
}
