#include "capture/session/process_tracker.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/kernel/holds.h"
#include "capture/session/agent_figures.h"
#include "runtimes/jvm/agent/agent.h"
#include "target/proc/launch.h"
#include "target/proc/pidfd.h"

#define LOOK_EVERY_NS (100 * NS_PER_MS)
#define STARTING_LOOK_EVERY_NS (2 * NS_PER_MS)
#define STARTING_MAX_NS (3 * NS_PER_S)

static bool is_over(const struct process_tracker *tracker)
{
    return tracker->status.state >= TRACKER_ENDED;
}

/* Time in which the process had no runtime, and so no fibers. */
static void aggregate_empty_time(struct process_tracker *tracker)
{
    int64_t end_ns = now_ns();
    struct sources sources = {
        .mode = EFFECTIVE_EXACT, .abilities = tracker->abilities, .is_sampled = true};
    struct poll_period period = {0};

    if (tracker->status.state != TRACKER_MEASURING || end_ns <= tracker->aggregated_ns)
        return;
    sources.duration_ns = sources.probed_ns = sources.basis_ns = end_ns - tracker->aggregated_ns;
    sources_describe(&sources, &period);
    aggregator_end_poll(tracker->setup.aggregator, &period);
    tracker->aggregated_ns = end_ns;
}

static void poll_image(struct process_tracker *tracker, bool is_last)
{
    if (tracker->image->governor)
        tracker->aggregated_ns = governor_poll(tracker->image->governor, is_last);
    else
        aggregate_empty_time(tracker);
}

static void retire_image(struct process_tracker *tracker)
{
    struct image *image = tracker->image;

    if (!image)
        return;
    poll_image(tracker, true);
    image_stop(image);
    *vec_push(&tracker->past) = image;
    tracker->image = NULL;
}

static void free_past_images(struct process_tracker *tracker, size_t most_kept)
{
    size_t kept = 0, left = tracker->past.count;

    vec_each (image, &tracker->past) {
        if (left-- > most_kept || image_is_released(*image))
            image_free(*image);
        else
            tracker->past.items[kept++] = *image;
    }
    tracker->past.count = kept;
}

static int look(struct process_tracker *tracker, bool rescans, struct error *error)
{
    struct image *image = tracker->image;
    bool was_measured = image->governor;

    if (!was_measured)
        aggregate_empty_time(tracker);
    int result = image_look(image, rescans, error);
    if (image->process && (image->runtime || !tracker->status.runtime)) {
        snprintf(tracker->status.command, sizeof tracker->status.command, "%s",
                 image->process->command);
        tracker->status.is_build_tool = image->is_build_tool;
    }
    tracker->status.has_lost_runtime = tracker->status.runtime && !image->runtime;
    if (result < 0 || !image->runtime || was_measured)
        return result;

    tracker->status.runtime = image->runtime->adapter->name;
    tracker->abilities = image->runtime->abilities;
    tracker->status.has_agent = tracker->abilities & HAS_AGENT;
    memcpy(tracker->status.runtime_version, image->runtime->version,
           sizeof tracker->status.runtime_version);
    tracker->aggregated_ns = now_ns();
    if (tracker->status.state == TRACKER_WAITING) {
        tracker->start_ns = tracker->aggregated_ns;
        tracker->start_unix_ns = clock_read_ns(CLOCK_REALTIME);
    }
    tracker->status.state = TRACKER_MEASURING;
    return 0;
}

static bool may_rescan(const struct image *image)
{
    return now_ns() >= (int64_t)image->target->settings.rescan_at_ns;
}

static int wait_until_started(struct process_tracker *tracker, struct error *error)
{
    int64_t deadline_ns = now_ns() + STARTING_MAX_NS;

    if (tracker->image->is_starting)
        notice("%s (pid %d) is still starting; waiting for it", tracker->status.command,
               tracker->setup.pid);
    while (tracker->image->is_starting && now_ns() < deadline_ns &&
           !pidfd_has_ended(tracker->pidfd)) {
        usleep(STARTING_LOOK_EVERY_NS / NS_PER_US);
        if (look(tracker, may_rescan(tracker->image), error) < 0)
            return -1;
    }
    return 0;
}

static void drop_opened(struct process_tracker *tracker)
{
    struct process *process = tracker->opened ? tracker->opened->process : NULL;

    runtime_close(tracker->opened);
    process_close(process);
    tracker->opened = NULL;
}

int tracker_start(struct process_tracker *tracker, struct error *error)
{
    tracker->pidfd = pidfd_for(tracker->setup.pid);
    tracker->image = image_new(&tracker->setup, error);
    if (!tracker->image)
        return -1;
    error_set(&tracker->status.error, STATUS_NO_RUNTIME,
              "the command ended before it showed a runtime");
    if (tracker->setup.launch)
        return launch_release(tracker->setup.launch, error);
    if (tracker->setup.awaits_runtime)
        return 0;
    /* Only now would an exec be noticed, so what was read before may be out of date. */
    if (tracker->opened && !process_has_execed(tracker->opened->process) &&
        !process_scan_modules(tracker->opened->process)) {
        tracker->image->process = tracker->opened->process;
        tracker->image->runtime = tracker->opened;
        tracker->opened = NULL;
    }
    drop_opened(tracker);
    if (look(tracker, false, error) < 0 || wait_until_started(tracker, error) < 0 ||
        tracker->status.state != TRACKER_MEASURING)
        return -1;
    /* An earlier look may have said why there was no runtime. */
    *error = (struct error){0};
    return 0;
}

