#include "capture/budget/budget.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"

#define FLOOR_CORES 0.25

/* Shares of the budget. The part that is not spent on average is there for a second in which the
 * token bucket is emptied. */
#define SPENT_SHARE 0.65
#define WINDOWS_SHARE_MIN 0.1
#define EARNED_SHARE_MIN 0.22 /* however dear the samples that the user has asked for */

/* What may be spent in one go, as the time in which the budget of a whole core earns it. So a
 * nearly idle target can have a pulse of work, and stay in exact mode. */
#define WINDOW_NS (70 * NS_PER_MS)
static const int64_t depths_ns[COST_SOURCES] = {
    [COST_PROBES] = 150 * NS_PER_MS,
    [COST_GC_PROBES] = 190 * NS_PER_MS,
    [COST_STEAL_PROBES] = 230 * NS_PER_MS,
    [COST_SWITCHES] = 300 * NS_PER_MS,
};
static const double window_weights[COST_SOURCES] = {
    [COST_PROBES] = 6, [COST_STEAL_PROBES] = 2, [COST_SWITCHES] = 3};

/* A quiet window costs at most this share of what the token bucket earns meanwhile. */
#define QUIET_SHARE 0.6
#define QUIET_WINDOWS_MIN 2
#define QUIET_WINDOWS_MAX 16
#define LASTING_NS (3 * NS_PER_S)

double budget_base_cores(double cores, double quota_cores)
{
    return fmax(cores, fmin(quota_cores, FLOOR_CORES));
}

static void settle(struct budget *budget, int64_t now_ns)
{
    uint64_t total_ns = 0;

    for (enum cost_source source = 0; source < COST_SOURCES; source++)
        total_ns += budget->bucket->meters[source].total_ns;
    budget->savings_ns += budget->earning * (double)(now_ns - budget->settled_ns) -
                          (double)(total_ns - budget->settled_total_ns);
    budget->savings_ns = fmin(budget->savings_ns, 1.5 * budget->window_ns);
    budget->settled_ns = now_ns;
    budget->settled_total_ns = total_ns;
}

void budget_review(struct budget *budget, struct usage usage, int64_t now_ns)
{
    double allowed = budget->share * budget_base_cores(usage.cores, usage.quota_cores);
    double at_once = budget->share * fmax(usage.cores, usage.quota_cores);

    settle(budget, now_ns);
    if (budget->share == 0)
        return;
    budget->earning =
        fmax(allowed * SPENT_SHARE - usage.sample_cost * usage.cores, allowed * EARNED_SHARE_MIN);
    budget->window_ns = at_once * WINDOW_NS;

    double ns_per_token = ceil(1 / (budget->earning - allowed * WINDOWS_SHARE_MIN));
    int64_t ahead_ns = MAX((int64_t)budget->bucket->due_ns - now_ns, 0);
    /* What has been drawn keeps its size at the new rate. */
    if (budget->bucket->ns_per_token)
        budget->bucket->due_ns = now_ns + llround((double)ahead_ns * ns_per_token /
                                                  (double)budget->bucket->ns_per_token);
    budget->bucket->ns_per_token = (uint64_t)ns_per_token;
    for (enum cost_source source = 0; source < COST_SOURCES; source++)
        budget->bucket->meters[source].depth_ns =
            (uint64_t)(at_once * (double)depths_ns[source] * ns_per_token);
}

void budget_charge(struct budget *budget, int64_t cost_ns)
{
    budget->savings_ns -= (double)cost_ns;
}

int64_t budget_window_at_ns(const struct budget *budget)
{
    return budget->settled_ns +
           (int64_t)(fmax(budget->window_ns - budget->savings_ns, 0) / budget->earning);
}

void budget_reset(struct budget *budget, enum cost_source source)
{
    __atomic_store_n(&budget->bucket->meters[source].spent_ns, 0, __ATOMIC_SEQ_CST);
}

void budget_keep(struct budget *budget, enum cost_source source, int64_t now_ns)
{
    budget_reset(budget, source);
    budget->bucket->meters[source].is_constant = true;
    budget->history[source].since_ns = now_ns;
}

void budget_shed(struct budget *budget, enum cost_source source, int64_t now_ns)
{
    struct source_history *history = &budget->history[source];
    bool lasted = now_ns - history->since_ns > LASTING_NS || history->quiet_needed == 0;

    /* What was drawn in one go comes out of the share that is not spent on average. */
    settle(budget, now_ns);
    if (lasted && budget->savings_ns < 0)
        budget->savings_ns =
            fmin(budget->savings_ns + budget->window_ns * (double)depths_ns[source] / WINDOW_NS, 0);
    budget->bucket->meters[source].is_constant = false;
    history->quiet_windows = 0;
    history->quiet_needed =
        lasted ? QUIET_WINDOWS_MIN : MIN(history->quiet_needed * 2, QUIET_WINDOWS_MAX);
}

void budget_open(struct budget *budget, unsigned sources, int64_t now_ns)
{
    double weights = 0;

    for (enum cost_source source = 0; source < COST_SOURCES; source++)
        weights += sources & SOURCE_BIT(source) ? window_weights[source] : 0;
    for (enum cost_source source = 0; source < COST_SOURCES; source++) {
        struct cost_meter *meter = &budget->bucket->meters[source];

        if (!(sources & SOURCE_BIT(source)))
            continue;
        budget->history[source].since_ns = now_ns;
        budget->history[source].total_at_open_ns = meter->total_ns;
        meter->limit_ns =
            meter->total_ns + (uint64_t)ceil(budget->window_ns * window_weights[source] / weights);
    }
}

void budget_close(struct budget *budget, enum cost_source source, int64_t now_ns)
{
    struct cost_meter *meter = &budget->bucket->meters[source];
    struct source_history *history = &budget->history[source];
    double drawn_ns = (double)(meter->total_ns - history->total_at_open_ns) *
                      (double)budget->bucket->ns_per_token;

    meter->limit_ns = 0;
    history->quiet_windows = drawn_ns <= (double)(now_ns - history->since_ns) * QUIET_SHARE
                                 ? history->quiet_windows + 1
                                 : 0;
}

bool budget_is_quiet(const struct budget *budget, enum cost_source source)
{
    return budget->history[source].quiet_windows >= budget->history[source].quiet_needed;
}
