#include "capture/budget/review.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/random.h"
#include "capture/budget/actuator.h"

#define SAMPLES_SHARE_MAX 0.4 /* of the budget */

#define CALM_CORES 0.05
#define IDLE_AFTER_NS NS_PER_S

static double quota_cores(const struct target *target)
{
    return (double)(target->news.quota ?: QUOTA_ONE_CORE) / QUOTA_ONE_CORE;
}

double review_least_cores(const struct target *target)
{
    return budget_base_cores(0, quota_cores(target));
}

bool review_finds_nearly_idle(const struct governor *governor)
{
    return loader_is_shared(governor->loader) && governor->calm_ns >= IDLE_AFTER_NS;
}

int64_t review_sample_period_ns(const struct governor_options *options, int64_t price_ns)
{
    int64_t asked_ns = NS_PER_S / options->frequency_hz;
    int64_t affordable_ns = (int64_t)((double)price_ns / (options->budget * SAMPLES_SHARE_MAX));

    return options->keeps_frequency ? asked_ns : MAX(asked_ns, MIN(affordable_ns, NS_PER_S / 10));
}

/* What a sample costs depends on the runtime and its queues, so it is known only in the target. */
static void review_sample_rate(struct governor *governor)
{
    int64_t *period_ns = &governor->sample_period_ns;
    int64_t wanted_ns =
        review_sample_period_ns(&governor->options, (int64_t)governor->target->prices.sample_ns);

    if (governor->state == STATE_EXACT || llabs(wanted_ns - *period_ns) < *period_ns / 10)
        return;
    *period_ns = wanted_ns;
    actuator_sample(governor, false, &(struct error){0});
}

void review_budget(struct governor *governor, double cores)
{
    struct target *target = governor->target;
    double period_ns = (double)target->settings.sample_period_ns;

    governor->usage = (struct usage){
        cores, quota_cores(target),
        target->settings.is_sampled ? (double)target->prices.sample_ns / period_ns : 0};
    budget_review(&governor->budget, governor->usage, now_ns());
    target->settings.wants_quota = true;
}

void review_run(struct governor *governor, int64_t time_ns)
{
    int64_t cpu_ns = process_cpu_ns(governor->runtime->process);
    int64_t elapsed_ns = MAX(time_ns - governor->reviewed_ns, 1);
    double cores = (double)MAX(cpu_ns - governor->reviewed_cpu_ns, 0) / (double)elapsed_ns;

    governor->calm_ns = cores < CALM_CORES ? governor->calm_ns + elapsed_ns : 0;
    governor->reviewed_ns = time_ns;
    governor->reviewed_cpu_ns = cpu_ns;
    governor->scans.is_nearly_idle = review_finds_nearly_idle(governor);
    review_budget(governor, cores);
    /* A target that is probed exactly rings the doorbell when it turns busy. */
    bool is_relaxed = loader_is_shared(governor->loader) && governor->state == STATE_EXACT;
    int64_t every_ns =
        REVIEW_EVERY_NS * (is_relaxed ? 2 : 1) * (review_finds_nearly_idle(governor) ? 2 : 1);
    governor->review_at_ns = time_ns + random_near(every_ns, 0.2);
    calibrate_in_target(&governor->costs, governor->target);
    review_sample_rate(governor);
    /* Each poll has a thread scan too. */
    if (!review_finds_nearly_idle(governor))
        loader_scan_threads(governor->loader, governor->target);
    actuator_clean_children(governor);
    guard_keep_alive(governor->loader->guard);
}
