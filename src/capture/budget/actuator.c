#include "capture/budget/actuator.h"

#include <sys/param.h>

#include "base/clock.h"

#define EXACT_SAMPLING_DIVISOR 3

/* The share of a poll period for which a constant source may have been off, and still count. */
#define LAPSE_SHARE_MAX 0.02

static int64_t unless_spent_before(const struct governor *governor, enum cost_source source,
                                   int64_t end_ns)
{
    int64_t spent_ns = budget_spent_ns(&governor->budget, source);

    return spent_ns ? MIN(spent_ns, end_ns) : end_ns;
}

/* Of a patch's cost, this much is always taken to be the target's own. */
#define OWN_PATCHING_NS (2 * NS_PER_MS)

/* The kernel's visits to other processes are paid for like the rest, but do not hold up the target.
 */
static void charge_patching(struct governor *governor, struct patch_price *price, size_t sites,
                            int64_t cpu_before_ns)
{
    int64_t cost_ns = patch_cost_ns(price, sites, thread_cpu_ns() - cpu_before_ns);

    budget_charge(&governor->budget, cost_ns);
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
    enum site_choice staying = (governor->state == STATE_EXACT ? SITES_HOT : 0) |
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

static void count_watchpoints(struct governor *governor)
{
    struct watchpoint_counts news = watchpoints_take_counts(governor->watchpoints);
    int64_t cost_ns =
        news.interruptions * (governor->costs.sample_ns + governor->costs.watchpoint_switch_ns);

    budget_charge(&governor->budget, cost_ns);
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
        governor->sources.gaps_ns = MAX(
            unless_spent_before(governor, COST_SWITCHES, now_ns()) - governor->gaps_since_ns, 0);
    return 0;
}

int actuator_sample(struct governor *governor, bool is_exact, struct error *error)
{
    int64_t period_ns = governor->sample_period_ns * (is_exact ? EXACT_SAMPLING_DIVISOR : 1);
    bool has_use = !is_exact || governor->runtime->abilities & SHOWS_QUEUES ||
                   governor->target->settings.preempts;

    if (governor->options.skips_samples)
        return 0;
    return hooks_sample(&governor->loader->hooks, governor->target, has_use ? period_ns : 0, error);
}

int actuator_keep(struct governor *governor, enum cost_source source, struct error *error)
{
    if (budget_is_constant(&governor->budget, source))
        return 0;
    budget_keep(&governor->budget, source, now_ns());
    switch (source) {
    case COST_PROBES:
        return actuator_attach(governor, &governor->hot, 0, SITES_HOT, error);
    case COST_STEAL_PROBES:
        return actuator_attach(governor, &governor->standing, 0, SITES_STEAL, error);
    case COST_GC_PROBES:
        if (actuator_attach(governor, &governor->collector, 0, SITES_GC, error) < 0)
            return -1;
        reader_follow_gc(governor->reader, true);
        return 0;
    default:
        return actuator_follow_gaps(governor, true, error);
    }
}

void actuator_take_off(struct governor *governor, enum cost_source source)
{
    struct error ignored;

    if (source == COST_STEAL_PROBES) {
        probes_detach(&governor->standing);
    } else if (source == COST_GC_PROBES) {
        reader_follow_gc(governor->reader, false);
        probes_detach(&governor->collector);
    } else {
        actuator_end_probing(governor);
    }
    if (source == COST_SWITCHES)
        actuator_follow_gaps(governor, false, &ignored);
}

void actuator_begin_probing(struct governor *governor, enum probing probing, int64_t start_ns)
{
    struct target *target = governor->target;

    target->window.number++;
    target->window.start_ns = start_ns;
    __atomic_store_n(&target->window.probing, probing, __ATOMIC_SEQ_CST);
    /* If they ran out while they went on, the guard has them, and no slice would seem to end. */
    if (budget_spent_ns(&governor->budget, COST_PROBES))
        target_end_probing(target, start_ns);
    loader_scan_threads(governor->loader, target);
}

int64_t actuator_end_probing(struct governor *governor)
{
    struct target *target = governor->target;

    if (__atomic_load_n(&target->window.probing, __ATOMIC_ACQUIRE)) {
        int64_t end_ns = unless_spent_before(governor, COST_PROBES, now_ns());

        end_ns = unless_spent_before(governor, COST_STEAL_PROBES, end_ns);
        end_ns = unless_spent_before(governor, COST_SWITCHES, end_ns);
        target_end_probing(target, MAX(end_ns, (int64_t)target->window.start_ns));
    }
    probes_detach(&governor->hot);
    watchpoints_set_scope(governor->watchpoints, WATCHPOINTS_NONE);
    return (int64_t)target->window.end_ns;
}

static bool was_on_throughout(const struct governor *governor, enum cost_source source)
{
    const struct sources *sources = &governor->sources;
    int64_t lapse_ns = sources->end_ns - unless_spent_before(governor, source, sources->end_ns);

    return budget_is_constant(&governor->budget, source) &&
           (lapse_ns <= HANDOVER_MAX_NS ||
            (double)lapse_ns <= LAPSE_SHARE_MAX * (double)sources->duration_ns);
}

static enum source_state state_of(const struct governor *governor, enum cost_source source)
{
    if (!budget_is_constant(&governor->budget, source))
        return SOURCE_IN_WINDOWS;
    return was_on_throughout(governor, source) ? SOURCE_CONSTANT : SOURCE_LAPSED;
}

int64_t actuator_own_cpu_ns(const struct governor *governor)
{
    clockid_t guard;

    return clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) +
           (clock_getcpuclockid(guard_pid(governor->loader->guard), &guard) ? 0
                                                                            : clock_read_ns(guard));
}

