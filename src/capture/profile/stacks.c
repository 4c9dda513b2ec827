#include "capture/profile/stacks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/threads.h"
#include "capture/kernel/iterator.h"
#include "capture/kernel/ring.h"
#include "capture/profile/gap_hook.h"
#include "capture/profile/stack_caveats.h"
#include "runtimes/list_strata.h"

#define QUEUE_BYTES (128U << 20)
#define LIST_VISIT_FIBERS 48
#define SURVEY_STEP_NS (1 * NS_PER_MS)

/* At most. */
#define LIST_VISIT_EVERY_NS (20 * NS_PER_MS)
#define SLEEPERS_VISIT_EVERY_NS (10 * NS_PER_MS)
#define GAP_VISIT_EVERY_NS (100 * NS_PER_MS)

/* Shares of the budget. */
#define VISITS_SHARE 0.8
#define GAP_STACKS_SHARE 0.6
#define SLEEPERS_SHARE 0.3

struct stacks {
    struct stacks_options options;
    struct globals *globals;
    struct ring *ring;
    struct ring_drops drops;
    struct stack_sums sums; /* the ring's consumer's, until the ring is closed */

    pthread_mutex_t lock; /* over the list, not its items */
    VEC(struct stack_names *) images;
    size_t closed_images;

    /* Of the image that is being recorded. */
    struct target *target; /* NULL if there is none */
    struct stack_names *names;
    int visitor; /* a link, or 0 */
    struct gap_hook gap_hook;
    double budget;
    struct list_strata strata;
    int64_t image_start_ns, threads_at_ns, list_at_ns;
    int64_t sleepers_seen_ns, list_seen_ns;
    bool is_exact;

    int64_t start_ns, end_ns, period_ns;
    struct stack_history history;
};

struct stacks *stacks_new(const struct stacks_options *options)
{
    struct stacks *stacks = xcalloc(1, sizeof *stacks);

    stacks->options = *options;
    stacks->sums = (struct stack_sums){profile_new(options->kind), .groups.text = options->group};
    pthread_mutex_init(&stacks->lock, NULL);
    return stacks;
}

void stacks_configure(const struct stacks *stacks, struct objects_options *options)
{
    static const enum stack_source sources[] = {[PROFILE_CPU] = STACKS_CPU,
                                                [PROFILE_OFF_CPU] = STACKS_GAPS,
                                                [PROFILE_PARKED] = STACKS_PARKS};

    if (!stacks)
        return;
    options->gaps = false;
    options->samples = stacks->options.kind == PROFILE_CPU;
    options->bpf.stack_sources = sources[stacks->options.kind];
    options->bpf.stacks_have_kernel = stacks->options.has_kernel;
}

/* Records come in the order of their images, so those before this one are done with. */
static struct stack_names *names_of(struct stacks *stacks, uint32_t image)
{
    SCOPED_LOCK(&stacks->lock);
    if (image <= stacks->closed_images || image > stacks->images.count)
        return NULL;
    while (stacks->closed_images + 1 < image)
        stack_names_close(stacks->images.items[stacks->closed_images++]);
    return stacks->images.items[image - 1];
}

/* A cut carries the drops so far, which tell whether the stays still open really are. */
struct cut_record {
    struct record_header header;
    uint64_t lost_ends;
};

static void consume(void *context, const struct record_header *record, size_t size)
{
    struct stacks *stacks = context;
    int64_t time_ns = (int64_t)record->time_ns;
    struct stack_names *names;

    if (record->kind == RECORD_STAY_END)
        stack_sums_end_stay(&stacks->sums, ((const struct stay_end_record *)record)->stay, time_ns);
    else if (record->kind == RECORD_STAYS_CUT)
        stack_sums_end_stays(&stacks->sums, time_ns,
                             !((const struct cut_record *)record)->lost_ends);
    else if (size >= sizeof(struct stack_record) && (names = names_of(stacks, record->image)))
        stack_sums_add(&stacks->sums, names, (const struct stack_record *)record);
}

static void cut_stays(struct stacks *stacks, int64_t time_ns)
{
    struct cut_record record = {{.kind = RECORD_STAYS_CUT, .time_ns = time_ns},
                                stacks->globals->ring_drops.closing_records +
                                    ring_unqueued(stacks->ring).closing_records};

    ring_insert(stacks->ring, &record.header, sizeof record);
}

