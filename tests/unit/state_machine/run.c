#include "run.h"

#include <string.h>

struct run run;

void run_open_window(enum probing probing)
{
    run.target->window =
        (struct probing_window){probing, run.target->window.number + 1, .start_ns = fake.now_ns};
    run.sources.mode = probing == PROBING_EXACT ? EFFECTIVE_EXACT : EFFECTIVE_BURST;
    if (probing != PROBING_EXACT)
        return;
    run.sources.exact_end_ns = 0;
    if (run.target->settings.is_readable)
        fake_seed_fibers();
}

void run_close_window(void)
{
    if (run.sources.mode == EFFECTIVE_EXACT)
        run.sources.exact_end_ns = fake.now_ns;
    run.target->window.end_ns = fake.now_ns;
    run.target->window.probing = PROBING_OFF;
}

void run_start(unsigned seed, unsigned features, struct fake_sizes sizes)
{
    run = (struct run){.seed = seed, .target = fake_boot(&sizes), .runtime.adapter = &run.adapter};
    run.sources = (struct sources){
        .abilities = SHOWS_READY | SHOWS_STEALS | SHOWS_GC_PAUSES |
                     (features & WITH_MEMORY ? SHOWS_CURRENT_FIBER | SHOWS_FIBER_LIST : 0),
        .end_ns = fake.now_ns,
        .follows_gc = true,
        .sample_period_ns = 1000000,
    };
    run.target->settings.is_readable = (features & WITH_MEMORY) != 0;
    run.target->settings.reuses_ids = (features & WITH_REUSED_IDS) != 0;
    run.target->settings.groups_change = (features & WITH_REGROUPING) != 0;
    run.target->gaps = (struct gap_tracking){.are_followed = true, .window = 1};
    run.aggregator = aggregator_new(MODE_AUTO, (struct ranking){METRIC_RUN, 0});
    run.reader = reader_new(fake_get_loader(), run.target, &run.runtime, run.aggregator);
    reader_follow_gc(run.reader, true);
    schedule_start(seed, features);
    fake_scan_threads();
    run_open_window(PROBING_EXACT);
    schedule_announce_workers();
}

int64_t sum_of(const struct row *row, metric_set metrics)
{
    int64_t sum = 0;

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        sum += metrics & METRIC_BIT(metric) && row->values[metric] > 0 ? row->values[metric] : 0;
    return sum;
}

static int64_t sum_over(const struct rows *rows, metric_set metrics)
{
    int64_t sum = 0;

    vec_each (row, &rows->shown)
        sum += sum_of(row, metrics);
    return sum;
}

static void check_signs(const struct rows *rows)
{
    vec_each (row, &rows->shown)
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
            EXPECT(row->values[metric] >= UNKNOWN, "%s is negative", metric_table[metric].name);
}

void run_report(enum period period)
{
    snapshot_release(&run.report);
    run.report = (struct snapshot){0};
    aggregator_snapshot(run.aggregator, period, &run.report);
    check_signs(&run.report.groups);
    check_signs(&run.report.fibers);
    check_signs(&run.report.workers);
    /* A group's estimate can be too loose to show where the total's is not. */
    metric_set counted = TIMES & ~run.report.quality.estimated;
    assert_int_equal(sum_over(&run.report.groups, counted), sum_of(&run.report.totals, counted));
}

void run_poll_after(int late_steps)
{
    struct sources *sources = &run.sources;

    fake_scan_threads();
    sources->duration_ns = sources->window_weight_ns = fake.now_ns - sources->end_ns;
    sources->probed_ns = sources->mode == EFFECTIVE_SAMPLE ? 0 : sources->duration_ns;
    run.target->settings.polled_ns = sources->end_ns = fake.now_ns;
    schedule_run(late_steps);
    reader_poll(run.reader, sources, POLL_FULL);
    run.polls++;
    run_report(PERIOD_INTERVAL);
    aggregator_next_interval(run.aggregator);
}

void run_poll(void)
{
    run_poll_after(0);
}

void run_finish(void)
{
    schedule_finish();
    run_poll();
    schedule_run(1);
    run_poll();
    assert_int_equal(sum_of(&run.report.totals, TIMES), 0);
    assert_int_equal(sum_over(&run.report.fibers, TIMES) + sum_over(&run.report.workers, TIMES), 0);
    run_report(PERIOD_RUN);
}

size_t run_stop(void)
{
    snapshot_release(&run.report);
    reader_free(run.reader);
    aggregator_free(run.aggregator);
    return fake_shut_down();
}

/* A row that the report leaves out must have nothing to show. */
static void check_row(const char *kind, int id, const struct row *row,
                      const int64_t expected[METRIC_COUNT], metric_set metrics)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        int64_t value = row ? row->values[metric] : 0;

        if (metrics & METRIC_BIT(metric))
            EXPECT(value == expected[metric], "%s %d has %s %" PRId64 ", not %" PRId64, kind, id,
                   metric_table[metric].name, value, expected[metric]);
    }
}

const struct row *find_row(const struct rows *rows, uint64_t id, const char *name)
{
    vec_each (row, &rows->shown)
        if (name ? row->name && strcmp(row->name, name) == 0 : row->id == id)
            return row;
    return NULL;
}

void check_totals(metric_set metrics)
{
    check_row("totals", 0, &run.report.totals, truth.totals, metrics & ~M(SCHEDULER) & ~M(IDLE));
}

void check_groups(metric_set metrics)
{
    for (int i = 0; i < SCHEDULE_GROUPS; i++)
        check_row("group", i,
                  find_row(&run.report.groups, 0, (char[]){SCHEDULE_FIRST_GROUP + i, 0}),
                  truth.groups[i], metrics & ~M(SCHEDULER) & ~M(IDLE));
    check_totals(metrics);
}

void check_workers(metric_set metrics)
{
    for (int i = 0; i < FAKE_THREADS; i++)
        check_row("worker", i, find_row(&run.report.workers, FAKE_FIRST_TID + i, NULL),
                  truth.workers[i], metrics & ~PARKS);
}

void check_fibers(metric_set metrics)
{
    for (int i = 0; i < SCHEDULE_FIBERS_MAX; i++) {
        if (!truth.lives_ns[i])
            continue;

        const struct row *row = find_row(&run.report.fibers, i + 1, NULL);
        check_row("fiber", i + 1, row, truth.fibers[i], metrics & ~M(SCHEDULER) & ~M(IDLE));
        if ((metrics & TIMES) == TIMES)
            assert_int_equal(sum_of(row, M(RUN) | M(QUEUED) | M(PARKED)), truth.lives_ns[i]);
    }
}

void check_all(metric_set metrics)
{
    check_fibers(metrics);
    check_groups(metrics);
    check_workers(metrics);
}

void check_clean(void)
{
    const struct quality *quality = &run.report.quality;

    EXPECT(!quality->clamps && !quality->lost,
           "%" PRId64 " clamps of %" PRId64 " ns, %" PRId64 " lost", quality->clamps,
           quality->clamped_ns, quality->lost);
}
