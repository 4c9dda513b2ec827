#include "capture/budget/governor.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/random.h"
#include "capture/budget/actuator.h"

/* Shares of the budget, in windows and when constant. With what a token bucket lets be spent in one
 * go, neither exact mode nor samples with bursts add up to the whole. */
#define PROBES_SHARE_IN_WINDOWS 0.26
#define PROBES_SHARE 0.42
#define PROBES_SHARE_ALONE 0.75 /* with no samples and no scheduler hooks */
#define STEALS_SHARE 0.08
#define GC_SHARE 0.06
#define SWITCHES_SHARE_IN_WINDOWS 0.12
#define SWITCHES_SHARE 0.20
#define SAMPLES_SHARE 0.4

/* Rows of finished fibers go back at a poll, so there is one this often whatever the interval. */
#define POLL_EVERY_NS (1100 * NS_PER_MS)

#define REVIEW_EVERY_NS (250 * NS_PER_MS)
#define CYCLE_NS (250 * NS_PER_MS)
#define CLOSING_RETRY_NS (30 * NS_PER_MS)
#define GC_RETRY_NS (5 * NS_PER_S)
#define WINDOW_MAX_NS (40 * NS_PER_MS)
#define QUOTA_PERIOD_NS (100 * NS_PER_MS) /* the usual one */

/* Attaching may cost what the budget earns in this time. The pauses between windows repay that in
 * instalments, since one long pause would leave an interval with no window. */
#define START_CREDIT_NS (500 * NS_PER_MS)

#define CALM_CORES 0.05
#define IDLE_AFTER_NS NS_PER_S

/* A daemon has many nearly idle targets, and its own cost is mostly that of visiting them. */
static bool is_nearly_idle(const struct governor *governor)
{
    return loader_is_shared(governor->loader) && governor->calm_ns >= IDLE_AFTER_NS;
}

/* A timer may wake all of its fibers at once. Bursts would miss most of that, and seem so quiet
 * that it would go in and out of exact mode. */
static void allow_for_pulses(struct governor *governor)
{
    duty_cycle_let_save(&governor->probes, is_nearly_idle(governor));
}

static bool can_burst(const struct governor *governor)
{
    return governor->options.mode == MODE_AUTO;
}

/* Probes that are on go on working, but a new burst would see nothing and take that for calm. */
static void give_up_bursts_if_futile(struct governor *governor)
{
    if (!can_burst(governor) || governor->watchpoints ||
        !process_has_lost_main_thread(governor->runtime->process))
        return;
    governor_poll(governor, false);
    governor->options.mode = MODE_SAMPLE;
    governor->sources.mode = EFFECTIVE_SAMPLE;
}

/* Once all is attached, or the first poll period would have gaps from before its start. */
static int start_clock(struct governor *governor, struct error *error)
{
    int64_t start_ns = now_ns();

    duty_cycle_go_constant(&governor->switches, governor->budget, start_ns);
    if (actuator_follow_gaps(governor, true, error) < 0)
        return -1;
    reader_skip_history(governor->reader);
    governor->period_start_ns = governor->gaps_since_ns = governor->sources.exact_end_ns = start_ns;
    return 0;
}

/* The poll period before has been ended, or this is the start. */
static int begin_exact(struct governor *governor, bool is_start, struct error *error)
{
    duty_cycle_reset(&governor->probes);
    duty_cycle_go_constant(&governor->probes, governor->budget, now_ns());
    allow_for_pulses(governor);
    if (actuator_keep_steals(governor, error) < 0 || actuator_keep_gc(governor, error) < 0 ||
        actuator_attach(governor, &governor->hot, 0, SITES_HOT, error) < 0 ||
        (!governor->options.skips_samples &&
         hooks_sample(&governor->loader->hooks, governor->target,
                      governor->sources.sample_period_ns, error) < 0))
        return -1;
    watchpoints_set_scope(governor->watchpoints, WATCHPOINTS_ALL);
    if (is_start && start_clock(governor, error) < 0)
        return -1;

    int64_t start_ns = now_ns();
    governor->sources.mode = EFFECTIVE_EXACT;
    governor->sources.exact_end_ns = 0;
    actuator_begin_probing(governor, PROBING_EXACT, start_ns);
    periodic_scans_begin_exact(&governor->scans, start_ns);
    return 0;
}

