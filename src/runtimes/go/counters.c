#include "runtimes/go/counters.h"

#include <sys/param.h>

#define TRACKING_PERIOD 8
#define GAIN_MAX (1ULL << 36)
#define NEGLIGIBLE 25 /* one in so many */
#define STEADY_READS 12
#define TICKS_READ_MAX 256

/* Go records neither a switch of coroutines nor a call from C, and each begins a slice. */
void go_counters_add_file(struct go_counters *own, const struct go_file *file)
{
    own->misses_slices |= go_pclntab_has_name(&file->data, "runtime.coroswitch_m") ||
                          go_pclntab_has_name(&file->data, "_cgoexp_");
}

static uint64_t bucket_start_ns(struct go_histogram_form form, unsigned bucket)
{
    unsigned doublings = bucket < form.steps ? 0 : bucket / form.steps - 1;

    return (uint64_t)(bucket - doublings * form.steps) * form.first_width_ns << doublings;
}

static void spread(struct go_histogram_form form, unsigned bucket, double count,
                   double waits[HISTOGRAM_BUCKETS])
{
    uint64_t start_ns = bucket_start_ns(form, bucket), end_ns = bucket_start_ns(form, bucket + 1);
    unsigned first = histogram_bucket(start_ns), last = histogram_bucket(end_ns - 1);

    /* Both kinds divide a doubling evenly, so the buckets that one covers are equally wide. */
    for (unsigned i = first; i <= last; i++)
        waits[i] += count / (last - first + 1);
}

static bool read_syscall_ticks(const struct process *process, const struct go_config *config,
                               uint32_t *sum)
{
    uint64_t allp[2]; /* its array and its length */
    uint32_t ticks;

    if (!process_read(process, config->allp, allp, sizeof allp) || allp[1] > TICKS_READ_MAX)
        return false;
    for (uint64_t i = 0; i < allp[1]; i++) {
        uint64_t p = process_read_word(process, allp[0] + 8 * i);

        if (!process_read(process, p + config->p_syscalltick, &ticks, sizeof ticks))
            return false;
        *sum += ticks;
    }
    return true;
}

/*
 * Up to 1.25 each system call takes a turn among the eight, so a goroutine with a regular cycle can
 * have all of its waits recorded, or none. From 1.26 only a call that has lost its P does, as the
 * goroutine queues for another within its slice. A steady nGsyscallNoP shows that those are rare.
 */
static bool syscalls_are_harmless(struct go_counters *own, const struct process *process,
                                  const struct go_config *config, uint64_t slices)
{
    uint32_t ticks = 0, without_p = 0;
    bool are_rare = read_syscall_ticks(process, config, &ticks) &&
                    ticks - own->syscall_ticks <= slices / NEGLIGIBLE;
    bool is_steady =
        own->sched.syscalls_without_p &&
        process_read(process, own->sched.syscalls_without_p, &without_p, sizeof without_p) &&
        without_p == own->syscalls_without_p;

    own->syscall_ticks = ticks;
    own->syscalls_without_p = without_p;
    own->steady_reads = is_steady ? own->steady_reads + 1 : 0;
    return are_rare || own->steady_reads >= STEADY_READS;
}

static void count_slices(struct go_counters *own, const struct process *process,
                         const struct go_config *config, uint64_t slices,
                         struct scheduler_counters *counters)
{
    uint64_t ids, gs, reuses = own->reuses;

    if (own->misses_slices || !own->sched.goidgen ||
        !process_read(process, own->sched.goidgen, &ids, sizeof ids) ||
        !process_read(process, config->allgs + 8, &gs, sizeof gs))
        return;
    own->reuses = ids - gs;
    reuses = own->reuses - reuses;
    if (!syscalls_are_harmless(own, process, config, slices) || !counters->has_waits ||
        reuses + GAIN_MAX > 2 * GAIN_MAX)
        return;

    /* One g in eight dies with `tracking` set, which then times its next goroutine's first wait. */
    int64_t net =
        (int64_t)slices - own->excess - (int64_t)reuses * (TRACKING_PERIOD - 1) / TRACKING_PERIOD;

    counters->slice_step = TRACKING_PERIOD;
    counters->slices = MAX(net, 0);
    own->excess = counters->slices - net;
}

void go_counters_read(struct go_counters *own, const struct process *process,
                      const struct go_config *config, struct scheduler_counters *counters)
{
    struct go_histogram_form form = own->sched.form;
    uint64_t gains[GO_HISTOGRAM_BUCKETS_MAX], timed = 0;
    bool is_sound = own->has_baseline;

    if (!own->sched.time_to_run)
        return;
    if (!process_read(process, own->sched.time_to_run, gains, form.buckets * sizeof *gains)) {
        own->has_baseline = false;
        return;
    }
    for (unsigned i = 0; i < form.buckets; i++) {
        gains[i] -= own->buckets[i];
        own->buckets[i] += gains[i];
        is_sound &= gains[i] < GAIN_MAX;
        timed += i ? gains[i] : 0;
    }
    /* The first bucket has the zeros of goroutines that never queued, as after a system call or
     * a stack copy. If the second is in use too, it may also hold many true waits. */
    counters->wait_step = TRACKING_PERIOD;
    counters->has_waits = is_sound && MIN(gains[0], gains[1]) <= timed / NEGLIGIBLE;
    for (unsigned i = 1; i < form.buckets && counters->has_waits; i++)
        if (gains[i])
            spread(form, i, (double)gains[i], counters->waits);
    count_slices(own, process, config, timed * TRACKING_PERIOD, counters);
    own->has_baseline = true;
}
