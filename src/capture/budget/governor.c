#include "capture/budget/governor.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/random.h"
#include "capture/budget/actuator.h"
#include "capture/budget/review.h"

/* Rows of finished fibers go back at a poll, so there is one this often whatever the interval. */
#define POLL_EVERY_NS (1100 * NS_PER_MS)
#define SLACK_NS (50 * NS_PER_MS)

/* By then the kernel has let go of the last window's link. */
#define PAUSE_MIN_NS (150 * NS_PER_MS)
#define WINDOW_MAX_NS (40 * NS_PER_MS)
#define QUOTA_PERIOD_NS (100 * NS_PER_MS) /* the usual one */

/* Attaching at the start may cost what the budget of one core earns in this time. */
#define START_CREDIT_NS (500 * NS_PER_MS)

#define PROBE_SOURCES \
    (SOURCE_BIT(COST_PROBES) | SOURCE_BIT(COST_STEAL_PROBES) | SOURCE_BIT(COST_GC_PROBES))

#define each_source(source, set)                                       \
    for (enum cost_source source = 0; source < COST_SOURCES; source++) \
        if ((set)&SOURCE_BIT(source))

static unsigned constant_sources(const struct governor *governor)
{
    unsigned sources = 0;

    each_source(source, ~0U) sources |=
        budget_is_constant(&governor->budget, source) ? SOURCE_BIT(source) : 0;
    return sources;
}

static unsigned windowed_sources(const struct governor *governor)
{
    return ~constant_sources(governor) &
           ((governor->options.mode == MODE_AUTO ? PROBE_SOURCES : 0) |
            (governor->options.skips_gaps ? 0 : SOURCE_BIT(COST_SWITCHES)));
}

static unsigned spent_among(const struct governor *governor, unsigned sources)
{
    each_source(source, sources) sources &=
        budget_spent_ns(&governor->budget, source) ? ~0U : ~SOURCE_BIT(source);
    return sources;
}

static void end_poll_now(struct governor *governor, enum poll_kind kind)
{
    const struct target *target = governor->target;

    if (kind != POLL_WINDOW)
        periodic_scans_catch_up(&governor->scans, now_ns());
    loader_scan_threads(governor->loader, target);
    actuator_end_poll(governor, (int64_t)target->news.ended_ns ?: now_ns(), kind);
}

/* Once all is attached, or the first poll period would have gaps from before its start. */
static int start_clock(struct governor *governor, struct error *error)
{
    int64_t start_ns = now_ns();

    if (actuator_keep(governor, COST_SWITCHES, error) < 0)
        return -1;
    reader_skip_history(governor->reader);
    governor->period_own_cpu_ns = actuator_own_cpu_ns(governor);
    governor->period_start_ns = governor->full_poll_ns = governor->sources.exact_end_ns = start_ns;
    return 0;
}

/* The poll period before has been ended, or this is the start. */
static int enter_exact(struct governor *governor, struct error *error)
{
    if (actuator_keep(governor, COST_STEAL_PROBES, error) < 0 ||
        actuator_keep(governor, COST_GC_PROBES, error) < 0 ||
        actuator_keep(governor, COST_PROBES, error) < 0)
        return -1;
    watchpoints_set_scope(governor->watchpoints, WATCHPOINTS_ALL);
    if (!governor->period_start_ns && start_clock(governor, error) < 0)
        return -1;

    int64_t start_ns = now_ns();
    governor->state = STATE_EXACT;
    governor->sources.exact_end_ns = 0;
    actuator_begin_probing(governor, PROBING_EXACT, start_ns);
    periodic_scans_begin_exact(&governor->scans, start_ns);
    /* Exact mode needs no timer. Without one, the figures that only samples give are null. */
    actuator_sample(governor, true, &(struct error){0});
    return 0;
}

static int enter_sampling(struct governor *governor, struct error *error)
{
    governor->state = STATE_SAMPLING;
    governor->last_window_ns = now_ns();
    governor->window_at_ns = governor->last_window_ns + PAUSE_MIN_NS;
    governor->review_at_ns = MIN(governor->review_at_ns, governor->window_at_ns);
    periodic_scans_begin_sampling(&governor->scans, governor->last_window_ns);
    return actuator_sample(governor, false, error);
}

