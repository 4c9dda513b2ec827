#include "capture/budget/actuator.h"

#include <sys/param.h>

#include "base/clock.h"

/* For how long the rates of a window stand in for those of poll periods that have none. */
#define EXTRAPOLATION_NS (8 * NS_PER_S)

/* The share of a poll period for which what was meant to be on throughout may have been off. Counts
 * are taken as they are, and gaps are scaled up. */
#define COUNTS_LAPSE_MAX 0.02
#define GAPS_LAPSE_MAX 0.25

static int64_t unless_spent_before(const struct duty_cycle *duty, int64_t end_ns)
{
    int64_t spent_ns = duty_cycle_spent_ns(duty);

    return spent_ns ? MIN(spent_ns, end_ns) : end_ns;
}

static bool has_lapsed(const struct duty_cycle *duty, const struct sources *sources, double share)
{
    int64_t lapse_ns = sources->end_ns - unless_spent_before(duty, sources->end_ns);

    return duty->is_constant && lapse_ns > HANDOVER_MAX_NS &&
           (double)lapse_ns > share * (double)sources->duration_ns;
}

void actuator_count_burst_time(struct governor *governor, int64_t end_ns)
{
    const struct target *target = governor->target;
    int64_t start_ns = MAX((int64_t)target->window.start_ns, governor->period_start_ns);

    if (!__atomic_load_n(&target->window.probing, __ATOMIC_ACQUIRE))
        end_ns = MIN(end_ns, (int64_t)target->window.end_ns);
    governor->sources.probed_ns += MAX(end_ns - start_ns, 0);
}

static void count_gap_time(struct governor *governor, int64_t end_ns)
{
    int64_t start_ns = MAX(governor->gaps_since_ns, governor->period_start_ns);

    governor->sources.gaps_ns +=
        MAX(unless_spent_before(&governor->switches, end_ns) - start_ns, 0);
}

/* Of a patch's cost, this much is always taken to be the target's own. */
#define OWN_PATCHING_NS (2 * NS_PER_MS)

/* The kernel's visits to other processes are paid for like the rest, but do not hold up the target.
 */
static void charge_patching(struct governor *governor, struct patch_price *price, size_t sites,
                            int64_t cpu_before_ns)
{
    int64_t cost_ns = patch_cost_ns(price, sites, thread_cpu_ns() - cpu_before_ns);

    governor->window_cost_ns += cost_ns;
    governor->sources.own_cost_ns +=
        MAX(cost_ns - (int64_t)sites * governor->visits_per_site_ns, MIN(cost_ns, OWN_PATCHING_NS));
}

int actuator_attach(struct governor *governor, struct probes *probes, size_t first,
                    enum site_choice choice, struct error *error)
{
    const struct runtime *runtime = governor->runtime;
    int64_t cpu_before_ns = thread_cpu_ns();
    int result = probes_attach(probes, runtime->sites.items + first, runtime->sites.count - first,
                               choice, error);

    charge_patching(governor, &probes->price, probes->last_added, cpu_before_ns);
    return result;
}

/* For each site, the kernel visits every process that maps the file, whichever the probe is for.
 * So that is timed with probes for the guard, which runs no such code. */
int64_t actuator_predict_patching_ns(struct governor *governor)
{
    const struct runtime *runtime = governor->runtime;
    struct probes *probes = &governor->dry_run;
    int64_t cpu_before_ns = thread_cpu_ns();
    struct error ignored;

    *probes = loader_probes(governor->loader, "empty_probe", guard_pid(governor->loader->guard));
    probes_attach(probes, runtime->sites.items, runtime->sites.count, SITES_ALL, &ignored);
    int64_t cost_ns =
        patch_cost_ns(&probes->price, probes->last_added, thread_cpu_ns() - cpu_before_ns);

    if (governor->target->news.has_lockless_hits && probes->last_added)
        governor->visits_per_site_ns = cost_ns / (int64_t)probes->last_added;
    return cost_ns;
}