static int begin_sampling(struct governor *governor, struct error *error)
{
    int64_t start_ns = now_ns();

    duty_cycle_fall_back(&governor->probes, start_ns);
    governor->sources.mode = can_burst(governor) ? EFFECTIVE_BURST : EFFECTIVE_SAMPLE;
    /* Bursts follow exact mode, which ends by spending all that it had saved. */
    governor->window_at_ns =
        start_ns + (can_burst(governor)
                        ? duty_cycle_pause_ns(duty_cycle_depth_earning_ns(&governor->probes))
                        : random_near(CYCLE_NS, 0.5));
    governor->review_at_ns = MIN(governor->review_at_ns, start_ns + REVIEW_EVERY_NS);
    periodic_scans_begin_sampling(&governor->scans, start_ns);
    if (governor->options.skips_samples)
        return 0;
    return hooks_sample(&governor->loader->hooks, governor->target,
                        governor->sources.sample_period_ns, error);
}

static int leave_exact(struct governor *governor, struct error *error)
{
    int64_t end_ns = actuator_end_probing(governor);

    if (!can_burst(governor)) {
        probes_detach(&governor->standing);
        actuator_detach_gc(governor);
    }
    governor->sources.exact_end_ns = end_ns;
    loader_scan_threads(governor->loader, governor->target);
    actuator_end_poll(governor, end_ns, false);
    if (!can_burst(governor)) {
        duty_cycle_fall_back(&governor->steals, end_ns);
        duty_cycle_fall_back(&governor->gc, end_ns);
    }
    if (begin_sampling(governor, error) < 0)
        return -1;
    governor->sources.is_blind = now_ns() - end_ns > HANDOVER_MAX_NS;
    if (governor->sources.is_blind)
        governor_poll(governor, false);
    return 0;
}

static void end_burst(struct governor *governor)
{
    struct target *target = governor->target;
    int64_t end_ns = actuator_end_probing(governor), start_ns = (int64_t)target->window.start_ns;

    governor->is_bursting = false;
    actuator_count_burst_time(governor, end_ns);
    target->settings.burst_ns = (target->settings.burst_ns + end_ns - start_ns) / 2;
    duty_cycle_close(&governor->probes, governor->budget, end_ns);
    if (!governor->steals.is_constant)
        duty_cycle_close(&governor->steals, governor->budget, end_ns);
    loader_scan_threads(governor->loader, target);
}

/* A window has a burst of probes, or the scheduler hooks if those cannot stay on, or both. */
static int open_window(struct governor *governor, struct error *error)
{
    if (!governor->switches.is_constant) {
        duty_cycle_reset(&governor->switches);
        if (actuator_follow_gaps(governor, true, error) < 0)
            return -1;
        duty_cycle_open(&governor->switches, governor->budget, CYCLE_NS, now_ns());
    }
    if (can_burst(governor)) {
        bool has_steals = !governor->steals.is_constant;

        duty_cycle_reset(&governor->probes);
        if (has_steals)
            duty_cycle_reset(&governor->steals);
        if (actuator_attach(governor, &governor->hot, 0,
                            SITES_BURST | (has_steals ? SITES_STEAL : 0), error) < 0)
            return -1;
        watchpoints_set_scope(governor->watchpoints, WATCHPOINTS_WORKERS);
        int64_t start_ns = now_ns();
        duty_cycle_open(&governor->probes, governor->budget, CYCLE_NS, start_ns);
        if (has_steals)
            duty_cycle_open(&governor->steals, governor->budget, CYCLE_NS, start_ns);
        governor->is_bursting = true;
        actuator_begin_probing(governor, PROBING_BURST, start_ns);
    }
    /* A window that fell wholly in a quota's pause would see nothing, and take that for calm. */
    int64_t throttled_ns = (int64_t)((1 - governor->least_cores) * QUOTA_PERIOD_NS);
    governor->window_deadline_ns = now_ns() + WINDOW_MAX_NS + throttled_ns;
    return 0;
}

