#include "capture/profile/gap_hook.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "capture/budget/review.h"
#include "target/proc/process.h"

/* What a switch costs the target when no stack is taken. */
#define SWITCH_COST_NS 200

/* Shares of the budget: for those switches while the hook stays on, and for all of a window. */
#define CONSTANT_SHARE 0.2
#define WINDOWS_SHARE 0.8

#define CYCLE_MAX 200
#define GRACE_NS (500 * NS_PER_MS)

static struct switch_rate count_switches(const struct gap_hook *hook)
{
    size_t cpus = MAX(libbpf_num_possible_cpus(), 1);
    AUTO_FREE struct switch_rate *rates = xcalloc(cpus, sizeof *rates);
    struct switch_rate sum = {0};
    uint32_t zero = 0;

    bpf_map_lookup_elem(object_map(hook->object, "switch_rates"), &zero, rates);
    for (size_t cpu = 0; cpu < cpus; cpu++) {
        sum.switches += rates[cpu].switches;
        sum.stacks += rates[cpu].stacks;
    }
    return sum;
}

bool gap_hook_attach(struct gap_hook *hook)
{
    hook->counts = count_switches(hook);

    struct lease_terms terms = {hook->target,
                                .program = object_program(hook->object, "gap_stack_hook")};
    int64_t cpu_ns = thread_cpu_ns();

    hook->loader->globals->stack_settings.gap_cycle = hook->cycle;
    hook->link = lease_tracepoint(hook->loader->guard, terms, NULL, 0);
    if (!hook->link)
        return false;
    hook->since_ns = now_ns();
    gap_hook_renew(hook, hook->since_ns);
    hook->since_cpu_ns = process_cpu_ns(hook->process);
    hook->own_cost_ns = patch_cost_ns(&hook->price, 1, thread_cpu_ns() - cpu_ns);
    return true;
}

void gap_hook_detach(struct gap_hook *hook)
{
    lease_free(hook->link);
    hook->link = NULL;
}

void gap_hook_renew(struct gap_hook *hook, int64_t until_ns)
{
    if (hook->link && hook->budget < 1)
        hook->link->expires_ns = until_ns + GRACE_NS;
}

int64_t gap_hook_review(struct gap_hook *hook, int64_t time_ns)
{
    struct switch_rate counts = count_switches(hook);
    int64_t cpu_ns = process_cpu_ns(hook->process), length_ns = MAX(time_ns - hook->since_ns, 1);
    double least_ns = review_least_cores(hook->target) * (double)length_ns;
    double allowed_ns = hook->budget * MAX((double)(cpu_ns - hook->since_cpu_ns), least_ns);
    double switches_ns = (double)(counts.switches - hook->counts.switches) * SWITCH_COST_NS;
    double cost_ns = switches_ns + (double)(counts.stacks - hook->counts.stacks) * STACK_COST_NS +
                     (double)hook->own_cost_ns;
    bool was_constant = hook->cycle == 1;
    bool fits = switches_ns <= allowed_ns * CONSTANT_SHARE * (was_constant ? 1 : 0.5);

    hook->covered_ns = was_constant ? time_ns : hook->covered_ns + hook->cycle * length_ns;
    hook->cycle = fits ? 1 : 2 + (uint32_t)MIN(cost_ns / (allowed_ns * WINDOWS_SHARE), CYCLE_MAX);
    hook->counts = counts;
    hook->since_ns = time_ns;
    hook->since_cpu_ns = cpu_ns;
    hook->own_cost_ns = 0;
    if (was_constant && fits)
        return 0;
    gap_hook_detach(hook);
    return hook->covered_ns + random_near((int64_t)(hook->cycle - 1) * GAP_WINDOW_NS / 2, 1);
}