static int check_runtime(const struct stacks_options *options, const struct runtime *runtime,
                         struct error *error)
{
    const char *command = runtime->process->command;

    if (runtime->why_no_frames)
        notice("%s", runtime->why_no_frames);
    if (runtime->abilities & SHOWS_WORKERS_ONLY &&
        (options->kind == PROFILE_PARKED || options->fiber || options->group))
        return fail(error, STATUS_NO_RUNTIME, "cannot use --parked, --fiber or --group on %s: %s",
                    command, runtime->why_no_sites.message);
    if (runtime->abilities & SHOWS_CURRENT_FIBER || options->kind == PROFILE_PARKED)
        return 0;
    if (options->kind == PROFILE_OFF_CPU || options->fiber || options->group)
        return fail(error, STATUS_NO_RUNTIME,
                    "cannot use %s on %s: its runtime shows its fibers through probes alone; build "
                    "it with fiberprof/probes.h",
                    options->kind == PROFILE_OFF_CPU ? "--off-cpu" : "--fiber or --group", command);
    notice("samples will have no fiber or group, because the runtime of %s shows its fibers "
           "through probes alone; build it with fiberprof/probes.h",
           command);
    return 0;
}

static int attach_programs(struct stacks *stacks, const struct bpf_object *object, pid_t pid,
                           struct error *error)
{
    bool follows_gaps = stacks->options.kind == PROFILE_OFF_CPU;

    if (stacks->options.kind == PROFILE_CPU || stacks->history.probes_parks)
        return 0;
    stacks->visitor = iterator_attach(object_program(object, "stack_visit"), pid);
    if (stacks->visitor > 0 && (!follows_gaps || gap_hook_attach(&stacks->gap_hook)))
        return 0;
    return fail(error, STATUS_HOST,
                "cannot hook the kernel's scheduler: %s; 'fiberprof check' shows what is missing",
                strerror(errno));
}

/* Each of these returns the CPU time that it took. */
static int64_t visit(struct stacks *stacks)
{
    int64_t cpu_ns = thread_cpu_ns();

    stacks->globals->visited_target = stacks->target->index;
    iterator_run(stacks->visitor);
    return thread_cpu_ns() - cpu_ns;
}

/* Apart from the list, which takes so long that the threads would move on while we hold a CPU. */
static int64_t visit_sleepers(struct stacks *stacks)
{
    int64_t since_ns = stacks->sleepers_seen_ns;

    stacks->sleepers_seen_ns = now_ns();
    stacks->globals->stack_settings.sleepers_ns = stacks->sleepers_seen_ns - since_ns;
    stacks->target->fiber_scan.is_done = true;
    return visit(stacks);
}

static int64_t visit_list(struct stacks *stacks)
{
    int64_t since_ns = stacks->list_seen_ns, cpu_ns = thread_cpu_ns();

    stacks->list_seen_ns = now_ns();
    stacks->globals->stack_settings.sleepers_ns = 0;
    list_strata_plan(&stacks->strata, LIST_VISIT_FIBERS, &stacks->target->fiber_scan);
    stacks->target->fiber_scan.elapsed_ns = stacks->list_seen_ns - since_ns;
    visit(stacks);
    return thread_cpu_ns() - cpu_ns;
}

int stacks_begin_image(struct stacks *stacks, struct loader *loader, struct target *target,
                       struct runtime *runtime, struct governor_options *governor,
                       struct error *error)
{
    const struct stacks_options *options = &stacks->options;
    const struct bpf_object *object = loader->objects.by_runtime[runtime->adapter->id];

    stacks->globals = loader->globals;
    if (check_runtime(options, runtime, error) < 0)
        return -1;
    if (!stacks->ring)
        stacks->ring = ring_open(object_map(object, "ring"), QUEUE_BYTES, consume, stacks, error);
    if (!stacks->ring)
        return -1;
    stacks->names = stack_names_open(runtime, options->runtime, error);
    if (!stacks->names)
        return -1;
    pthread_mutex_lock(&stacks->lock);
    *vec_push(&stacks->images) = stacks->names;
    pthread_mutex_unlock(&stacks->lock);