/* A window has a burst of probes, or the scheduler hooks, or both. A collection is too long for
 * one, so the collector's probes stay off, and are tried again after some windows. */
static int open_window(struct governor *governor, unsigned sources, struct error *error)
{
    bool has_steals = sources & SOURCE_BIT(COST_STEAL_PROBES);

    each_source(source, sources) budget_reset(&governor->budget, source);
    if (sources & SOURCE_BIT(COST_SWITCHES) && actuator_follow_gaps(governor, true, error) < 0)
        return -1;
    if (sources & SOURCE_BIT(COST_PROBES)) {
        if (actuator_attach(governor, &governor->hot, 0,
                            SITES_BURST | (has_steals ? SITES_STEAL : 0), error) < 0)
            return -1;
        watchpoints_set_scope(governor->watchpoints, WATCHPOINTS_WORKERS);
    }

    int64_t start_ns = now_ns();
    governor->state = STATE_BURST;
    governor->open_sources = sources;
    governor->sources.window_weight_ns = start_ns - governor->last_window_ns;
    governor->last_window_ns = start_ns;
    /* A window that fell wholly in a quota's pause would see nothing, and take that for calm. */
    governor->window_at_ns =
        start_ns + WINDOW_MAX_NS + (int64_t)((1 - governor->usage.quota_cores) * QUOTA_PERIOD_NS);
    budget_open(&governor->budget, sources, start_ns);
    if (sources & SOURCE_BIT(COST_PROBES))
        actuator_begin_probing(governor, PROBING_BURST, start_ns);
    return 0;
}

static void end_burst(struct governor *governor)
{
    struct target *target = governor->target;

    if (!(governor->open_sources & SOURCE_BIT(COST_PROBES)))
        return;

    int64_t end_ns = actuator_end_probing(governor);
    governor->sources.probed_ns = end_ns - (int64_t)target->window.start_ns;
    target->settings.burst_ns = (target->settings.burst_ns + governor->sources.probed_ns) / 2;
    each_source(source, governor->open_sources & PROBE_SOURCES)
        budget_close(&governor->budget, source, end_ns);
    governor->open_sources &= ~PROBE_SOURCES;
    loader_scan_threads(governor->loader, target);
}

/* Call it before a poll. */
static void close_window(struct governor *governor)
{
    if (governor->state != STATE_BURST)
        return;
    end_burst(governor);
    if (governor->open_sources) {
        actuator_take_off(governor, COST_SWITCHES);
        budget_close(&governor->budget, COST_SWITCHES,
                     governor->gaps_since_ns + governor->sources.gaps_ns);
    }
    governor->open_sources = 0;
    governor->state = STATE_SAMPLING;
    budget_review(&governor->budget, governor->usage, now_ns());

    /* The jitter keeps windows from following the target's own rhythm. */
    int64_t pause_ns = MAX(budget_window_at_ns(&governor->budget) - now_ns(), PAUSE_MIN_NS);
    governor->window_at_ns = now_ns() + pause_ns + random_near(pause_ns / 8, 1);
}

/* The scheduler hooks go on after a burst, so that they also see the target undisturbed. */
static void close_window_if_over(struct governor *governor)
{
    unsigned spent = spent_among(governor, governor->open_sources);

    if (spent & PROBE_SOURCES)
        end_burst(governor);
    if (governor->open_sources && !(spent & ~PROBE_SOURCES) && now_ns() < governor->window_at_ns)
        return;
    close_window(governor);
    end_poll_now(governor, POLL_WINDOW);
}

