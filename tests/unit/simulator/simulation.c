#include "simulation.h"

#include <math.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/clock.h"
#include "capture/budget/governor.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define PATCH_NS (300 * NS_PER_US)
#define WAKE_UP_NS (40 * NS_PER_US) /* of the governor, after a source has run out */
#define SWITCH_NS 800
#define JITTER_EVERY_NS (125 * NS_PER_MS)

static struct simulation {
    const struct load *load;
    struct target *target;
    struct process process;
    struct adapter adapter;
    struct runtime runtime;
    struct aggregator *aggregator;
    struct reader *reader;
    struct governor *governor;
    struct probes *hot;
    int64_t serve_at_ns;
    int64_t period_ns, jittered_ns, jitter_at_ns, ticks_ns[FAKE_THREADS];
} simulation;

/* What the governor calls. These take the place of the library's functions at link time. */

ssize_t getrandom(void *buffer, size_t length, unsigned flags)
{
    for (size_t i = 0; i < length; i++)
        ((unsigned char *)buffer)[i] = (unsigned char)(256 * load_random());
    return (ssize_t)length;
}

int64_t patch_cost_ns(struct patch_price *price, size_t sites, int64_t took_ns)
{
    return sites ? PATCH_NS : 0;
}

int probes_attach(struct probes *probes, const struct probe_site *sites, size_t count,
                  enum site_choice choice, struct error *error)
{
    probes->last_added = choice & SITES_BURST && choice != SITES_ALL;
    if (probes->last_added) {
        simulation.hot = probes;
        attached.has_probes = true;
        load_delay(PATCH_NS);
    }
    return 0;
}

void probes_detach(struct probes *probes)
{
    attached.has_probes &= probes != simulation.hot;
}

int hooks_prepare_gaps(struct hooks *hooks, struct target *target, struct error *error)
{
    return 0;
}

int hooks_follow_gaps(struct hooks *hooks, struct target *target, bool on, struct error *error)
{
    if (on)
        load_delay(PATCH_NS);
    target->gaps.window += on;
    target->gaps.are_followed = attached.has_hooks = on;
    return 0;
}

int hooks_sample(struct hooks *hooks, struct target *target, int64_t period_ns, struct error *error)
{
    target->settings.sample_period_ns = simulation.period_ns = period_ns;
    target->settings.is_sampled = period_ns > 0;
    simulation.jitter_at_ns = 0;
    hooks_jitter_samples(hooks);
    return 0;
}

int64_t hooks_jitter_samples(struct hooks *hooks)
{
    if (fake.now_ns >= simulation.jitter_at_ns) {
        simulation.jittered_ns =
            llround((double)simulation.period_ns * (0.88 + 0.24 * load_random()));
        simulation.jitter_at_ns = fake.now_ns + JITTER_EVERY_NS;
    }
    return simulation.jitter_at_ns;
}

void loader_scan_threads(struct loader *loader, const struct target *target)
{
    simulation.target->settings.wants_quota = false; /* the fake kernel has no cgroups */
    fake_scan_threads();
}

void loader_scan_offcpu(struct loader *loader, struct target *target, int64_t weight_ns)
{
    target->settings.offcpu_weight_ns = weight_ns;
    fake_scan_offcpu();
}

int64_t process_cpu_ns(const struct process *process)
{
    return load_cpu_ns();
}

struct probes loader_runtime_probes(const struct loader *loader, struct target *target, pid_t pid)
{
    return (struct probes){.target = target};
}

struct probes loader_probes(const struct loader *loader, const char *program, pid_t pid)
{
    return (struct probes){0};
}

bool process_has_lost_main_thread(const struct process *process)
{
    return false;
}

pid_t guard_pid(const struct guard *guard)
{
    return 0;
}

void guard_keep_alive(struct guard *guard)
{
}

void hooks_follow_cpus(struct hooks *hooks, struct target *target)
{
}

void hooks_drop_target(struct hooks *hooks, struct target *target)
{
}

void calibrate_in_target(const struct costs *costs, struct target *target)
{
}