    stacks->target = target;
    stacks->history.abilities = runtime->abilities;
    stacks->history.traits = runtime->stack_traits;
    stacks->budget = governor->budget;
    stacks->strata.runtime = runtime;
    stacks->history.probes_parks =
        options->kind == PROFILE_PARKED && !(runtime->abilities & SHOWS_FIBER_LIST);
    governor->mode = stacks->history.probes_parks ? MODE_AUTO : MODE_SAMPLE;
    governor->keeps_frequency = governor->skips_gaps = true;
    governor->skips_samples = options->kind != PROFILE_CPU;
    stacks->is_exact = stacks->history.probes_parks;
    stacks->image_start_ns = stacks->threads_at_ns = stacks->list_at_ns = now_ns();
    stacks->sleepers_seen_ns = stacks->list_seen_ns = stacks->image_start_ns;
    if (!stacks->start_ns) {
        stacks->start_ns = stacks->image_start_ns;
        stacks->sums.profile->start_unix_ns = clock_read_ns(CLOCK_REALTIME);
    }
    stacks->globals->stack_settings = (struct stack_settings){
        .image = stacks->images.count,
        .copy_bytes = stack_names_copy_bytes(stacks->names),
        .fiber = options->fiber,
        .gaps_per_tick =
            (uint32_t)(stacks->budget * GAP_STACKS_SHARE * GAP_TICK_NS / STACK_COST_NS),
    };
    stacks->gap_hook =
        (struct gap_hook){loader, object, target, runtime->process, stacks->budget, .cycle = 1};
    return attach_programs(stacks, object, runtime->process->pid, error);
}

bool stacks_need_probes(const struct stacks *stacks)
{
    return stacks && stacks->history.probes_parks;
}

void stacks_see_new_code(struct stacks *stacks)
{
    if (stacks && stacks->target)
        stack_names_see_new_code(stacks->names);
}

/* BPF ends exact probing by itself, and a governor begins no other window in the same turn. */
static void follow_probing(struct stacks *stacks)
{
    const struct target *target = stacks->target;
    bool was_exact = stacks->is_exact;

    stacks->is_exact = __atomic_load_n(&target->window.probing, __ATOMIC_ACQUIRE) == PROBING_EXACT;
    if (was_exact && !stacks->is_exact) {
        stacks->history.exact_ns += (int64_t)(target->window.end_ns - target->window.start_ns);
        stacks->history.has_left_exact |= target->token_bucket.meters[COST_PROBES].spent_ns != 0;
        stacks->history.was_stopped |= target->window.was_revoked;
        cut_stays(stacks, (int64_t)target->window.end_ns);
    }
}

/* Returns when the next visit is due. */
static int64_t earn(const struct stacks *stacks, int64_t cost_ns, int64_t least_ns, double share)
{
    int64_t earned_ns = (int64_t)((double)cost_ns / (stacks->budget * share));

    return now_ns() + random_near(MAX(least_ns, earned_ns), 0.5);
}

static void end_gaps(struct stacks *stacks, int64_t time_ns)
{
    stacks->globals->stack_settings.gap_cycle = 0;
    visit(stacks);
    cut_stays(stacks, time_ns);
}

static void end_gaps_if_hook_was_taken(struct stacks *stacks)
{
    struct gap_hook *hook = &stacks->gap_hook;

    if (!hook->link || hook->link->state == LEASE_HELD)
        return;
    stacks->history.has_missed_window = true;
    end_gaps(stacks, hook->link->closed_ns);
    gap_hook_detach(hook);
}

static int64_t serve_gaps(struct stacks *stacks)
{
    struct gap_hook *hook = &stacks->gap_hook;
    int64_t time_ns = now_ns(), attach_at_ns;

    if (!hook->link && !gap_hook_attach(hook)) {
        stacks->history.has_missed_window = true;
        return time_ns + GAP_VISIT_EVERY_NS;
    }
    if (time_ns - hook->since_ns >= GAP_WINDOW_NS &&
        (attach_at_ns = gap_hook_review(hook, time_ns))) {
        stacks->history.has_gap_windows = true;
        end_gaps(stacks, time_ns);
        return attach_at_ns;
    }
    if (hook->cycle == 1)
        return earn(stacks, visit(stacks), GAP_VISIT_EVERY_NS, VISITS_SHARE - GAP_STACKS_SHARE);
    hook->own_cost_ns += 2 * visit(stacks);
    return hook->since_ns + GAP_WINDOW_NS;
}