/* Takes constant sources off. Exact mode needs all but the collector's probes. */
static int shed(struct governor *governor, unsigned sources, struct error *error)
{
    bool leaves_exact = governor->state == STATE_EXACT && sources & ~SOURCE_BIT(COST_GC_PROBES);

    if (!sources)
        return 0;
    close_window(governor);
    sources |= leaves_exact ? SOURCE_BIT(COST_PROBES) : 0;
    each_source(source, sources) actuator_take_off(governor, source);

    int64_t end_ns = leaves_exact ? (int64_t)governor->target->window.end_ns : now_ns();
    if (leaves_exact)
        governor->sources.exact_end_ns = end_ns;
    loader_scan_threads(governor->loader, governor->target);
    actuator_end_poll(governor, end_ns, POLL_FULL);
    bool has_lapsed = now_ns() - end_ns > HANDOVER_MAX_NS;
    each_source(source, sources) budget_shed(&governor->budget, source, now_ns());
    if (!leaves_exact)
        return 0;

    if (enter_sampling(governor, error) < 0)
        return -1;
    governor->sources.is_blind = has_lapsed;
    if (has_lapsed)
        end_poll_now(governor, POLL_FULL);
    return 0;
}

/* Between windows: makes constant what has become quiet, and opens a window for the rest. */
static int next_window(struct governor *governor, struct error *error)
{
    /* Probes that are on keep working, but a new burst would see nothing and take it for calm. */
    if (governor->options.mode == MODE_AUTO && !governor->watchpoints &&
        process_has_lost_main_thread(governor->runtime->process)) {
        end_poll_now(governor, POLL_FULL);
        governor->options.mode = MODE_SAMPLE;
    }

    unsigned sources = windowed_sources(governor), quiet = 0;
    budget_review(&governor->budget, governor->usage, now_ns());
    governor->window_at_ns = budget_window_at_ns(&governor->budget);
    if (!sources || governor->window_at_ns > now_ns() || governor_is_closing(governor)) {
        governor->window_at_ns = MAX(governor->window_at_ns, now_ns()) +
                                 random_near(PAUSE_MIN_NS / 2, 1) * (sources ? 1 : 8);
        return 0;
    }
    each_source(source, sources) quiet |=
        budget_is_quiet(&governor->budget, source) ? SOURCE_BIT(source) : 0;
    if (sources & ~quiet & ~SOURCE_BIT(COST_GC_PROBES) ||
        periodic_scans_list_is_long(&governor->scans))
        quiet &= ~SOURCE_BIT(COST_PROBES);
    if (quiet)
        end_poll_now(governor, POLL_FULL);
    each_source(source, quiet & ~SOURCE_BIT(COST_PROBES))
    {
        if (actuator_keep(governor, source, error) < 0)
            return -1;
    }
    if (quiet & SOURCE_BIT(COST_PROBES))
        return enter_exact(governor, error);
    return sources & ~quiet ? open_window(governor, sources & ~quiet, error) : 0;
}

int governor_give_up_probes(struct governor *governor, const struct error *failure,
                            struct error *error)
{
    if (governor->options.mode == MODE_SAMPLE)
        return 0;
    if (governor->options.mode == MODE_EXACT) {
        *error = *failure;
        return -1;
    }
    notice("only sampling: %s", failure->message);
    governor->sources.late_workers++;
    governor_poll(governor, false);
    governor->options.mode = MODE_SAMPLE;
    return shed(governor, constant_sources(governor) & PROBE_SOURCES, error);
}

/* With one thread unwatched, no count would be right. */
static int give_up_watchpoints_if_failed(struct governor *governor, struct error *error)
{
    const struct error *failure = watchpoints_failure(governor->watchpoints);

    return failure ? governor_give_up_probes(governor, failure, error) : 0;
}

/* When any link on a site closes, the kernel keeps the trap only in processes that another link's
 * filter matches. None matches a process whose main thread has exited. */
static int give_up_probes_if_removed(struct governor *governor, struct error *error)
{
    static const struct error removed = {
        .status = STATUS_NO_RUNTIME,
        .message = "the target's main thread has exited, so the kernel has removed the probes"};

    if (!governor->was_closing)
        return 0;
    governor->was_closing =
        probes_are_closing(&governor->dry_run) || probes_are_closing(&governor->cleaner);
    if (governor->state != STATE_EXACT || !process_has_lost_main_thread(governor->runtime->process))
        return 0;
    governor->sources.is_blind = true;
    return governor_give_up_probes(governor, &removed, error);
}

static int shed_what_is_spent(struct governor *governor, struct error *error)
{
    return shed(governor, spent_among(governor, constant_sources(governor)), error);
}

