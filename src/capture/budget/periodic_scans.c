#include "capture/budget/periodic_scans.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/random.h"

#define SEED_BATCH 1024
#define SEEDED_MAX 16384
#define FIBER_SCAN_FIBERS 96
#define FIBER_SCAN_EVERY_NS (100 * NS_PER_MS)
/* A longer list is stratified, and then needs fewer picks. */
#define STRATIFIED_FIBERS 64
#define STRATIFIED_EVERY_NS (200 * NS_PER_MS)
#define IDLE_FIBER_SCAN_EVERY_NS (500 * NS_PER_MS)
/* A linked list has to be walked whole, so a long one gets fewer fiber scans. */
#define FIBER_SCAN_REST_FACTOR 200
#define SURVEY_STEP_NS (2 * NS_PER_MS)
#define TURN_PAUSE_NS (5 * NS_PER_MS)

/* A busy target leaves exact mode within moments, and seeding it would be wasted. */
#define UNHURRIED_PAUSE_NS (50 * NS_PER_MS)

bool periodic_scans_list_is_long(const struct periodic_scans *scans)
{
    return list_strata_live(&scans->strata) > SEEDED_MAX;
}

void periodic_scans_begin_exact(struct periodic_scans *scans, int64_t now_ns)
{
    scans->fiber_scan_at_ns = scans->forget_at_ns = 0;
    scans->is_surveying = false;
    scans->seed_next = 0;
    if (scans->has_list)
        scans->seed_at_ns = now_ns + (scans->is_unhurried ? UNHURRIED_PAUSE_NS : 0);
}

void periodic_scans_begin_sampling(struct periodic_scans *scans, int64_t now_ns)
{
    scans->seed_at_ns = 0;
    scans->last_fiber_scan_ns = now_ns;
    /* A profile reports no waits of groups. */
    if (scans->has_list && !scans->loader->objects.options.bpf.stack_sources)
        scans->fiber_scan_at_ns = now_ns + random_near(FIBER_SCAN_EVERY_NS / 2, 1);
    scans->forget_cursor = (struct fiber_cursor){0};
    if (scans->target->news.unlisted_fibers)
        scans->forget_at_ns = now_ns + UNHURRIED_PAUSE_NS;
}

static void seed(struct periodic_scans *scans, int64_t now_ns)
{
    struct fiber_scan fiber_scan = {
        .is_seeding = true, .limit = SEED_BATCH, .next = scans->seed_next};

    if (!loader_scan_fibers(scans->loader, scans->target, scans->lists_in_turn, &fiber_scan)) {
        scans->seed_at_ns = now_ns + random_near(TURN_PAUSE_NS, 0.5);
        return;
    }
    scans->seed_next = fiber_scan.next;
    if (fiber_scan.next >= fiber_scan.length)
        scans->seed_at_ns = 0;
    else
        scans->seed_at_ns = now_ns + (scans->is_unhurried ? UNHURRIED_PAUSE_NS : 0);
}

static void take_fiber_scan(struct periodic_scans *scans, int64_t now_ns)
{
    struct fiber_scan fiber_scan = {.limit = FIBER_SCAN_FIBERS};
    bool is_stratified = scans->strata.surveyed > FIBER_SCAN_FIBERS;
    int64_t began_ns = thread_cpu_ns();

    if (is_stratified)
        list_strata_plan(&scans->strata, STRATIFIED_FIBERS, &fiber_scan);
    fiber_scan.elapsed_ns = now_ns - scans->last_fiber_scan_ns;
    if (!loader_scan_fibers(scans->loader, scans->target, scans->lists_in_turn, &fiber_scan)) {
        scans->fiber_scan_at_ns = now_ns + random_near(TURN_PAUSE_NS, 0.5);
        return;
    }
    int64_t rest_ns = FIBER_SCAN_REST_FACTOR * (thread_cpu_ns() - began_ns);
    if (fiber_scan.is_done) {
        scans->fiber_scan_ns += now_ns - scans->last_fiber_scan_ns;
        scans->fiber_scans++;
    }
    scans->last_fiber_scan_ns = now_ns;
    int64_t every_ns = scans->is_nearly_idle ? IDLE_FIBER_SCAN_EVERY_NS
                       : is_stratified       ? STRATIFIED_EVERY_NS
                                             : FIBER_SCAN_EVERY_NS;
    scans->fiber_scan_at_ns = now_ns + random_near(MAX(every_ns, rest_ns), 0.5);
}

/* A scan waits for the survey of new fibers, unless a poll cannot. */
static void survey_or_scan(struct periodic_scans *scans, int64_t now_ns)
{
    scans->is_surveying = list_strata_extend(&scans->strata);
    if (scans->is_surveying)
        scans->fiber_scan_at_ns = now_ns + SURVEY_STEP_NS;
    else
        take_fiber_scan(scans, now_ns);
}

static bool is_due(int64_t at_ns, int64_t now_ns)
{
    return at_ns && at_ns <= now_ns;
}

int64_t periodic_scans_run(struct periodic_scans *scans, int64_t now_ns)
{
    if (scans->target->window.probing == PROBING_EXACT &&
        (int64_t)scans->target->news.unlisted_fibers >= MORE_FIBERS_AFTER)
        fiber_table_grow(&scans->loader->fibers);
    if (is_due(scans->seed_at_ns, now_ns))
        seed(scans, now_ns);
    if (is_due(scans->fiber_scan_at_ns, now_ns))
        survey_or_scan(scans, now_ns);
    if (is_due(scans->forget_at_ns, now_ns)) {
        bool has_more = fiber_table_forget_unlisted(&scans->loader->fibers, scans->target,
                                                    &scans->forget_cursor);
        scans->forget_at_ns = has_more ? now_ns + 4 * UNHURRIED_PAUSE_NS : 0;
    }

    const int64_t times_ns[] = {scans->seed_at_ns, scans->fiber_scan_at_ns, scans->forget_at_ns};
    int64_t next_ns = INT64_MAX;
    for (size_t i = 0; i < ARRAY_SIZE(times_ns); i++)
        next_ns = times_ns[i] ? MIN(next_ns, times_ns[i]) : next_ns;
    return next_ns;
}

void periodic_scans_catch_up(struct periodic_scans *scans, int64_t now_ns)
{
    if (scans->seed_at_ns && scans->target->window.probing == PROBING_EXACT)
        seed(scans, now_ns);
    if (scans->fiber_scan_at_ns && scans->fiber_scan_ns == 0)
        take_fiber_scan(scans, now_ns);
}
