#include "model/aggregate/input_sums.h"

#include <string.h>
#include <sys/param.h>

struct entry_inputs *input_sums_of(struct entry *entry)
{
    if (!entry->inputs)
        entry->inputs = xcalloc(1, sizeof *entry->inputs);
    return entry->inputs;
}

void input_sums_add(struct entry *entry, enum finding_input input, int64_t value)
{
    for (enum period period = 0; period < PERIODS && value > 0; period++) {
        int64_t *sum = &input_sums_of(entry)->inputs[period][input];

        *sum = INPUT_IS_MAXIMUM(input) ? MAX(*sum, value) : *sum + value;
    }
}

void input_sums_add_competitor(struct input_sums *input_sums, const struct competitor *competitor)
{
    for (enum period period = 0; period < PERIODS; period++)
        competitors_add(&input_sums->competitors[period], competitor);
}

void input_sums_add_fiber_count(struct input_sums *input_sums, int64_t at_ns, int64_t fibers)
{
    for (enum fiber_count_span span = 0; span < FIBER_COUNT_SPANS; span++)
        fiber_counts_add(&input_sums->fiber_counts[span], span,
                         (struct fiber_count){at_ns, fibers});
}

void input_sums_forget_fiber_counts(struct input_sums *input_sums)
{
    memset(input_sums->fiber_counts, 0, sizeof input_sums->fiber_counts);
}

void input_sums_describe(const struct entry *entry, enum period period, struct subject *subject)
{
    const struct entry_inputs *inputs = entry->inputs;

    subject->id = entry->id;
    subject->name = entry->name ? xstrdup(entry->name) : NULL;
    if (!inputs)
        return;
    subject->location = inputs->location ? xstrdup(inputs->location) : NULL;
    subject->fibers_gained = inputs->live - inputs->first_live;
    memcpy(subject->inputs, inputs->inputs[period], sizeof subject->inputs);
}

void input_sums_snapshot(const struct input_sums *input_sums, enum period period,
                         struct finding_inputs *inputs)
{
    inputs->advice = input_sums->advice;
    inputs->abilities = input_sums->abilities;
    inputs->competitors = input_sums->competitors[period];
    inputs->fiber_counts[FIBER_COUNTS_RECENT] = input_sums->fiber_counts[FIBER_COUNTS_RECENT];
    if (period == PERIOD_RUN)
        inputs->fiber_counts[FIBER_COUNTS_RUN] = input_sums->fiber_counts[FIBER_COUNTS_RUN];
}
