#include "model/entry.h"

#include <stdlib.h>
#include <string.h>

#include "model/casebook.h"

/* With more of its CPU time than this in slices that nobody counted, an entry has no counts. */
#define UNCOUNTED_SHARE_MAX 0.2

static void clear(struct sums *sums)
{
    sums->uncounted_cpu_ns = 0;
    sums->is_active = sums->is_outdated = false;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        sums->values[metric] = UNKNOWN;
}

void entry_init(struct entry *entry, uint64_t id, const char *name)
{
    *entry = (struct entry){.id = id, .name = name};
    for (enum period period = 0; period < PERIODS; period++)
        clear(&entry->sums[period]);
}

void entry_release(struct entry *entry)
{
    free(entry->lengths);
    if (entry->dossier)
        free(entry->dossier->location);
    free(entry->dossier);
}

static inline int64_t combine(enum metric_kind kind, int64_t sum, int64_t value)
{
    if (kind == KIND_LEVEL)
        return value == UNKNOWN ? sum : value;
    if (kind == KIND_MAXIMUM || sum == UNKNOWN || value == UNKNOWN)
        return value > sum ? value : sum;
    return sum + value;
}

/* Written out for each metric, because this runs for every fiber at every poll. */
static void add(struct sums *sums, const int64_t values[METRIC_COUNT])
{
    bool is_active = sums->is_active;

#define X(identifier, name, kind, scope)                                               \
    sums->values[METRIC_##identifier] =                                                \
        combine(kind, sums->values[METRIC_##identifier], values[METRIC_##identifier]); \
    is_active |= values[METRIC_##identifier] > 0;
    METRICS(X)
#undef X
    sums->is_active = is_active;
    if (values[METRIC_SLICES] == UNKNOWN && values[METRIC_CPU] > 0)
        sums->uncounted_cpu_ns += values[METRIC_CPU];
}

void entry_add(struct entry *entry, const int64_t values[METRIC_COUNT])
{
    if (entry->sums[PERIOD_INTERVAL].is_outdated)
        clear(&entry->sums[PERIOD_INTERVAL]);
    for (enum period period = 0; period < PERIODS; period++)
        add(&entry->sums[period], values);
}

void entry_add_lengths(struct entry *entry, enum histogram_kind kind,
                       const uint32_t counts[HISTOGRAM_BUCKETS], double weight)
{
    if (!entry->lengths)
        entry->lengths = xcalloc(1, sizeof *entry->lengths);
    for (enum period period = 0; period < PERIODS; period++)
        distribution_add(&(*entry->lengths)[period][kind], counts, weight);
}

void entry_next_interval(struct entry *entry)
{
    clear(&entry->sums[PERIOD_INTERVAL]);
    if (entry->dossier)
        memset(entry->dossier->clues[PERIOD_INTERVAL], 0, sizeof entry->dossier->clues[0]);
    if (entry->lengths)
        memset((*entry->lengths)[PERIOD_INTERVAL], 0, sizeof(*entry->lengths)[PERIOD_INTERVAL]);
}

static int64_t percentile(const struct entry *entry, enum period period, enum histogram_kind kind,
                          double share)
{
    if (!entry->lengths)
        return UNKNOWN;

    int64_t ns = distribution_percentile(&(*entry->lengths)[period][kind], share);
    int64_t longest_ns = entry->sums[period].values[METRIC_SLICE_MAX];
    /* The middle of the last bucket can lie beyond everything in it. */
    return kind == HISTOGRAM_SLICE && longest_ns > 0 && ns > longest_ns ? longest_ns : ns;
}

int64_t entry_value(const struct entry *entry, enum period period, metric_set known,
                    enum metric metric)
{
    const struct sums *sums = &entry->sums[period];

    if (!(known & METRIC_BIT(metric)))
        return UNKNOWN;
    switch (metric) {
    case METRIC_SLICE_P50:
        return percentile(entry, period, HISTOGRAM_SLICE, 0.5);
    case METRIC_SLICE_P99:
        return percentile(entry, period, HISTOGRAM_SLICE, 0.99);
    case METRIC_QUEUED_P99:
        return percentile(entry, period, HISTOGRAM_QUEUED, 0.99);
    case METRIC_SLICES:
    case METRIC_PREEMPTIONS:
    case METRIC_MIGRATIONS:
        if ((double)sums->uncounted_cpu_ns >
                (double)sums->values[METRIC_CPU] * UNCOUNTED_SHARE_MAX &&
            sums->uncounted_cpu_ns > 0)
            return UNKNOWN;
        return sums->values[metric];
    default:
        return sums->values[metric];
    }
}
