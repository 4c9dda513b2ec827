#include "model/estimate/estimate.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

#define MEMORY_NS (2 * NS_PER_S)
#define ROUGH_BELOW_NS (9 * NS_PER_US)
/* The doubt in the cost of a hit, and so in the length of a slice. */
#define LENGTH_DOUBT_NS 1500
/* Samples that met fewer slices than this tell less than bursts that saw twice as many. */
#define FEW_SLICES 10

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

static int64_t scaled(int64_t value, double scale)
{
    return scale == 1 ? value : llround((double)value * scale);
}

static bool is_exact(const struct estimator *estimator)
{
    return estimator->sources->mode == EFFECTIVE_EXACT;
}

static bool shows_current_fiber(const struct estimator *estimator)
{
    return estimator->sources->abilities & SHOWS_CURRENT_FIBER;
}

struct estimator estimator_new(const struct sources *sources, const struct activity *activity)
{
    struct estimator estimator = {sources, 1, 1, 1, 1, 1, 0, 0, 0};
    double duration_ns = (double)sources->duration_ns;

    if (is_exact(&estimator))
        return estimator;
    estimator.fading = exp(-duration_ns / MEMORY_NS);
    estimator.fiber_scan_scale = ratio(duration_ns, (double)sources->fiber_scan_ns);
    estimator.wall_scale = ratio(duration_ns, (double)sources->probed_ns);
    estimator.gap_scale = shows_current_fiber(&estimator)
                              ? ratio(duration_ns, (double)sources->gaps_ns)
                              : estimator.wall_scale;

    /* Probes slow what they count, so events go by the CPU time that was left for the target. */
    int64_t unprobed_ns =
        MAX(activity->burst_cpu_ns - activity->burst_cost_ns, activity->burst_cpu_ns / 16);
    estimator.burst_scale = estimator.wall_scale;
    if (unprobed_ns > 0 && shows_current_fiber(&estimator))
        estimator.burst_scale = MAX(1, ratio((double)activity->sampled_ns, (double)unprobed_ns));
    else if (unprobed_ns > 0)
        estimator.burst_scale *= ratio((double)activity->burst_cpu_ns, (double)unprobed_ns);

    if (sources->abilities & SHOWS_WORKER_COUNTS)
        estimator.own_scale = ratio((double)activity->own_slices, (double)activity->burst_slices);
    if (sources->counts_all_steals)
        estimator.steal_scale = 1;
    else if (sources->abilities & SHOWS_WORKER_COUNTS)
        estimator.steal_scale = ratio((double)activity->own_steals, (double)activity->burst_steals);
    else
        estimator.steal_scale = estimator.burst_scale;
    return estimator;
}

void estimator_remember(const struct estimator *estimator, struct burst_memory *memory,
                        const struct reading *reading)
{
    const int64_t *counts = reading->counts;
    float kept = (float)estimator->fading;
    bool saw_burst = counts[COUNT_MET_ONCE];

    each_metric (metric)
        saw_burst |= metric_counts_slices(metric) && counts[metric_table[metric].index];
    if (is_exact(estimator)) {
        *memory = (struct burst_memory){0};
    } else if (saw_burst) {
        for (enum counter counter = 0; counter < COUNTERS; counter++)
            memory->counts[counter] = memory->counts[counter] * kept + (float)counts[counter];
    }
}

static double unbias(double slices, double cpu_ns, double bias_ns)
{
    if (slices <= 0 || cpu_ns <= 0)
        return slices;

    double length_ns = cpu_ns / slices;
    return cpu_ns / MAX(length_ns + bias_ns, length_ns / 64);
}

/*
 * Samples count the slices that they meet, which is all the long ones. Bursts see the short ones
 * whole, and so tell how many go unmet for each one that is met exactly once.
 */
static int64_t estimate_slices(const struct estimator *estimator, const struct reading *reading,
                               const struct burst_memory *memory, int64_t cpu_ns)
{
    const int64_t *counts = reading->counts;
    int64_t met = counts[COUNT_SAMPLED_SLICES];
    int64_t met_once = MAX(met - counts[COUNT_SPANNING_SLICES], 0);

    if (!shows_current_fiber(estimator))
        return scaled(counts[COUNT_SLICES], estimator->burst_scale);
    if (memory->counts[COUNT_MET_ONCE] <= 0)
        return met_once * 2 > met ? UNKNOWN : MAX(met, counts[COUNT_SLICES]);

    double slices = (double)met + (double)met_once * memory->counts[COUNT_MET_NEVER] /
                                      memory->counts[COUNT_MET_ONCE];
    slices = unbias(slices, (double)cpu_ns, estimator->length_bias_ns);
    return MAX(llround(slices), counts[COUNT_SLICES]);
}

static int64_t share_of(int64_t slices, double part, double whole)
{
    if (slices == UNKNOWN || (slices > 0 && whole <= 0))
        return UNKNOWN;
    return scaled(slices, MIN(ratio(part, whole), 1));
}

