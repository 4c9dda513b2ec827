#include "capture/scopes/scope_profile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "model/group_pattern.h"
#include "target/proc/procfs.h"

#define SHORT_OF_RATE 0.9
#define CROWDED_SHARE 0.02

/* How long this thread has waited for a CPU; 0 if the kernel does not say. */
static int64_t own_wait_ns(void)
{
    char text[96], *second;

    if (procfs_read(AT_FDCWD, "/proc/thread-self/schedstat", text, sizeof text) <= 0)
        return 0;
    second = strchr(text, ' ');
    return second ? strtoll(second, NULL, 10) : 0;
}

static void count_sample(void *context, int64_t time_ns, uint32_t path)
{
    struct scope_recording *recording = context;

    (void)time_ns;
    while (recording->counts.count <= path)
        *vec_push(&recording->counts) = 0;
    recording->counts.items[path]++;
}

void scope_recording_begin(struct scope_recording *recording, struct scopes *scopes, int rate_hz)
{
    *recording = (struct scope_recording){
        .poller = {scopes, rate_hz, count_sample, recording},
        .start_unix_ns = clock_read_ns(CLOCK_REALTIME),
        .start_ns = now_ns(),
        .start_cpu_ns = thread_cpu_ns(),
        .start_wait_ns = own_wait_ns(),
    };
}

static void add_path(struct profile *profile, const struct scope_path *path, int64_t count,
                     double period_ns)
{
    uint32_t stack[ARRAY_SIZE(path->names)];

    for (size_t i = 0; i < path->depth; i++) {
        struct profile_frame frame = {.function = path->names[path->depth - 1 - i]};

        stack[i] = profile_add_location(
            profile, &(struct profile_location){.frames = &frame, .frame_count = 1});
    }
    profile_add(profile, &(struct profile_sample){.stack = stack,
                                                  .depth = path->depth,
                                                  .group = path->label,
                                                  .worker = path->tid,
                                                  .count = count,
                                                  .weight_ns = llround((double)count * period_ns)});
}

static void note_cost(struct profile *profile, const struct scope_recording *recording)
{
    const struct scope_poller *poller = &recording->poller;
    double span_ns = (double)(now_ns() - recording->start_ns);
    double own = (double)(thread_cpu_ns() - recording->start_cpu_ns);
    double waited = (double)(own_wait_ns() - recording->start_wait_ns) / span_ns;
    double miss_ns = scope_poller_miss_ns(poller);
    double rate_hz = (double)poller->rounds * NS_PER_S / (double)poller->polled_ns;

    if (miss_ns >= 0 || !poller->changes)
        profile_add_caveat(profile,
                           "Cost to the target: up to ~%.2f%% of a core, in %" PRId64
                           " cache misses. Our own: %.1f%% of a core.",
                           100 * (double)poller->changes * fabs(miss_ns) /
                               (double)poller->polled_ns,
                           poller->changes, 100 * own / span_ns);
    else
        profile_add_caveat(profile, "Cost to the target: %" PRId64 " cache misses.",
                           poller->changes);
    if (poller->rounds > 100 && rate_hz < SHORT_OF_RATE * poller->rate_hz)
        profile_add_caveat(profile, "The rate is short of the %d Hz asked for.", poller->rate_hz);
    if (waited > CROWDED_SHARE)
        profile_add_caveat(profile,
                           "fiberprof waited for a CPU %.0f%% of the time, so its own use may have "
                           "slowed the target too.",
                           100 * waited);
}

static void note_errors(struct profile *profile, const struct scope_poller *poller)
{
    struct scope_errors errors = scopes_errors(poller->scopes);
    const struct {
        const char *what;
        uint64_t count;
    } counts[] = {
        {"Torn reads, which are in no figure", poller->torn},
        {"Entries too deep to be named, since the program began", errors.too_deep},
        {"Leaves without an entry, since the program began", errors.strays},
        {"Threads that found no room for their scopes", errors.unplaced},
    };

    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        if (counts[i].count)
            profile_add_caveat(profile, "%s: %" PRIu64 ".", counts[i].what, counts[i].count);
    }
    if (errors.withdrawn)
        profile_add_caveat(
            profile, "Scopes left out, for being open across an await: %" PRIu64 ", such as %.30s.",
            errors.withdrawn, errors.first_withdrawn);
}

struct profile *scope_recording_end(struct scope_recording *recording, const char *command,
                                    const char *only_group)
{
    const struct scope_poller *poller = &recording->poller;
    struct profile *profile = profile_new(PROFILE_SCOPES);
    struct group_pattern groups = {.text = only_group};
    double period_ns = poller->rounds ? (double)poller->polled_ns / (double)poller->rounds : 0;

    snprintf(profile->command, sizeof profile->command, "%s", command);
    profile->is_estimate = true;
    profile->period_ns = llround(period_ns);
    profile->start_unix_ns = recording->start_unix_ns;
    profile->duration_ns = poller->polled_ns;
    if (poller->rounds)
        note_cost(profile, recording);
    note_errors(profile, poller);
    for (uint32_t id = 0; id < recording->counts.count; id++) {
        struct scope_path path;

        scopes_path(poller->scopes, id, &path);
        path.label = path.label ?: command;
        if (!path.depth || !recording->counts.items[id])
            continue;

        enum group_match match = group_pattern_match(&groups, path.label);
        if (match == GROUP_KEPT_ALONE)
            profile_drop_samples(profile);
        if (match != GROUP_LEFT_OUT)
            add_path(profile, &path, recording->counts.items[id], period_ns);
    }
    free(recording->counts.items);
    return profile;
}