/* The work between windows. Returns when more is due. */
static int64_t run_periodic_work(struct governor *governor)
{
    struct target *target = governor->target;
    bool wants_offcpu_scans =
        target->settings.is_sampled && target->settings.is_readable &&
        !governor->options.skips_gaps &&
        (target->settings.shows_queues || !budget_is_constant(&governor->budget, COST_SWITCHES));

    if (target->news.has_forked)
        governor->review_at_ns = MIN(governor->review_at_ns, now_ns() + REVIEW_EVERY_NS);
    if (now_ns() >= governor->review_at_ns)
        review_run(governor, now_ns());
    if (now_ns() - governor->full_poll_ns >= POLL_EVERY_NS)
        end_poll_now(governor, POLL_FULL);

    int64_t scan_at_ns = periodic_scans_run(&governor->scans, now_ns());
    int64_t offcpu_at_ns = offcpu_scans_run(&governor->offcpu_scans, governor->loader, target,
                                            wants_offcpu_scans, review_finds_nearly_idle(governor));
    int64_t jitter_at_ns = hooks_jitter_samples(&governor->loader->hooks);
    int64_t next_ns = MIN(governor->review_at_ns, scan_at_ns);
    if (target->settings.is_sampled && !review_finds_nearly_idle(governor))
        next_ns = MIN(next_ns, jitter_at_ns);
    /* Waking up is much of our own cost, so the rest waits for the next off-CPU scan if it can. */
    return offcpu_at_ns - SLACK_NS < next_ns && !governor->scans.is_surveying ? offcpu_at_ns
                                                                              : next_ns;
}

int governor_serve(struct governor *governor, int64_t *next_ns, struct error *error)
{
    int64_t watchpoints_due_ns = watchpoints_update(governor->watchpoints);

    if (give_up_watchpoints_if_failed(governor, error) < 0 ||
        give_up_probes_if_removed(governor, error) < 0 || shed_what_is_spent(governor, error) < 0)
        return -1;
    if (governor->state == STATE_SAMPLING && now_ns() >= governor->window_at_ns &&
        next_window(governor, error) < 0)
        return -1;
    if (governor->state == STATE_BURST)
        close_window_if_over(governor);

    *next_ns = governor->state == STATE_EXACT ? watchpoints_due_ns : governor->window_at_ns;
    /* Nothing else may hold up the end of a window, or take a CPU from the target in one. */
    if (governor->state != STATE_BURST) {
        int64_t due_ns = run_periodic_work(governor);

        *next_ns = MIN(*next_ns, due_ns);
    }
    return 0;
}

int64_t governor_poll(struct governor *governor, bool is_last)
{
    /* A source may have run out long before the end, if we were stopped or stuck. */
    if (is_last)
        shed_what_is_spent(governor, &(struct error){0});
    close_window(governor);
    end_poll_now(governor, is_last ? POLL_LAST : POLL_FULL);
    return governor->period_start_ns;
}

bool governor_is_in_window(const struct governor *governor)
{
    return governor->state == STATE_BURST;
}

int governor_add_sites(struct governor *governor, size_t first, struct error *error)
{
    if (budget_is_constant(&governor->budget, COST_STEAL_PROBES) &&
        actuator_attach(governor, &governor->standing, first, SITES_STEAL, error) < 0)
        return -1;
    if (budget_is_constant(&governor->budget, COST_GC_PROBES) &&
        actuator_attach(governor, &governor->collector, first, SITES_GC, error) < 0)
        return -1;
    if (governor->state != STATE_EXACT)
        return 0;
    return actuator_attach(governor, &governor->hot, first, SITES_HOT, error);
}