static int64_t serve_parks(struct stacks *stacks)
{
    if (now_ns() >= stacks->threads_at_ns)
        stacks->threads_at_ns =
            earn(stacks, visit_sleepers(stacks), SLEEPERS_VISIT_EVERY_NS, SLEEPERS_SHARE);
    if (now_ns() >= stacks->list_at_ns)
        stacks->list_at_ns = list_strata_extend(&stacks->strata)
                                 ? now_ns() + SURVEY_STEP_NS
                                 : earn(stacks, visit_list(stacks), LIST_VISIT_EVERY_NS,
                                        VISITS_SHARE - SLEEPERS_SHARE);
    return MIN(stacks->threads_at_ns, stacks->list_at_ns);
}

int64_t stacks_serve(struct stacks *stacks)
{
    if (!stacks || !stacks->target)
        return INT64_MAX;
    stacks->globals->stack_settings.copy_bytes = stack_names_copy_bytes(stacks->names);
    if (stacks->history.probes_parks) {
        follow_probing(stacks);
        stacks->history.has_left_exact |= !stacks->is_exact && !stacks->target->news.ended_ns;
    }
    if (!stacks->visitor)
        return INT64_MAX;
    if (stacks->options.kind == PROFILE_PARKED)
        return serve_parks(stacks);
    end_gaps_if_hook_was_taken(stacks);
    if (now_ns() >= stacks->threads_at_ns)
        stacks->threads_at_ns = serve_gaps(stacks);
    gap_hook_renew(&stacks->gap_hook, stacks->threads_at_ns);
    return stacks->threads_at_ns;
}

void stacks_end_image(struct stacks *stacks, const struct target *target)
{
    if (!stacks || stacks->target != target)
        return;
    if (stacks->visitor > 0 && stacks->options.kind == PROFILE_PARKED) {
        visit_sleepers(stacks);
        visit_list(stacks);
    }
    if (stacks->history.probes_parks)
        follow_probing(stacks);
    end_gaps_if_hook_was_taken(stacks);
    stacks->globals->stack_settings.image = 0;
    stacks->end_ns = target->news.ended_ns ? (int64_t)target->news.ended_ns : now_ns();
    stacks->history.recorded_ns += stacks->end_ns - stacks->image_start_ns;
    cut_stays(stacks, stacks->end_ns);

    gap_hook_detach(&stacks->gap_hook);
    close(stacks->visitor ?: -1);
    stacks->visitor = 0;
    list_strata_release(&stacks->strata);
    stack_names_retire(stacks->names);
    stacks->period_ns = (int64_t)target->settings.sample_period_ns;
    stacks->drops = stacks->globals->ring_drops;
    stacks->target = NULL;
}

static void close_ring(struct stacks *stacks)
{
    if (stacks->ring)
        ring_close(stacks->ring, &stacks->drops);
    stacks->ring = NULL;
    stack_sums_end_stays(&stacks->sums, stacks->end_ns, true);
}

struct profile *stacks_finish(struct stacks *stacks, struct error *error)
{
    struct profile *profile = stacks->sums.profile;

    close_ring(stacks);
    profile->duration_ns = stacks->end_ns - stacks->start_ns;
    profile->lost_samples += (int64_t)stacks->drops.records;
    profile->period_ns = profile->kind == PROFILE_CPU ? stacks->period_ns : 0;
    return stack_caveats_add(&stacks->sums, &stacks->history, error) < 0 ? NULL : profile;
}

void stacks_free(struct stacks *stacks)
{
    close_ring(stacks);
    while (stacks->closed_images < stacks->images.count)
        stack_names_close(stacks->images.items[stacks->closed_images++]);
    free(stacks->images.items);
    intern_clear(&stacks->sums.park_stack);
    profile_free(stacks->sums.profile);
    free(stacks);
}