/*
 * A child gets a copy of its parent's code, traps included. A single uprobe goes at its first hit
 * there, but one of a multi-uprobe link stays. Whenever any link on a site closes, the kernel takes
 * the trap out of each process for which no link is left: so one more is opened, and closed.
 */
void actuator_clean_children(struct governor *governor)
{
    enum site_choice staying = (governor->probes.is_constant ? SITES_HOT : 0) |
                               (governor->standing.links.count ? SITES_STEAL : 0) |
                               (governor->collector.links.count ? SITES_GC : 0);
    struct error ignored;

    if (!governor->cleaner.uses_multi_links || probes_are_closing(&governor->cleaner) ||
        !__atomic_exchange_n(&governor->target->news.has_forked, false, __ATOMIC_SEQ_CST))
        return;
    actuator_attach(governor, &governor->cleaner, 0, staying, &ignored);
    probes_detach(&governor->cleaner);
    governor->was_closing = true;
}

void actuator_count_watchpoints(struct governor *governor)
{
    struct watchpoint_counts news = watchpoints_take_counts(governor->watchpoints);
    int64_t cost_ns =
        news.interruptions * (governor->costs.sample_ns + governor->costs.watchpoint_switch_ns);

    governor->window_cost_ns += cost_ns;
    governor->sources.own_cost_ns += cost_ns;
    governor->sources.late_workers += news.late_workers;
}

int actuator_prepare_gaps(struct governor *governor, struct error *error)
{
    int64_t cpu_before_ns = thread_cpu_ns();

    if (governor->options.skips_gaps)
        return 0;
    if (hooks_prepare_gaps(&governor->loader->hooks, governor->target, error) < 0)
        return -1;
    charge_patching(governor, &governor->gaps_price, 1, cpu_before_ns);
    return 0;
}

int actuator_follow_gaps(struct governor *governor, bool on, struct error *error)
{
    int64_t cpu_before_ns = thread_cpu_ns();

    if (on == governor->has_gaps || governor->options.skips_gaps)
        return 0;
    if (hooks_follow_gaps(&governor->loader->hooks, governor->target, on, error) < 0)
        return -1;
    if (on)
        charge_patching(governor, &governor->gaps_price, 1, cpu_before_ns);
    governor->has_gaps = on;
    if (on)
        governor->gaps_since_ns = now_ns();
    loader_scan_threads(governor->loader, governor->target);
    /* The gaps that were open have gone on until this thread scan, so the window has too, unless
     * its allowance ran out. */
    if (!on)
        count_gap_time(governor, now_ns());
    return 0;
}

void actuator_begin_probing(struct governor *governor, enum probing probing, int64_t start_ns)
{
    struct target *target = governor->target;

    target->window.number++;
    target->window.start_ns = start_ns;
    __atomic_store_n(&target->window.probing, probing, __ATOMIC_SEQ_CST);
    loader_scan_threads(governor->loader, target);
}

int64_t actuator_end_probing(struct governor *governor)
{
    struct target *target = governor->target;

    if (__atomic_load_n(&target->window.probing, __ATOMIC_ACQUIRE)) {
        int64_t end_ns = unless_spent_before(&governor->probes, now_ns());

        end_ns = unless_spent_before(&governor->steals, end_ns);
        end_ns = unless_spent_before(&governor->switches, end_ns);
        target->window.end_ns = MAX(end_ns, (int64_t)target->window.start_ns);
        __atomic_store_n(&target->window.probing, PROBING_OFF, __ATOMIC_SEQ_CST);
    }
    probes_detach(&governor->hot);
    watchpoints_set_scope(governor->watchpoints, WATCHPOINTS_NONE);
    return (int64_t)target->window.end_ns;
}

static bool is_extrapolated(bool is_seen, int64_t *seen_ns, int64_t end_ns)
{
    if (is_seen)
        *seen_ns = end_ns;
    return !is_seen && *seen_ns && end_ns - *seen_ns < EXTRAPOLATION_NS;
}

