#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "capture/collect/poll.h"
#include "model/aggregate/input_sums.h"

void finding_inputs_read_worker(struct poll *poll, struct entry *entry, struct worker *worker)
{
    for (enum finding_input input = GROUP_INPUTS; input < WORKER_INPUTS; input++) {
        int64_t value = reading_take_word(&worker->inputs[input]);

        if (input >= INPUT_WAKEUPS)
            value = llround((double)value * poll_gap_scale(poll));
        if (entry)
            input_sums_add(entry, input, value);
        poll->reader->fibers_gained += input == INPUT_SPAWNS  ? value
                                       : input == INPUT_EXITS ? -value
                                                              : 0;
    }
}

static void read_groups(struct poll *poll)
{
    struct reader *reader = poll->reader;

    vec_each (group, &reader->groups) {
        for (enum finding_input input = 0; input < GROUP_INPUTS; input++) {
            bool is_slowed = input == INPUT_HELD_MAX_NS && poll->period.slowed_ns;

            input_sums_add(group->base.entry, is_slowed ? INPUT_SLOWED_HELD_MAX_NS : input,
                           reading_take_word(&group->record->inputs[input]));
        }
        /* Half of the hit at each end of a slice falls inside it. */
        if (poll->sources->mode == EFFECTIVE_EXACT)
            input_sums_add(group->base.entry, INPUT_PROBE_NS,
                           group->reading.counts[COUNT_SLICES] *
                               (int64_t)reader->target->prices.hit_ns);
    }
}

static void read_competitors(struct poll *poll, struct input_sums *input_sums)
{
    struct reader *reader = poll->reader;

    for (int i = 0; i < COMPETITOR_SLOTS; i++) {
        struct competitor_slot *slot = &reader->target->competitors[i];
        struct competitor competitor = {.taken_ns = reading_take_word(&slot->taken_ns)};

        if (!competitor.taken_ns) {
            __atomic_store_n(&slot->id.kernel_tgid, 0, __ATOMIC_RELAXED);
            continue;
        }
        competitor.key = slot->id.kernel_tgid;
        competitor.pid = (pid_t)slot->id.pid;
        competitor.kind = competitor.key == reader->target->kernel_tgid ? COMPETITOR_TARGET
                          : competitor.pid == getpid()                  ? COMPETITOR_FIBERPROF
                                                                        : COMPETITOR_OTHER;
        /* Competitors are seen only while gaps are, and must compare with the estimate of those.
         * But a window is just when we and the guard are at work. */
        if (competitor.kind != COMPETITOR_FIBERPROF &&
            competitor.pid != guard_pid(reader->loader->guard))
            competitor.taken_ns = llround((double)competitor.taken_ns * poll_gap_scale(poll));
        snprintf(competitor.name, sizeof competitor.name, "%.15s", slot->id.name);
        if (competitor.key)
            input_sums_add_competitor(input_sums, &competitor);
    }
}

/* With fiber scans, that is the mean number of fibers that were waiting. */
static int64_t live_fibers(const struct poll *poll, const struct reading *reading)
{
    int64_t waited_ns = 0;

    if (poll->sources->mode == EFFECTIVE_EXACT)
        return reading->open_stays;
    for (enum phase phase = PHASE_QUEUED; phase <= PHASE_OTHER; phase++)
        waited_ns += reading->ns[phase];
    return waited_ns / poll->sources->fiber_scan_ns;
}

/*
 * A runtime with no list shows its old fibers only as they wake, which is not growth. So it goes by
 * spawns and exits, and only for as long as every one of them is seen.
 */
static void count_live_fibers(struct poll *poll, struct input_sums *input_sums)
{
    struct reader *reader = poll->reader;
    const struct sources *sources = poll->sources;
    bool has_list = sources->abilities & SHOWS_FIBER_LIST;
    bool is_exact = sources->mode == EFFECTIVE_EXACT;
    bool is_first = input_sums->fiber_counts[FIBER_COUNTS_RUN].count == 0;
    int64_t total = 0;

    if (!has_list && !is_exact)
        input_sums_forget_fiber_counts(input_sums);
    if (is_exact ? sources->is_seeding : sources->fiber_scan_ns <= 0)
        return;
    vec_each (group, &reader->groups)
        input_sums_of(group->base.entry)->live = 0;
    vec_each (group, &reader->groups) {
        struct entry_inputs *inputs = group->base.entry->inputs;
        int64_t live = live_fibers(poll, &group->reading);

        total += live;
        inputs->live += live;
        if (is_first)
            inputs->first_live = inputs->live;
    }
    input_sums_add_fiber_count(input_sums, sources->end_ns,
                               has_list ? total : reader->fibers_gained);
}

void finding_inputs_read(struct poll *poll)
{
    struct input_sums *input_sums = aggregator_input_sums(poll->reader->aggregator);

    input_sums->advice = poll->reader->runtime->adapter->advice;
    input_sums->abilities = poll->sources->abilities;
    read_groups(poll);
    read_competitors(poll, input_sums);
    count_live_fibers(poll, input_sums);
}