void estimate_set_slices(const struct burst_memory *memory, int64_t slices,
                         int64_t values[METRIC_COUNT])
{
    each_metric (metric) {
        const struct metric_info *info = &metric_table[metric];

        if (metric_counts_slices(metric))
            values[metric] =
                share_of(slices, memory->counts[info->index], memory->counts[info->per]);
    }
    values[METRIC_SLICES] = slices;
}

/* A raw value of an account, scaled up by the share of the time for which its source was on. */
static inline int64_t scale_up(const struct estimator *estimator, const struct reading *reading,
                               enum metric metric)
{
    const struct metric_info *info = &metric_table[metric];

    if (info->store != STORE_PHASE_CLOCK && info->store != STORE_COUNTER)
        return UNKNOWN;

    int64_t raw = (info->store == STORE_COUNTER ? reading->counts : reading->ns)[info->index];
    if (is_exact(estimator))
        return raw;
    if (metric_is_timed_by_gap_hook(metric))
        return scaled(raw, estimator->gap_scale);
    if (info->source == FROM_FIBER_SCANS)
        return scaled(raw, estimator->fiber_scan_scale);
    return info->source == FROM_STEAL_PROBES ? scaled(raw, estimator->steal_scale) : UNKNOWN;
}

static int64_t cpu_time_ns(const struct estimator *estimator, int64_t probed_ns, int64_t sampled_ns)
{
    return is_exact(estimator) || !shows_current_fiber(estimator)
               ? scaled(probed_ns, estimator->wall_scale)
               : sampled_ns;
}

void estimate_add_up(int64_t values[METRIC_COUNT])
{
    values[METRIC_OFFCPU] =
        values[METRIC_BLOCKED] + values[METRIC_PREEMPTED] + values[METRIC_THROTTLED];
    values[METRIC_RUN] = values[METRIC_CPU] + values[METRIC_OFFCPU];
}

void estimate(const struct estimator *estimator, const struct reading *reading,
              const struct burst_memory *memory, int64_t values[METRIC_COUNT])
{
    each_metric (metric)
        values[metric] = scale_up(estimator, reading, metric);
    values[METRIC_CPU] =
        cpu_time_ns(estimator, reading->ns[PHASE_CPU], reading->counts[COUNT_CPU_NS]);
    estimate_add_up(values);
    values[METRIC_DELAY_CAUSED] = reading->counts[COUNT_DELAY_NS];
    if (estimator->sources->abilities & SHOWS_QUEUES &&
        (!is_exact(estimator) || !(estimator->sources->abilities & SHOWS_READY)))
        values[METRIC_QUEUED] = reading->counts[COUNT_QUEUED_NS];
    values[METRIC_PARKED] = 0;
    for (enum metric reason = METRIC_PARKED_IO; reason <= METRIC_PARKED_OTHER; reason++)
        values[METRIC_PARKED] += values[reason];
    values[METRIC_GAP_MAX] = reading->gap_max_ns;
    /* Samples can tell only of slices that span two of them. */
    if (reading->slice_max_ns || is_exact(estimator))
        values[METRIC_SLICE_MAX] = reading->slice_max_ns;
    if (estimator->sources->mode == EFFECTIVE_BURST)
        estimate_set_slices(memory, estimate_slices(estimator, reading, memory, values[METRIC_CPU]),
                            values);
}

bool estimate_group(const struct estimator *estimator, const struct reading *reading,
                    const struct burst_memory *memory, int64_t values[METRIC_COUNT])
{
    double seen = (double)reading->counts[COUNT_SLICES];
    /* A spike must not be scaled up. Unless the runtime's own count rules one out, scale only as
     * many slices as earlier bursts also saw. */
    bool is_typical = estimator->own_scale > estimator->wall_scale / 2;
    double steady = is_typical ? seen : MIN(seen, memory->counts[COUNT_SLICES] - seen);
    /* Probes only slow a target, so of two scales the lower is the safer. */
    double scale = MIN(estimator->wall_scale, estimator->own_scale ?: estimator->burst_scale);
    int64_t slices = llround(steady * scale);

    estimate(estimator, reading, memory, values);
    bool is_missed = estimator->sources->mode == EFFECTIVE_BURST && steady >= 2 * FEW_SLICES &&
                     reading->counts[COUNT_SAMPLED_SLICES] < FEW_SLICES;
    if (is_missed && slices > values[METRIC_SLICES])
        estimate_set_slices(memory, slices, values);
    return is_missed;
}

int64_t estimate_ends(const struct estimator *estimator, struct turnover *turnover,
                      const struct reading *reading, int64_t ended, int64_t slices)
{
    float kept = (float)estimator->fading;

    turnover->slices = turnover->slices * kept + (float)reading->counts[COUNT_SLICES];
    turnover->ends = turnover->ends * kept + (float)ended;
    return MAX(share_of(slices, turnover->ends, turnover->slices), ended);
}