void actuator_end_poll(struct governor *governor, int64_t end_ns, bool is_last)
{
    struct sources *sources = &governor->sources;
    int64_t start_ns = governor->period_start_ns;
    int64_t cpu_ns = process_cpu_ns(governor->runtime->process);

    actuator_count_watchpoints(governor);
    sources->end_ns = end_ns = MAX(end_ns, start_ns);
    sources->duration_ns = end_ns - start_ns;
    sources->abilities = governor->runtime->abilities;
    if (sources->mode == EFFECTIVE_EXACT)
        sources->probed_ns = sources->duration_ns;
    else if (governor->is_bursting)
        actuator_count_burst_time(governor, end_ns);
    if (governor->has_gaps)
        count_gap_time(governor, end_ns);
    sources->fiber_scan_ns = governor->scans.fiber_scan_ns;
    sources->counts_all_steals = governor->steals.is_constant;
    sources->misses_steals = has_lapsed(&governor->steals, sources, COUNTS_LAPSE_MAX);
    sources->is_blind |= has_lapsed(&governor->switches, sources, GAPS_LAPSE_MAX);
    sources->follows_gc =
        governor->gc.is_constant && !has_lapsed(&governor->gc, sources, COUNTS_LAPSE_MAX);
    sources->is_seeding = governor->scans.seed_at_ns != 0;
    if (cpu_ns < governor->period_cpu_ns) /* the process is gone */
        cpu_ns = governor->period_cpu_ns;
    sources->extrapolates_gaps =
        is_extrapolated(sources->gaps_ns > 0, &governor->saw_gaps_ns, end_ns) &&
        sources->mode != EFFECTIVE_EXACT && sources->abilities & SHOWS_CURRENT_FIBER;
    sources->extrapolates_steals =
        is_extrapolated(sources_saw_steals(sources), &governor->saw_steals_ns, end_ns) &&
        sources->mode == EFFECTIVE_BURST;
    /* A poll may cut off a sliver of a burst, which sees too little to go by. */
    bool saw_slices = sources->probed_ns > (int64_t)governor->target->settings.burst_ns / 4;
    sources->extrapolates_slices = is_extrapolated(saw_slices, &governor->saw_slices_ns, end_ns) &&
                                   sources->mode == EFFECTIVE_BURST;
    sources->cpu_ns = cpu_ns - governor->period_cpu_ns;
    sources->basis_ns =
        MAX(sources->cpu_ns, (int64_t)(governor->least_cores * (double)sources->duration_ns));

    governor->target->settings.polled_ns = end_ns;
    reader_poll(governor->reader, sources, is_last);
    sources->probed_ns = sources->gaps_ns = sources->own_cost_ns = governor->scans.fiber_scan_ns =
        0;
    sources->late_workers = 0;
    sources->is_blind = false;
    governor->period_start_ns = end_ns;
    governor->period_cpu_ns = cpu_ns;
}

int actuator_keep_steals(struct governor *governor, struct error *error)
{
    if (governor->steals.is_constant)
        return 0;
    duty_cycle_reset(&governor->steals);
    duty_cycle_go_constant(&governor->steals, governor->budget, now_ns());
    return actuator_attach(governor, &governor->standing, 0, SITES_STEAL, error);
}

int actuator_keep_gc(struct governor *governor, struct error *error)
{
    if (governor->gc.is_constant)
        return 0;
    duty_cycle_reset(&governor->gc);
    duty_cycle_go_constant(&governor->gc, governor->budget, now_ns());
    if (actuator_attach(governor, &governor->collector, 0, SITES_GC, error) < 0)
        return -1;
    reader_follow_gc(governor->reader, true);
    return 0;
}

void actuator_detach_gc(struct governor *governor)
{
    reader_follow_gc(governor->reader, false);
    probes_detach(&governor->collector);
}