/* Sets the time of the next window by what this one cost. */
static void pay_for_window(struct governor *governor)
{
    struct duty_cycle *duty_cycles[] = {&governor->probes, &governor->steals, &governor->switches};

    actuator_count_watchpoints(governor);
    int64_t cycle_ns = 0, extra_ns = governor->window_cost_ns;

    for (size_t i = can_burst(governor) ? 0 : 2; i < ARRAY_SIZE(duty_cycles); i++) {
        if (!duty_cycles[i]->is_constant) {
            int64_t earning_ns = duty_cycle_pay(duty_cycles[i], governor->budget, extra_ns);
            cycle_ns = MAX(earning_ns, cycle_ns);
            extra_ns = 0;
        }
    }
    governor->window_cost_ns = governor->window_deadline_ns = 0;
    governor->window_at_ns = now_ns() + duty_cycle_pause_ns(cycle_ns);
}

static int end_window_if_over(struct governor *governor, struct error *error)
{
    struct duty_cycle *steals = &governor->steals, *switches = &governor->switches;
    bool is_over = now_ns() >= governor->window_deadline_ns ||
                   (!switches->is_constant && duty_cycle_is_spent(switches));

    if (governor->is_bursting && (is_over || duty_cycle_is_spent(&governor->probes) ||
                                  (!steals->is_constant && duty_cycle_is_spent(steals))))
        end_burst(governor);
    if (governor->is_bursting || (!switches->is_constant && !is_over))
        return 0;

    if (!switches->is_constant) {
        duty_cycle_close(switches, governor->budget, now_ns());
        if (duty_cycle_is_quiet(switches) && !duty_cycle_is_spent(switches))
            duty_cycle_go_constant(switches, governor->budget, now_ns());
        else if (actuator_follow_gaps(governor, false, error) < 0)
            return -1;
    }
    pay_for_window(governor);
    return 0;
}

/* Takes off whatever was constant and has used up its allowance. */
static int shed_load(struct governor *governor, struct error *error)
{
    struct duty_cycle *steals = &governor->steals, *switches = &governor->switches;
    bool sheds_steals = steals->is_constant && duty_cycle_is_spent(steals);
    bool sheds_switches = switches->is_constant && duty_cycle_is_spent(switches);

    if (sheds_steals)
        probes_detach(&governor->standing);
    if (sheds_switches) {
        actuator_end_probing(governor);
        if (actuator_follow_gaps(governor, false, error) < 0)
            return -1;
    }
    if (governor->probes.is_constant &&
        (duty_cycle_is_spent(&governor->probes) || sheds_steals || sheds_switches)) {
        if (leave_exact(governor, error) < 0)
            return -1;
    } else if (sheds_steals || sheds_switches) {
        if (governor->is_bursting)
            end_burst(governor);
        governor_poll(governor, false);
    }

    if (sheds_steals && steals->is_constant)
        duty_cycle_fall_back(steals, now_ns());
    if (!sheds_switches)
        return 0;
    duty_cycle_fall_back(switches, now_ns());
    governor->window_deadline_ns = 0;
    int64_t soonest_ns = now_ns() + random_near(CYCLE_NS, 0.5);
    governor->window_at_ns = MAX(governor->window_at_ns, soonest_ns);
    return 0;
}

/* A burst is too short for a collection, so those probes are either on, or off for a while. They
 * return with a window, which comes only once all patching so far is paid for. */