int64_t estimate_cap_sum(int64_t (*rows)[METRIC_COUNT], size_t count, int64_t room_ns)
{
    static const enum metric parts[] = {METRIC_BLOCKED, METRIC_THROTTLED, METRIC_PREEMPTED,
                                        METRIC_CPU};
    int64_t cut_ns = 0;

    for (size_t part = 0; part < ARRAY_SIZE(parts); part++) {
        int64_t wanted_ns = 0, allowed_ns = room_ns;

        for (size_t i = 0; i < count; i++)
            wanted_ns += rows[i][parts[part]];
        for (size_t i = 0; i < count; i++) {
            int64_t *ns = &rows[i][parts[part]];

            if (wanted_ns > allowed_ns)
                *ns = (int64_t)((__int128)*ns * allowed_ns / wanted_ns);
            room_ns -= *ns;
        }
        cut_ns += wanted_ns - (allowed_ns - room_ns);
    }
    for (size_t i = 0; i < count; i++)
        estimate_add_up(rows[i]);
    return cut_ns;
}

int64_t estimate_cap(const struct estimator *estimator, int64_t values[METRIC_COUNT])
{
    return estimate_cap_sum((int64_t(*)[METRIC_COUNT])values, 1, estimator->sources->duration_ns);
}

int64_t estimate_worker(const struct estimator *estimator, const struct reading *reading,
                        const int64_t counts[WORKER_COUNTERS], int64_t values[METRIC_COUNT])
{
    int64_t room_ns = estimator->sources->duration_ns - values[METRIC_RUN];
    int64_t scheduler_ns =
        cpu_time_ns(estimator, reading->ns[PHASE_SCHEDULER], counts[WORKER_SAMPLED_SCHEDULER_NS]);
    int64_t idle_ns =
        scaled(reading->ns[PHASE_IDLE] + reading->ns[PHASE_SYSCALL], estimator->gap_scale);

    values[METRIC_SCHEDULER] = MIN(scheduler_ns, room_ns);
    room_ns -= values[METRIC_SCHEDULER];
    values[METRIC_IDLE] = estimator->gap_scale > 0 ? MIN(idle_ns, room_ns) : room_ns;
    each_metric (metric) {
        if (metric_table[metric].store == STORE_WORKER_COUNTER)
            values[metric] = scaled(counts[metric_table[metric].index], estimator->burst_scale);
    }

    if (!is_exact(estimator) && estimator->sources->abilities & SHOWS_WORKER_COUNTS) {
        values[METRIC_SLICES] = counts[WORKER_OWN_SLICES];
        if (!estimator->sources->counts_all_steals)
            values[METRIC_STEALS] = counts[WORKER_OWN_STEALS];
    }
    return scheduler_ns - values[METRIC_SCHEDULER] + MAX(idle_ns - room_ns, 0);
}

int64_t estimate_unattributed_ns(const struct estimator *estimator, const struct reading *reading,
                                 const int64_t counts[WORKER_COUNTERS])
{
    if (is_exact(estimator) || shows_current_fiber(estimator) || estimator->sources->probed_ns == 0)
        return 0;

    int64_t sampled_ns = counts[WORKER_SAMPLED_SCHEDULER_NS];
    int64_t seen_ns = reading->ns[PHASE_CPU] + reading->ns[PHASE_SCHEDULER];
    int64_t missing_ns = sampled_ns - scaled(seen_ns, estimator->wall_scale);
    /* A little is only chance. */
    return missing_ns > sampled_ns / 4 ? missing_ns : 0;
}

void estimator_fit(struct estimator *estimator, const int64_t (*groups)[METRIC_COUNT], size_t count,
                   int64_t own_slices)
{
    double low_ns = -LENGTH_DOUBT_NS, high_ns = LENGTH_DOUBT_NS;

    for (int step = 0; step < 16; step++) {
        double slices = 0;

        estimator->length_bias_ns = (low_ns + high_ns) / 2;
        for (size_t i = 0; i < count; i++) {
            if (groups[i][METRIC_SLICES] > 0)
                slices += unbias((double)groups[i][METRIC_SLICES], (double)groups[i][METRIC_CPU],
                                 estimator->length_bias_ns);
        }
        if (slices > (double)own_slices)
            low_ns = estimator->length_bias_ns;
        else
            high_ns = estimator->length_bias_ns;
    }
}

bool estimate_is_swamped(const int64_t values[METRIC_COUNT])
{
    return values[METRIC_CPU] > 0 && values[METRIC_CPU] < values[METRIC_SLICES] * LENGTH_DOUBT_NS;
}

bool estimate_is_rough(const struct estimator *estimator, const int64_t values[METRIC_COUNT])
{
    /* Fitting also makes up for chance in the samples, so it alone cannot make slices short. */
    double below_ns = ROUGH_BELOW_NS + MIN(estimator->length_bias_ns, 0);

    /* A group that hardly runs does not put the whole report in doubt. */
    return estimator->sources->mode == EFFECTIVE_BURST &&
           values[METRIC_CPU] > estimator->sources->duration_ns / 20 &&
           (double)values[METRIC_CPU] < (double)values[METRIC_SLICES] * below_ns;
}
