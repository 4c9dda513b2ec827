#include "capture/session/follower.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/kernel/holds.h"
#include "capture/session/agent_figures.h"
#include "target/proc/launch.h"
#include "target/proc/pidfd.h"

#define LOOK_EVERY_NS (100 * NS_PER_MS)
#define STARTING_LOOK_EVERY_NS (2 * NS_PER_MS)
#define STARTING_MAX_NS (3 * NS_PER_S)

static bool is_over(const struct follower *follower)
{
    return follower->state >= FOLLOWER_ENDED;
}

static bool has_exited(const struct follower *follower)
{
    struct pollfd process = {follower->pidfd, POLLIN, 0};

    return poll(&process, 1, 0) > 0;
}

/* Time in which the process had no runtime, and so no fibers. */
static void book_empty_time(struct follower *follower, int64_t end_ns)
{
    struct method method = {.mode = EFFECTIVE_EXACT, .abilities = follower->abilities};
    struct stretch stretch = {0};

    if (follower->state != FOLLOWER_MEASURING || end_ns <= follower->booked_ns)
        return;
    method.duration_ns = method.probed_ns = method.basis_ns = end_ns - follower->booked_ns;
    method_describe(&method, &stretch);
    books_end_stretch(follower->setup.books, &stretch);
    follower->booked_ns = end_ns;
}

static void poll_image(struct follower *follower, bool is_last)
{
    if (follower->image->governor)
        follower->booked_ns = governor_poll(follower->image->governor, is_last);
    else
        book_empty_time(follower, now_ns());
}

static void retire_image(struct follower *follower)
{
    struct image *image = follower->image;

    if (!image)
        return;
    poll_image(follower, true);
    image_stop(image);
    *vec_push(&follower->past) = image;
    follower->image = NULL;
}

static void free_past_images(struct follower *follower, size_t most_kept)
{
    size_t kept = 0, left = follower->past.count;

    vec_each (image, &follower->past) {
        if (left-- > most_kept || image_is_released(*image))
            image_free(*image);
        else
            follower->past.items[kept++] = *image;
    }
    follower->past.count = kept;
}

static int look(struct follower *follower, bool rescans, struct error *error)
{
    struct image *image = follower->image;
    bool was_measured = image->governor;

    if (!was_measured)
        book_empty_time(follower, now_ns());
    int result = image_look(image, rescans, error);
    if (image->process && (image->runtime || !follower->runtime)) {
        snprintf(follower->command, sizeof follower->command, "%s", image->process->command);
        follower->is_build_tool = image->is_build_tool;
    }
    follower->has_lost_runtime = follower->runtime && !image->runtime;
    if (result < 0 || !image->runtime || was_measured)
        return result;

    follower->runtime = image->runtime->adapter->name;
    follower->abilities = image->runtime->abilities;
    follower->has_agent = image->runtime->has_agent;
    memcpy(follower->runtime_version, image->runtime->version, sizeof follower->runtime_version);
    follower->booked_ns = now_ns();
    if (follower->state == FOLLOWER_WAITING) {
        follower->start_ns = follower->booked_ns;
        follower->start_unix_ns = clock_read_ns(CLOCK_REALTIME);
    }
    follower->state = FOLLOWER_MEASURING;
    return 0;
}

static bool may_rescan(const struct image *image)
{
    return now_ns() >= (int64_t)image->target->rescan_at_ns;
}

static int wait_until_started(struct follower *follower, struct error *error)
{
    int64_t deadline_ns = now_ns() + STARTING_MAX_NS;

    if (follower->image->is_starting)
        notice("%s (pid %d) is still starting; waiting for it", follower->command,
               follower->setup.pid);
    while (follower->image->is_starting && now_ns() < deadline_ns && !has_exited(follower)) {
        usleep(STARTING_LOOK_EVERY_NS / NS_PER_US);
        if (look(follower, may_rescan(follower->image), error) < 0)
            return -1;
    }
    return 0;
}

int follower_start(struct follower *follower, struct error *error)
{
    follower->pidfd = pidfd_for(follower->setup.pid);
    follower->image = image_new(&follower->setup, error);
    if (!follower->image)
        return -1;
    error_set(&follower->error, STATUS_NO_RUNTIME, "the command ended before it showed a runtime");
    if (follower->launch)
        return launch_release(follower->launch, error);
    if (follower->awaits_runtime)
        return 0;
    if (look(follower, true, error) < 0 || wait_until_started(follower, error) < 0)
        return -1;
    if (follower->state != FOLLOWER_MEASURING)
        return -1;
    /* An earlier look may have said why there was no runtime. */
    *error = (struct error){0};
    return 0;
}

