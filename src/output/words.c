#include "output/words.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"

const char *words_type(const struct snapshot *snapshot)
{
    return snapshot->is_summary ? "summary" : "interval";
}

const char *const mode_words[] = {
    [MODE_AUTO] = "auto",
    [MODE_EXACT] = "exact",
    [MODE_SAMPLE] = "sample",
};

const char *const effective_mode_words[] = {
    [EFFECTIVE_EXACT] = "exact",
    [EFFECTIVE_BURST] = "burst",
    [EFFECTIVE_SAMPLE] = "sample",
    [EFFECTIVE_MIXED] = "mixed",
};

const char *const fiber_state_words[] = {
    [FIBER_RUNNING] = "running",
    [FIBER_QUEUED] = "queued",
    [FIBER_PARKED] = "parked",
    [FIBER_DONE] = "done",
};

struct timestamp words_timestamp(int64_t unix_ns)
{
    time_t seconds = unix_ns / NS_PER_S;
    struct timestamp stamp;
    struct tm time;
    size_t used = strftime(stamp.text, sizeof stamp.text, "%FT%T", gmtime_r(&seconds, &time));

    snprintf(stamp.text + used, sizeof stamp.text - used, ".%03dZ",
             (int)(unix_ns % NS_PER_S / NS_PER_MS));
    return stamp;
}

void words_outer_name(enum metric metric, char name[METRIC_NAME_SIZE])
{
    const char *full = metric_table[metric].name;

    snprintf(name, METRIC_NAME_SIZE, "%.*s", (int)strcspn(full, "."), full);
}

bool words_take_metric(metric_set *set, char name[METRIC_NAME_SIZE])
{
    bool found = false;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        char outer[METRIC_NAME_SIZE];

        if (!(*set & METRIC_BIT(metric)))
            continue;
        words_outer_name(metric, found ? outer : name);
        if (!found || strcmp(outer, name) == 0)
            *set &= ~METRIC_BIT(metric);
        found = true;
    }
    return found;
}