/* Only some samples come upon a queue that cannot be read, so one of them counts for a while. */
static unsigned abilities_now(const struct governor *governor)
{
    int64_t unread_ns = (int64_t)governor->target->news.unread_queue_ns;
    bool has_unread = unread_ns && unread_ns + 5 * NS_PER_S > governor->period_start_ns;

    return governor->runtime->abilities & ~(has_unread ? SHOWS_QUEUES : 0);
}

void actuator_end_poll(struct governor *governor, int64_t end_ns, enum poll_kind kind)
{
    struct sources *sources = &governor->sources;
    /* That of a process which is gone reads as 0. */
    int64_t cpu_ns = MAX(process_cpu_ns(governor->runtime->process), governor->period_cpu_ns);
    int64_t own_cpu_ns = MAX(actuator_own_cpu_ns(governor), governor->period_own_cpu_ns);

    count_watchpoints(governor);
    sources->own_cpu_ns = own_cpu_ns - governor->period_own_cpu_ns;
    governor->period_own_cpu_ns = own_cpu_ns;
    sources->end_ns = end_ns = MAX(end_ns, governor->period_start_ns);
    sources->duration_ns = end_ns - governor->period_start_ns;
    sources->abilities = abilities_now(governor);
    sources->mode = governor->state == STATE_EXACT        ? EFFECTIVE_EXACT
                    : governor->options.mode == MODE_AUTO ? EFFECTIVE_BURST
                                                          : EFFECTIVE_SAMPLE;
    if (sources->mode == EFFECTIVE_EXACT)
        sources->probed_ns = sources->duration_ns;
    sources->gaps = state_of(governor, COST_SWITCHES);
    sources->steals = state_of(governor, COST_STEAL_PROBES);
    sources->follows_gc = was_on_throughout(governor, COST_GC_PROBES);
    int64_t time_ns = now_ns();
    sources->is_gc_stale =
        time_ns - unless_spent_before(governor, COST_GC_PROBES, time_ns) > HANDOVER_MAX_NS;
    if (sources->gaps == SOURCE_LAPSED) {
        /* The probes stop with the hooks, but samples go on. */
        sources->is_blind |= sources->mode == EFFECTIVE_EXACT;
        sources->lapse_ns =
            MIN(end_ns - budget_spent_ns(&governor->budget, COST_SWITCHES), sources->duration_ns);
    }
    sources->fiber_scans = governor->scans.fiber_scans;
    sources->fiber_scan_ns = governor->scans.fiber_scan_ns;
    sources->is_seeding = governor->scans.seed_at_ns != 0;
    sources->is_sampled = governor->target->settings.is_sampled;
    sources->sample_period_ns = sources->is_sampled && sources->mode != EFFECTIVE_EXACT
                                    ? (int64_t)governor->target->settings.sample_period_ns
                                    : governor->sample_period_ns;
    sources->sample_cost_ns = (int64_t)governor->target->prices.sample_ns;
    sources->offcpu_period_ns = governor->offcpu_scans.due_ns - governor->offcpu_scans.last_ns;
    sources->cpu_ns = cpu_ns - governor->period_cpu_ns;
    sources->basis_ns =
        MAX(sources->cpu_ns, (int64_t)(budget_base_cores(0, governor->usage.quota_cores) *
                                       (double)sources->duration_ns));

    governor->target->settings.polled_ns = end_ns;
    reader_poll(governor->reader, sources, kind);
    *sources = (struct sources){.exact_end_ns = sources->exact_end_ns};
    governor->scans.fiber_scans = governor->scans.fiber_scan_ns = 0;
    governor->period_start_ns = end_ns;
    governor->period_cpu_ns = cpu_ns;
    if (kind != POLL_WINDOW)
        governor->full_poll_ns = end_ns;
}