static int update_gc_probes(struct governor *governor, struct error *error)
{
    if (governor->gc.is_constant && duty_cycle_is_spent(&governor->gc)) {
        actuator_detach_gc(governor);
        governor_poll(governor, false);
        duty_cycle_fall_back(&governor->gc, now_ns());
        governor->gc_retry_ns = now_ns() + GC_RETRY_NS;
    }
    if (governor->gc.is_constant || !can_burst(governor) || governor->window_deadline_ns ||
        now_ns() < MAX(governor->gc_retry_ns, governor->window_at_ns))
        return 0;
    governor_poll(governor, false);
    return actuator_keep_gc(governor, error);
}

static bool can_be_exact(const struct governor *governor)
{
    return can_burst(governor) && governor->switches.is_constant &&
           duty_cycle_is_quiet(&governor->probes) &&
           (governor->steals.is_constant || duty_cycle_is_quiet(&governor->steals));
}

static void poll_if_older(struct governor *governor, int64_t age_ns)
{
    if (now_ns() - governor->period_start_ns >= age_ns)
        governor_poll(governor, false);
}

/* Between windows, once the kernel has let go of the last one's link. */
static int next_window(struct governor *governor, struct error *error)
{
    if (governor_is_closing(governor)) {
        governor->window_at_ns = now_ns() + CLOSING_RETRY_NS;
        return 0;
    }
    give_up_bursts_if_futile(governor);
    if (can_be_exact(governor)) {
        governor_poll(governor, false);
        return begin_exact(governor, false, error);
    }
    /* Poll just before a window, so that every poll period contains one. */
    poll_if_older(governor, POLL_EVERY_NS);
    if (can_burst(governor) && !governor->steals.is_constant &&
        duty_cycle_is_quiet(&governor->steals)) {
        governor_poll(governor, false);
        if (actuator_keep_steals(governor, error) < 0)
            return -1;
    }
    if (can_burst(governor) || !governor->switches.is_constant)
        return open_window(governor, error);
    governor->window_at_ns = now_ns() + CYCLE_NS;
    return 0;
}

/* The budget is a share of the CPU time that the target is using now, and at least of one core or
 * its quota. The next thread scan reads that anew. */
static void set_budget(struct governor *governor, double cores)
{
    governor->least_cores = governor_least_cores(governor->target);
    if (governor->options.mode != MODE_EXACT)
        governor->budget = governor->options.budget * MAX(cores, governor->least_cores);
    governor->target->settings.wants_quota = true;
}

static void review(struct governor *governor, int64_t time_ns)
{
    int64_t cpu_ns = process_cpu_ns(governor->runtime->process);
    double cores = (double)(cpu_ns - governor->reviewed_cpu_ns) /
                   (double)MAX(time_ns - governor->reviewed_ns, 1);

    governor->calm_ns =
        cores < CALM_CORES ? governor->calm_ns + time_ns - governor->reviewed_ns : 0;
    set_budget(governor, cores);
    duty_cycle_refresh(&governor->probes, governor->budget);
    duty_cycle_refresh(&governor->steals, governor->budget);
    duty_cycle_refresh(&governor->gc, governor->budget);
    duty_cycle_refresh(&governor->switches, governor->budget);
    governor->reviewed_ns = time_ns;
    governor->reviewed_cpu_ns = cpu_ns;
    allow_for_pulses(governor);
    governor->scans.is_nearly_idle = is_nearly_idle(governor);
    /* A target that is probed exactly rings the doorbell when it turns busy. */
    bool is_relaxed = loader_is_shared(governor->loader) && governor->probes.is_constant;
    int64_t every_ns = REVIEW_EVERY_NS * (is_relaxed ? 2 : 1) * (is_nearly_idle(governor) ? 2 : 1);
    governor->review_at_ns = time_ns + random_near(every_ns, 0.2);
    calibrate_in_target(&governor->costs, governor->target);
    /* Each poll has a thread scan too. */
    if (!is_nearly_idle(governor))
        loader_scan_threads(governor->loader, governor->target);
    actuator_clean_children(governor);
    guard_keep_alive(governor->loader->guard);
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
    governor->options.mode = MODE_SAMPLE;
    governor->sources.late_workers++;
    if (governor->probes.is_constant)
        return leave_exact(governor, error);
    if (governor->is_bursting)
        end_burst(governor);
    probes_detach(&governor->standing);
    actuator_detach_gc(governor);
    int64_t end_ns = governor_poll(governor, false);
    duty_cycle_fall_back(&governor->steals, end_ns);
    duty_cycle_fall_back(&governor->gc, end_ns);
    governor->sources.mode = EFFECTIVE_SAMPLE;
    return 0;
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
    if (!governor->probes.is_constant || !process_has_lost_main_thread(governor->runtime->process))
        return 0;
    governor->sources.is_blind = true;
    return governor_give_up_probes(governor, &removed, error);
}