/* The session. */

static void serve(void)
{
    struct error error;

    if (governor_serve(simulation.governor, &simulation.serve_at_ns, &error) < 0)
        abort();
}

void simulation_start(const struct load *load, unsigned seed)
{
    struct governor_options options = {MODE_AUTO, .budget = 0.01, .frequency_hz = 499};
    struct costs prices = {
        .hit_ns = 1200, .stepped_hit_ns = 1200, .sample_ns = load->sample_ns ?: 6000};
    struct error error;

    simulation = (struct simulation){.load = load};
    simulation.target = fake_boot(&(struct fake_sizes){.fibers = 0});
    simulation.runtime = (struct runtime){&simulation.adapter, &simulation.process,
                                          .abilities = SHOWS_CURRENT_FIBER | load->abilities};
    simulation.target->settings.is_readable = true;
    simulation.target->settings.long_slice_ns = INT64_MAX;
    simulation.target->settings.shows_queues = (load->abilities & SHOWS_QUEUES) != 0;
    simulation.target->settings.shows_ready = (load->abilities & SHOWS_READY) != 0;
    fake.shows_counts = load->abilities & SHOWS_WORKER_COUNTS;
    attached = (struct attached){0};
    load_start(load, seed);
    srand48(seed);
    simulation.target->prices.switch_ns = SWITCH_NS;
    /* The price of a hit is off by up to a third. */
    attached = (struct attached){
        .hit_ns = llround((double)prices.hit_ns * (1 + (load_random() - 0.5) / 1.5)),
        .switch_ns = SWITCH_NS,
        .sample_ns = prices.sample_ns};
    for (int worker = 0; worker < load->workers; worker++)
        simulation.ticks_ns[worker] = fake.now_ns + llround(2 * NS_PER_MS * load_random());

    simulation.aggregator = aggregator_new(MODE_AUTO, (struct ranking){METRIC_RUN, 20});
    simulation.reader = reader_new(fake_get_loader(), simulation.target, &simulation.runtime,
                                   simulation.aggregator);
    simulation.governor = governor_start(&options, &prices, fake_get_loader(), simulation.target,
                                         &simulation.runtime, simulation.reader, &error);
    serve();
}

static void run_until(int64_t end_ns)
{
    while (fake.now_ns < end_ns) {
        int64_t next_ns = MIN(end_ns, simulation.serve_at_ns);

        for (int worker = 0; worker < simulation.load->workers; worker++)
            next_ns = MIN(next_ns, simulation.ticks_ns[worker]);
        load_run_until(next_ns, simulation.target);
        if (fake.now_ns < next_ns)
            simulation.serve_at_ns =
                MIN(simulation.serve_at_ns, fake.now_ns + WAKE_UP_NS) + simulation.load->hold_up_ns;
        for (int worker = 0; worker < simulation.load->workers; worker++) {
            if (simulation.ticks_ns[worker] > fake.now_ns)
                continue;
            if (simulation.period_ns)
                load_sample(worker, simulation.jittered_ns);
            simulation.ticks_ns[worker] += simulation.jittered_ns ?: NS_PER_MS;
        }
        if (fake.now_ns >= simulation.serve_at_ns)
            serve();
    }
}

void simulation_run(int64_t interval_ns, struct snapshot *report, struct deltas *deltas)
{
    run_until(fake.now_ns + interval_ns);
    governor_poll(simulation.governor, false);
    if (deltas)
        deltas_take(deltas, simulation.aggregator);
    *report = (struct snapshot){0};
    aggregator_snapshot(simulation.aggregator, PERIOD_INTERVAL, report);
    aggregator_next_interval(simulation.aggregator);
    serve();
}

void simulation_sum_up(struct snapshot *summary)
{
    *summary = (struct snapshot){0};
    aggregator_snapshot(simulation.aggregator, PERIOD_RUN, summary);
}

void simulation_stop(void)
{
    governor_free(simulation.governor);
    reader_free(simulation.reader);
    aggregator_free(simulation.aggregator);
    load_stop();
    fake_shut_down();
}
