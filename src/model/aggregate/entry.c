#include "model/aggregate/entry.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "model/aggregate/input_sums.h"

static void clear(struct sums *sums)
{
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
    for (enum period period = 0; entry->evidence && period < PERIODS; period++)
        evidence_release(&entry->evidence[period]);
    free(entry->evidence);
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
}

void entry_add(struct entry *entry, const int64_t values[METRIC_COUNT])
{
    if (entry->sums[PERIOD_INTERVAL].is_outdated)
        entry_next_interval(entry, 0);
    for (enum period period = 0; period < PERIODS; period++)
        add(&entry->sums[period], values);
}

static struct row_evidence *evidence_of(struct entry *entry, enum period period)
{
    if (!entry->evidence)
        entry->evidence = xcalloc(PERIODS, sizeof *entry->evidence);
    return &entry->evidence[period];
}

void entry_observe(struct entry *entry, const struct observation *seen,
                   const struct weights *weights, metric_set inferred)
{
    if (!observation_has_any(seen, inferred))
        return;
    for (enum period period = 0; period < PERIODS; period++) {
        evidence_add(evidence_of(entry, period), seen, weights, inferred, entry->has_pools);
        entry->sums[period].is_active = true;
    }
}

void entry_add_lengths(struct entry *entry, enum histogram_kind kind,
                       const struct distribution *lengths)
{
    if (!entry->lengths)
        entry->lengths = xcalloc(1, sizeof *entry->lengths);
    for (enum period period = 0; period < PERIODS; period++)
        distribution_add(&(*entry->lengths)[period][kind], lengths, 1);
}

void entry_sample_lengths(struct entry *entry, enum histogram_kind kind,
                          const struct length_sample *sample)
{
    for (enum period period = 0; period < PERIODS; period++)
        evidence_add_lengths(evidence_of(entry, period), kind, sample);
}

void entry_next_interval(struct entry *entry, int64_t interval_ns)
{
    if (entry->evidence)
        evidence_next_interval(&entry->evidence[PERIOD_INTERVAL], interval_ns);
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