static int follow_exec(struct process_tracker *tracker, struct error *error)
{
    retire_image(tracker);
    free_past_images(tracker, TRACKER_IMAGES - 1);
    tracker->image = image_new(&tracker->setup, error);
    if (!tracker->image || look(tracker, true, error) < 0)
        return -1;
    if (tracker->status.state == TRACKER_MEASURING && !tracker->image->runtime)
        notice("process %d now runs %s, which shows no %s runtime so far", tracker->setup.pid,
               tracker->image->process->command,
               tracker->setup.runtime.name ? tracker->setup.runtime.name : "supported");
    return 0;
}

static int serve_image(struct process_tracker *tracker, int64_t *next_ns, struct error *error)
{
    struct target *target = tracker->image->target;
    const struct session_options *setup = &tracker->setup;
    int holds = setup->loader->holds;
    /* BPF writes the cause of a hold before the hold, so news that is read after this has it. */
    bool is_held = setup->holds && holds_is_held(holds, setup->pid);
    bool rescans = is_held || may_rescan(tracker->image);
    /* While has_new_code stays set, BPF does not ring the doorbell for it again. */
    bool has_news =
        rescans &&
        (__atomic_exchange_n(&target->news.has_new_code, false, __ATOMIC_SEQ_CST) || is_held);
    bool has_ended = __atomic_load_n(&target->news.ended_ns, __ATOMIC_ACQUIRE);
    bool is_due =
        tracker->image->process ? has_news || tracker->image->is_starting : !tracker->setup.launch;
    int result = 0;

    if (target->news.has_execed && !tracker->setup.ends_at_exec) {
        /* Otherwise the hook is still at work, and will ring. */
        if (has_ended)
            result = follow_exec(tracker, error);
        is_held &= has_ended;
    } else if (is_due && !has_ended) {
        result = look(tracker, rescans, error);
    }
    /* A refused process stays held until end_as, or its exit could hide the refusal. */
    if (result < 0)
        return -1;
    if (is_held)
        holds_resume(holds, setup->pid);

    struct image *image = tracker->image;
    if (!image->governor) {
        loader_scan_threads(tracker->setup.loader, image->target);
        bool is_soon = image->is_starting && now_ns() - image->start_ns < STARTING_MAX_NS;
        *next_ns = now_ns() + (is_soon ? STARTING_LOOK_EVERY_NS : LOOK_EVERY_NS);
        return 0;
    }
    image_refresh(image);
    if (governor_serve(image->governor, next_ns, error) < 0 ||
        tracer_serve(tracker->setup.tracer, next_ns, error) < 0)
        return -1;
    int64_t stacks_due_ns = stacks_serve(tracker->setup.stacks);
    *next_ns = MIN(*next_ns, stacks_due_ns);
    reader_name_groups(image->reader);
    return 0;
}

static void end_as(struct process_tracker *tracker, enum tracker_state state)
{
    retire_image(tracker);
    tracker->status.state = state;
    if (tracker->setup.holds)
        holds_resume(tracker->setup.loader->holds, tracker->setup.pid);
}

int64_t tracker_serve(struct process_tracker *tracker)
{
    int64_t next_ns = INT64_MAX;

    if (is_over(tracker))
        return next_ns;

    const struct target *target = tracker->image->target;
    bool has_ended = (__atomic_load_n(&target->news.ended_ns, __ATOMIC_ACQUIRE) &&
                      (tracker->setup.ends_at_exec || !target->news.has_execed)) ||
                     pidfd_has_ended(tracker->pidfd);
    /* What fails because the process is on its way out is no failure. */
    if (!has_ended && serve_image(tracker, &next_ns, &tracker->status.error) < 0) {
        has_ended =
            tracker->status.error.status == STATUS_NO_PROCESS || pidfd_has_ended(tracker->pidfd);
        if (!has_ended)
            end_as(tracker, TRACKER_FAILED);
    }
    if (has_ended)
        end_as(tracker, TRACKER_ENDED);
    else if (!is_over(tracker))
        free_past_images(tracker, TRACKER_IMAGES);
    return next_ns;
}

void tracker_poll(struct process_tracker *tracker)
{
    tracker_serve(tracker);
    tracker_aggregate(tracker);
}

void tracker_aggregate(struct process_tracker *tracker)
{
    if (!is_over(tracker))
        poll_image(tracker, false);
}

void tracker_show(const struct process_tracker *tracker, const struct snapshot *snapshot)
{
    struct runtime *runtime = tracker->image ? tracker->image->runtime : NULL;

    if (runtime && runtime->abilities & HAS_AGENT)
        agent_show(runtime, agent_figures(snapshot));
}

bool tracker_is_in_window(const struct process_tracker *tracker)
{
    return !is_over(tracker) && tracker->image->governor &&
           governor_is_in_window(tracker->image->governor);
}

void tracker_end(struct process_tracker *tracker)
{
    tracker_serve(tracker);
    if (!is_over(tracker))
        end_as(tracker, TRACKER_ENDED);
}

void tracker_release(struct process_tracker *tracker)
{
    drop_opened(tracker);
    if (tracker->image)
        image_free(tracker->image);
    free_past_images(tracker, 0);
    free(tracker->past.items);
    if (tracker->pidfd > 0)
        close(tracker->pidfd);
}
