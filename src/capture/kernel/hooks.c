#include "capture/kernel/hooks.h"

#include <errno.h>

#include "base/threads.h"
#include "capture/kernel/host.h"

static void free_link(struct lease **link)
{
    lease_free(*link);
    *link = NULL;
}

static int hook_scheduler(struct hooks *hooks, struct target *target, struct error *error)
{
    static const char *const names[SCHEDULER_HOOKS] = {"wakeup_hook", "switch_hook"};

    for (int hook = 0; hook < SCHEDULER_HOOKS; hook++) {
        struct lease **links = hooks->links[hook];
        struct lease_terms terms = {
            target, 1U << TOKEN_BUCKET_SWITCHES,
            .program = object_program(hooks->objects->first_with_runtime, names[hook])};

        if (links[target->index] && links[target->index]->expires_ns)
            free_link(&links[target->index]);
        if (!links[target->index])
            links[target->index] = lease_tracepoint(hooks->guard, terms, links, TARGETS_MAX);
        if (!links[target->index])
            return host_fail(error, "hook the kernel's scheduler", errno);
    }
    return 0;
}

int hooks_prepare_gaps(struct hooks *hooks, struct target *target, struct error *error)
{
    SCOPED_LOCK(&hooks->lock);
    return hook_scheduler(hooks, target, error);
}

int hooks_follow_gaps(struct hooks *hooks, struct target *target, bool on, struct error *error)
{
    SCOPED_LOCK(&hooks->lock);
    if (on) {
        if (hook_scheduler(hooks, target, error) < 0)
            return -1;
        target->gaps.window++;
    }
    __atomic_store_n(&target->gaps.are_followed, on, __ATOMIC_SEQ_CST);
    /* The guard closes them: where another tracer has the same tracepoint, that waits for RCU. */
    for (int hook = 0; !on && hook < SCHEDULER_HOOKS; hook++) {
        if (hooks->links[hook][target->index])
            lease_end(hooks->links[hook][target->index]);
    }
    return 0;
}

int hooks_sample(struct hooks *hooks, struct target *target, int64_t period_ns, struct error *error)
{
    SCOPED_LOCK(&hooks->lock);
    if (period_ns) {
        if (!hooks->sampler)
            hooks->sampler =
                sampler_open(object_program(hooks->objects->first_with_runtime, "sample"), error);
        if (!hooks->sampler)
            return -1;
        target->settings.sample_period_ns = period_ns;
    }
    __atomic_store_n(&target->settings.is_sampled, period_ns > 0, __ATOMIC_RELEASE);

    int64_t shortest_ns = 0;
    for (uint32_t index = 1; index <= hooks->objects->options.targets; index++) {
        const struct target *other = &hooks->targets[index];
        if (other->settings.is_sampled &&
            (!shortest_ns || (int64_t)other->settings.sample_period_ns < shortest_ns))
            shortest_ns = (int64_t)other->settings.sample_period_ns;
    }
    if (shortest_ns)
        hooks->globals->timer_period_ns = shortest_ns;
    if (hooks->sampler)
        sampler_run(hooks->sampler, shortest_ns);
    return 0;
}

void hooks_drop_target(struct hooks *hooks, struct target *target)
{
    struct error ignored;

    hooks_sample(hooks, target, 0, &ignored);
    SCOPED_LOCK(&hooks->lock);
    __atomic_store_n(&target->gaps.are_followed, false, __ATOMIC_SEQ_CST);
    for (int hook = SCHEDULER_HOOKS; hook-- > 0;)
        free_link(&hooks->links[hook][target->index]);
}

int64_t hooks_jitter_samples(struct hooks *hooks)
{
    if (pthread_mutex_trylock(&hooks->lock) != 0)
        return INT64_MAX;
    int64_t due_ns = hooks->sampler ? sampler_jitter(hooks->sampler) : INT64_MAX;
    pthread_mutex_unlock(&hooks->lock);
    return due_ns;
}

int hooks_try(struct hooks *hooks, struct error *error)
{
    struct target *nobody = &hooks->targets[0];
    int result = hooks_follow_gaps(hooks, nobody, true, error) < 0
                     ? -1
                     : hooks_sample(hooks, nobody, 1, error);

    hooks_drop_target(hooks, nobody);
    return result;
}