static int follow_exec(struct follower *follower, struct error *error)
{
    retire_image(follower);
    free_past_images(follower, FOLLOWER_IMAGES - 1);
    follower->image = image_new(&follower->setup, error);
    if (!follower->image || look(follower, true, error) < 0)
        return -1;
    if (follower->state == FOLLOWER_MEASURING && !follower->image->runtime)
        notice("process %d now runs %s, which shows no %s runtime so far", follower->setup.pid,
               follower->image->process->command,
               follower->setup.runtime.name ? follower->setup.runtime.name : "supported");
    return 0;
}

static int serve_image(struct follower *follower, int64_t *next_ns, struct error *error)
{
    struct target *target = follower->image->target;
    const struct image_setup *setup = &follower->setup;
    int holds = ledger_holds(setup->ledger);
    /* BPF tells why it holds a process first. So the news that is taken next includes the cause. */
    bool is_held = setup->holds && holds_is_held(holds, setup->pid);
    bool rescans = is_held || may_rescan(follower->image);
    /* News that is left there rings no more. */
    bool has_news =
        rescans && (__atomic_exchange_n(&target->has_new_code, false, __ATOMIC_SEQ_CST) || is_held);
    bool has_ended = __atomic_load_n(&target->ended_ns, __ATOMIC_ACQUIRE);
    bool is_due =
        follower->image->process ? has_news || follower->image->is_starting : !follower->launch;
    int result = 0;

    if (target->has_execed && !follower->ends_at_exec) {
        /* Otherwise the hook is still at work, and will ring. */
        if (has_ended)
            result = follow_exec(follower, error);
        is_held &= has_ended;
    } else if (is_due && !has_ended) {
        result = look(follower, rescans, error);
    }
    /* One that is refused stays held until that is on record, or it could pass for ended. */
    if (result < 0)
        return -1;
    if (is_held)
        holds_resume(holds, setup->pid);

    struct image *image = follower->image;
    if (!image->governor) {
        ledger_sweep(follower->setup.ledger, image->target);
        bool is_soon = image->is_starting && now_ns() - image->start_ns < STARTING_MAX_NS;
        *next_ns = now_ns() + (is_soon ? STARTING_LOOK_EVERY_NS : LOOK_EVERY_NS);
        return 0;
    }
    image_refresh(image);
    if (governor_serve(image->governor, next_ns, error) < 0 ||
        tracer_serve(follower->setup.tracer, next_ns, error) < 0)
        return -1;
    int64_t stacks_due_ns = stacks_serve(follower->setup.stacks);
    *next_ns = MIN(*next_ns, stacks_due_ns);
    reader_name_groups(image->reader);
    return 0;
}

static void end_as(struct follower *follower, enum follower_state state)
{
    int holds = ledger_holds(follower->setup.ledger);

    retire_image(follower);
    follower->state = state;
    if (follower->setup.holds && holds_is_held(holds, follower->setup.pid))
        holds_resume(holds, follower->setup.pid);
}

int64_t follower_serve(struct follower *follower)
{
    int64_t next_ns = INT64_MAX;

    if (is_over(follower))
        return next_ns;

    const struct target *target = follower->image->target;
    bool has_ended = (target->ended_ns && (follower->ends_at_exec || !target->has_execed)) ||
                     has_exited(follower);
    /* What fails because the process is on its way out is no failure. */
    if (!has_ended && serve_image(follower, &next_ns, &follower->error) < 0) {
        has_ended = follower->error.status == STATUS_NO_PROCESS || has_exited(follower);
        if (!has_ended)
            end_as(follower, FOLLOWER_FAILED);
    }
    if (has_ended)
        end_as(follower, FOLLOWER_ENDED);
    else if (!is_over(follower))
        free_past_images(follower, FOLLOWER_IMAGES);
    return next_ns;
}

void follower_poll(struct follower *follower)
{
    follower_serve(follower);
    follower_book(follower);
}

void follower_book(struct follower *follower)
{
    if (!is_over(follower))
        poll_image(follower, false);
}

void follower_show(const struct follower *follower, const struct snapshot *snapshot)
{
    struct runtime *runtime = follower->image ? follower->image->runtime : NULL;

    if (runtime && runtime->adapter->show)
        runtime->adapter->show(runtime, agent_figures(snapshot));
}

bool follower_is_in_window(const struct follower *follower)
{
    return !is_over(follower) && follower->image->governor &&
           governor_is_in_window(follower->image->governor);
}

void follower_end(struct follower *follower)
{
    follower_serve(follower);
    if (!is_over(follower))
        end_as(follower, FOLLOWER_ENDED);
}

void follower_release(struct follower *follower)
{
    if (follower->image)
        image_free(follower->image);
    free_past_images(follower, 0);
    free(follower->past.items);
    if (follower->pidfd > 0)
        close(follower->pidfd);
}
