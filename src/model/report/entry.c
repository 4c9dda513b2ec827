#include "model/report/entry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "model/report/input_sums.h"

/* If slices went uncounted for more than this share of an entry's CPU time, its counts are null. */
#define UNCOUNTED_SHARE_MAX 0.2

/* A poll period's rates are applied to at most this many times its own CPU time. */
#define LATE_RATIO_MAX 4

#define FEW_SAMPLES_NS (8 * NS_PER_MS)
#define BRIEF_SLICE_NS NS_PER_US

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
    if (entry->inputs)
        free(entry->inputs->location);
    free(entry->inputs);
}

static inline int64_t combine(enum metric_kind kind, int64_t sum, int64_t value)
{
    if (kind == KIND_LEVEL)
        return value == UNKNOWN ? sum : value;
    if (kind == KIND_MAXIMUM || sum == UNKNOWN || value == UNKNOWN)
        return value > sum ? value : sum;
    return sum + value;
}

static void add(struct sums *sums, const int64_t values[METRIC_COUNT])
{
    bool is_active = sums->is_active;

    each_metric (metric) {
        sums->values[metric] =
            combine(metric_table[metric].kind, sums->values[metric], values[metric]);
        is_active |= values[metric] > 0;
    }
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

void entry_count_late(struct entry *entry, int64_t uncounted_ns, const int64_t values[METRIC_COUNT])
{
    int64_t cpu_ns = values[METRIC_CPU];

    if (values[METRIC_SLICES] == UNKNOWN || cpu_ns <= 0)
        return;
    for (enum period period = 0; period < PERIODS; period++) {
        struct sums *sums = &entry->sums[period];
        int64_t late_ns = MIN(MIN(uncounted_ns, sums->uncounted_cpu_ns), LATE_RATIO_MAX * cpu_ns);
        double scale = (double)late_ns / (double)cpu_ns;

        for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
            if (metric_counts_slices(metric) && values[metric] != UNKNOWN)
                sums->values[metric] += llround((double)values[metric] * scale);
        }
        sums->uncounted_cpu_ns -= late_ns;
    }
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
    if (entry->inputs)
        memset(entry->inputs->inputs[PERIOD_INTERVAL], 0, sizeof entry->inputs->inputs[0]);
    if (entry->lengths)
        memset((*entry->lengths)[PERIOD_INTERVAL], 0, sizeof(*entry->lengths)[PERIOD_INTERVAL]);
}

void entry_saturate(struct entry *entry)
{
    int64_t *values = entry->sums[PERIOD_RUN].values;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (values[metric] > ENTRY_SATURATED)
            values[metric] = ENTRY_SATURATED;
    }
}

static int64_t percentile(const struct entry *entry, enum period period, enum histogram_kind kind,
                          double share)
{
    if (!entry->lengths)
        return UNKNOWN;

    int64_t ns = distribution_percentile(&(*entry->lengths)[period][kind], share);
    int64_t longest_ns = entry->sums[period].values[METRIC_SLICE_MAX];
    /* Histograms are read just after accounts, so they can hold a slice of the next period. */
    if (kind == HISTOGRAM_SLICE && longest_ns == 0)
        return UNKNOWN;
    /* A bucket's middle can exceed the longest slice in it. */
    return kind == HISTOGRAM_SLICE && longest_ns > 0 && ns > longest_ns ? longest_ns : ns;
}

static bool is_undercounted(const struct entry *entry, const struct sums *sums)
{
    double uncounted_ns = (double)sums->uncounted_cpu_ns;
    double slices = (double)sums->values[METRIC_SLICES];

    /* Bursts can count thousands of slices of a group that only a sample or two have met. Then the
     * uncounted samples are judged by how many brief slices they could stand for. */
    if (entry->is_group && uncounted_ns <= FEW_SAMPLES_NS &&
        uncounted_ns / BRIEF_SLICE_NS <= slices * UNCOUNTED_SHARE_MAX)
        return false;
    return uncounted_ns > 0 &&
           uncounted_ns > (double)sums->values[METRIC_CPU] * UNCOUNTED_SHARE_MAX;
}

int64_t entry_value(const struct entry *entry, enum period period, metric_set known,
                    enum metric metric)
{
    const struct sums *sums = &entry->sums[period];
    const struct metric_info *info = &metric_table[metric];

    if (!(known & METRIC_BIT(metric)))
        return UNKNOWN;
    if (info->store == STORE_HISTOGRAM)
        return percentile(entry, period, info->index, info->quantile);
    return metric_counts_slices(metric) && is_undercounted(entry, sums) ? UNKNOWN
                                                                        : sums->values[metric];
}