int governor_serve(struct governor *governor, int64_t *next_ns, struct error *error)
{
    int64_t watchpoints_due_ns = watchpoints_update(governor->watchpoints);

    if (give_up_watchpoints_if_failed(governor, error) < 0 ||
        give_up_probes_if_removed(governor, error) < 0 || shed_load(governor, error) < 0 ||
        update_gc_probes(governor, error) < 0)
        return -1;
    if (!governor->probes.is_constant) {
        if (!governor->window_deadline_ns && now_ns() >= governor->window_at_ns &&
            next_window(governor, error) < 0)
            return -1;
        if (governor->window_deadline_ns && end_window_if_over(governor, error) < 0)
            return -1;
    }

    /* Nothing else may hold up the end of a window, or take a CPU from the target in one. */
    *next_ns = governor->window_deadline_ns;
    if (governor->window_deadline_ns)
        return 0;
    if (governor->target->news.has_forked)
        governor->review_at_ns = MIN(governor->review_at_ns, now_ns() + REVIEW_EVERY_NS);
    if (now_ns() >= governor->review_at_ns)
        review(governor, now_ns());
    poll_if_older(governor, POLL_EVERY_NS * (governor->probes.is_constant ? 1 : 2));
    *next_ns = periodic_scans_run(&governor->scans, now_ns());
    *next_ns = MIN(*next_ns, MIN(governor->review_at_ns, watchpoints_due_ns));
    if (!governor->probes.is_constant)
        *next_ns = MIN(*next_ns, governor->window_at_ns);
    int64_t jitter_at_ns = hooks_jitter_samples(&governor->loader->hooks);
    if (governor->target->settings.is_sampled && !is_nearly_idle(governor))
        *next_ns = MIN(*next_ns, jitter_at_ns);
    return 0;
}

int64_t governor_poll(struct governor *governor, bool is_last)
{
    const struct target *target = governor->target;
    struct error ignored;

    /* Its allowance may have run out long before it ended, if we were stopped or stuck. */
    if (is_last)
        shed_load(governor, &ignored);
    periodic_scans_catch_up(&governor->scans, now_ns());
    loader_scan_threads(governor->loader, target);
    int64_t end_ns = now_ns();
    actuator_end_poll(governor, target->news.ended_ns ? (int64_t)target->news.ended_ns : end_ns,
                      is_last);
    return governor->period_start_ns;
}

bool governor_is_in_window(const struct governor *governor)
{
    return governor->window_deadline_ns != 0;
}

int governor_add_sites(struct governor *governor, size_t first, struct error *error)
{
    if (governor->steals.is_constant &&
        actuator_attach(governor, &governor->standing, first, SITES_STEAL, error) < 0)
        return -1;
    if (governor->gc.is_constant &&
        actuator_attach(governor, &governor->collector, first, SITES_GC, error) < 0)
        return -1;
    if (!governor->probes.is_constant)
        return 0;
    return actuator_attach(governor, &governor->hot, first, SITES_HOT, error);
}

