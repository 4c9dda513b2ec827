#include "capture/kernel/hooks.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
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
            target, 1U << COST_SWITCHES,
            .program = object_program(hooks->objects->first_with_runtime, names[hook])};

        /* The guard also closes a link that was only prepared, if we are stopped. */
        if (links[target->index] &&
            (links[target->index]->expires_ns || links[target->index]->state != LEASE_HELD))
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

/* Runs the timers on the CPUs of all targets that want samples. They share one period: the longest
 * that any needs for its budget. Targets in exact mode count only if there is no other. */
static int run_sampler(struct hooks *hooks, struct error *error)
{
    uint32_t last = hooks->objects->options.targets;
    int64_t longest_ns[2] = {0};
    cpu_set_t cpus = {0};

    for (uint32_t index = 0; index <= last; index++) {
        bool is_exact = hooks->targets[index].window.probing == PROBING_EXACT;

        if (!hooks->periods_ns[index])
            continue;
        longest_ns[is_exact] = MAX(longest_ns[is_exact], hooks->periods_ns[index]);
        if (CPU_COUNT(&hooks->cpus[index]))
            CPU_OR(&cpus, &cpus, &hooks->cpus[index]);
        else
            memset(&cpus, 0xff, sizeof cpus);
    }

    int64_t period_ns = longest_ns[false] ?: longest_ns[true];
    for (uint32_t index = 0; index <= last; index++) {
        if (hooks->periods_ns[index])
            hooks->targets[index].settings.sample_period_ns = hooks->globals->timer_period_ns =
                period_ns;
    }
    return hooks->sampler ? sampler_run(hooks->sampler, period_ns, &cpus, error) : 0;
}

int hooks_sample(struct hooks *hooks, struct target *target, int64_t period_ns, struct error *error)
{
    SCOPED_LOCK(&hooks->lock);
    if (period_ns && !hooks->sampler)
        hooks->sampler = sampler_open(object_program(hooks->objects->first_with_runtime, "sample"));
    hooks->periods_ns[target->index] = period_ns;
    target->settings.sample_period_ns = period_ns ?: (int64_t)target->settings.sample_period_ns;
    __atomic_store_n(&target->settings.is_sampled, period_ns > 0, __ATOMIC_RELEASE);
    return run_sampler(hooks, error) < 0 ? -1 : 0;
}

void hooks_follow_cpus(struct hooks *hooks, struct target *target)
{
    cpu_set_t cpus;
    struct error ignored;

    _Static_assert(sizeof cpus == sizeof target->news.cpus, "CPUS_MAX must be CPU_SETSIZE");
    memcpy(&cpus, target->news.cpus, sizeof cpus);
    memset(target->news.cpus, 0, sizeof cpus);
    if (!CPU_COUNT(&cpus) || CPU_EQUAL(&cpus, &hooks->cpus[target->index]))
        return;

    SCOPED_LOCK(&hooks->lock);
    hooks->cpus[target->index] = cpus;
    /* Since the last scan, the target may have run where there was no timer. */
    if (target->settings.is_sampled && run_sampler(hooks, &ignored) != 0 &&
        target->window.probing != PROBING_EXACT)
        __atomic_fetch_add(&target->news.lost, 1, __ATOMIC_RELAXED);
}

void hooks_drop_target(struct hooks *hooks, struct target *target)
{
    struct error ignored;

    hooks_sample(hooks, target, 0, &ignored);
    SCOPED_LOCK(&hooks->lock);
    CPU_ZERO(&hooks->cpus[target->index]);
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
                     : hooks_sample(hooks, nobody, NS_PER_S, error);

    hooks_drop_target(hooks, nobody);
    return result;
}