static int begin(struct governor *governor, struct error *error)
{
    enum mode mode = governor->options.mode;

    if (actuator_prepare_gaps(governor, error) < 0)
        return -1;
    /* Only enrolled threads are watched and sampled. */
    governor->target->settings.wants_quota = true;
    loader_scan_threads(governor->loader, governor->target);
    review_budget(governor, 0);

    /* Where hundreds of processes run the same file, the first probes are saved up for. A process
     * that is held does not run while they go on. */
    int64_t credit_ns = (int64_t)(governor->options.budget * START_CREDIT_NS);
    int64_t price_ns = mode == MODE_AUTO && !governor->target->settings.holds
                           ? actuator_predict_patching_ns(governor)
                           : 0;
    if (mode == MODE_SAMPLE || price_ns > credit_ns ||
        (mode == MODE_AUTO && periodic_scans_list_is_long(&governor->scans))) {
        budget_shed(&governor->budget, COST_PROBES, now_ns());
        governor->budget.savings_ns = (double)-price_ns;
        return start_clock(governor, error) ?: enter_sampling(governor, error);
    }

    /* A busy target empties the token bucket within moments. The credit pays for that too. */
    if (enter_exact(governor, error) < 0)
        return -1;
    governor->budget.savings_ns = 1.5 * governor->budget.window_ns;
    return give_up_watchpoints_if_failed(governor, error);
}

struct governor *governor_start(const struct governor_options *options, const struct costs *costs,
                                struct loader *loader, struct target *target,
                                struct runtime *runtime, struct reader *reader, struct error *error)
{
    struct governor *governor = xcalloc(1, sizeof *governor);
    int64_t cpu_ns = process_cpu_ns(runtime->process);
    pid_t pid = runtime->process->pid;

    *governor = (struct governor){
        .options = *options,
        .costs = *costs,
        .loader = loader,
        .target = target,
        .runtime = runtime,
        .reader = reader,
        .scans = {loader, target, runtime->abilities & SHOWS_FIBER_LIST,
                  options->mode != MODE_EXACT, runtime->abilities & SHARES_FIBER_LIST,
                  .strata = {.runtime = runtime}},
        .hot = loader_runtime_probes(loader, target, pid),
        .standing = loader_runtime_probes(loader, target, pid),
        .collector = loader_runtime_probes(loader, target, pid),
        .cleaner = loader_probes(loader, "empty_probe", pid),
        .budget = {&target->token_bucket, options->mode == MODE_EXACT ? 0 : options->budget,
                   .settled_ns = now_ns()},
        .review_at_ns = now_ns() + REVIEW_EVERY_NS / 3,
        .reviewed_ns = now_ns(),
        .reviewed_cpu_ns = cpu_ns,
        .period_cpu_ns = cpu_ns,
        .sample_period_ns = review_sample_period_ns(options, costs->sample_ns),
    };
    if (runtime->watchpoints && options->mode != MODE_SAMPLE)
        governor->watchpoints = watchpoints_new(&governor->hot, runtime, reader);
    governor->cleaner.target = target;
    target->settings.has_budget = options->mode != MODE_EXACT && options->budget < 1;
    target->prices.watchpoint_switch_ns = costs->watchpoint_switch_ns;
    target->prices.hit_ns = costs->hit_ns;
    target->prices.stepped_hit_ns = costs->stepped_hit_ns;
    target->prices.trap_ns = costs->trap_ns;
    target->prices.stepped_trap_ns = costs->stepped_trap_ns;
    target->prices.sample_ns = costs->sample_ns;
    target->settings.burst_ns = WINDOW_MAX_NS / 4;
    if (begin(governor, error) < 0) {
        governor_free(governor);
        return NULL;
    }
    governor->was_closing = governor->dry_run.links.count;
    probes_detach(&governor->dry_run);
    return governor;
}

void governor_stop(struct governor *governor)
{
    actuator_end_probing(governor);
    probes_detach(&governor->standing);
    probes_detach(&governor->collector);
    hooks_drop_target(&governor->loader->hooks, governor->target);
}

bool governor_is_closing(struct governor *governor)
{
    return probes_are_closing(&governor->hot) || probes_are_closing(&governor->standing) ||
           probes_are_closing(&governor->collector);
}

void governor_free(struct governor *governor)
{
    if (!governor)
        return;
    governor_stop(governor);
    watchpoints_free(governor->watchpoints);
    list_strata_release(&governor->scans.strata);
    probes_release(&governor->hot);
    probes_release(&governor->standing);
    probes_release(&governor->collector);
    probes_release(&governor->cleaner);
    probes_release(&governor->dry_run);
    free(governor);
}