static int64_t sample_period_ns(const struct governor_options *options, const struct costs *costs)
{
    int64_t asked_ns = NS_PER_S / options->frequency_hz;
    int64_t affordable_ns = (int64_t)((double)costs->sample_ns / (options->budget * SAMPLES_SHARE));

    return options->keeps_frequency ? asked_ns : MAX(asked_ns, MIN(affordable_ns, NS_PER_S / 10));
}

static int begin(struct governor *governor, struct error *error)
{
    enum mode mode = governor->options.mode;

    if (actuator_prepare_gaps(governor, error) < 0)
        return -1;
    /* Only enrolled threads are watched and sampled. */
    governor->target->settings.wants_quota = true;
    loader_scan_threads(governor->loader, governor->target);
    set_budget(governor, 0);

    /* Where hundreds of processes run the same file, the first probes are saved up for. A process
     * that is held does not run while they go on. */
    int64_t credit_ns = (int64_t)(governor->options.budget * START_CREDIT_NS);
    int64_t price_ns = mode == MODE_AUTO && !governor->target->settings.holds
                           ? actuator_predict_patching_ns(governor)
                           : 0;
    if (mode == MODE_SAMPLE || price_ns > credit_ns) {
        if (start_clock(governor, error) < 0 || begin_sampling(governor, error) < 0)
            return -1;
        governor->window_at_ns += duty_cycle_pay(&governor->probes, governor->budget, price_ns);
        governor->window_cost_ns = 0;
        return 0;
    }

    /* On a busy target the allowance ends this within moments, which makes it a burst. */
    if (begin_exact(governor, true, error) < 0)
        return -1;
    governor->window_cost_ns = 0;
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
                  options->mode != MODE_EXACT, runtime->abilities & SHARES_FIBER_LIST},
        .hot = loader_runtime_probes(loader, target, pid),
        .standing = loader_runtime_probes(loader, target, pid),
        .collector = loader_runtime_probes(loader, target, pid),
        .cleaner = loader_probes(loader, "empty_probe", pid),
        .probes = {&target->token_buckets[TOKEN_BUCKET_PROBES],
                   {PROBES_SHARE_IN_WINDOWS, PROBES_SHARE}},
        .steals = {&target->token_buckets[TOKEN_BUCKET_STEAL_PROBES], {STEALS_SHARE, STEALS_SHARE}},
        .gc = {&target->token_buckets[TOKEN_BUCKET_GC_PROBES], {0, GC_SHARE}},
        .switches = {&target->token_buckets[TOKEN_BUCKET_SWITCHES],
                     {SWITCHES_SHARE_IN_WINDOWS, SWITCHES_SHARE}},
        .review_at_ns = now_ns() + REVIEW_EVERY_NS / 3,
        .reviewed_ns = now_ns(),
        .reviewed_cpu_ns = cpu_ns,
        .period_cpu_ns = cpu_ns,
        .sources = {.sample_period_ns = sample_period_ns(options, costs),
                    .sample_cost_ns = costs->sample_ns},
    };
    if (options->skips_samples && options->skips_gaps)
        governor->probes.share[1] = PROBES_SHARE_ALONE;
    if (runtime->watchpoints && options->mode != MODE_SAMPLE)
        governor->watchpoints = watchpoints_new(&governor->hot, runtime, reader);
    governor->cleaner.target = target;
    target->settings.has_budget = options->mode != MODE_EXACT && options->budget < 1;
    target->prices.watchpoint_switch_ns = costs->watchpoint_switch_ns;
    target->prices.hit_ns = costs->hit_ns;
    target->prices.stepped_hit_ns = costs->stepped_hit_ns;
    target->prices.trap_ns = calibrate_trap_ns(costs->hit_ns);
    target->prices.stepped_trap_ns = calibrate_trap_ns(costs->stepped_hit_ns);
    target->prices.switch_ns = costs->switch_ns;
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
    probes_release(&governor->hot);
    probes_release(&governor->standing);
    probes_release(&governor->collector);
    probes_release(&governor->cleaner);
    probes_release(&governor->dry_run);
    free(governor);
}
