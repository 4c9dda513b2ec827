#include "model/cpu_audit.h"

#define EXITED_ROWS_MAX 10000

int64_t cpu_difference(int64_t after, int64_t before)
{
    return after == CPU_UNKNOWN || before == CPU_UNKNOWN ? CPU_UNKNOWN : after - before;
}

int cpu_part_sign(enum cpu_field field)
{
    static const int signs[CPU_FIELD_COUNT] = {
        [CPU_TEARDOWN] = 1,      [CPU_WAKEUP] = 1,    [CPU_STEAL] = -1,
        [CPU_IRQ_EXCLUDED] = -1, [CPU_TICK_LAG] = -1, [CPU_TICK_ROUNDING] = 1,
        [CPU_UNEXPLAINED] = 1,
    };

    return signs[field];
}

void cpu_reconcile(struct cpu_figures *figures)
{
    int64_t *of = figures->of;
    /* What is gone from /proc can still be followed as far as schedstat. */
    int64_t goal_ns = of[of[CPU_PROC_STAT] == CPU_UNKNOWN ? CPU_SCHEDSTAT : CPU_PROC_STAT];
    int64_t rest_ns = cpu_difference(goal_ns, of[CPU_TASK_CLOCK]);

    for (enum cpu_field part = 0; part < CPU_FIELD_COUNT && rest_ns != CPU_UNKNOWN; part++) {
        if (part != CPU_UNEXPLAINED && of[part] != CPU_UNKNOWN)
            rest_ns -= cpu_part_sign(part) * of[part];
    }
    of[CPU_UNEXPLAINED] = rest_ns;
}

void cpu_audit_add(struct cpu_audit *audit, struct cpu_thread thread)
{
    int64_t *of = thread.figures.of, *totals = audit->totals.of;

    of[CPU_EXITED] = thread.exited ? of[CPU_SCHEDSTAT] : 0;
    of[CPU_BEGAN] = thread.began ? of[CPU_SCHEDSTAT] : 0;
    cpu_reconcile(&thread.figures);
    for (enum cpu_field field = 0; field < CPU_FIELD_COUNT; field++) {
        if (field == CPU_TASK_CLOCK || field == CPU_PROC_STAT || field == CPU_TICK_ROUNDING ||
            totals[field] == CPU_UNKNOWN)
            continue;
        totals[field] = of[field] == CPU_UNKNOWN ? CPU_UNKNOWN : totals[field] + of[field];
    }
    audit->thread_count++;
    audit->began_count += thread.began;
    audit->exited_count += thread.exited;
    if (!thread.exited || audit->exited_count <= EXITED_ROWS_MAX)
        *vec_push(&audit->threads) = thread;
}

static int busiest_first(const void *left, const void *right)
{
    const struct cpu_thread *a = left, *b = right;
    int64_t a_ns = a->figures.of[CPU_ON_CPU], b_ns = b->figures.of[CPU_ON_CPU];

    return a_ns != b_ns ? (a_ns < b_ns) - (a_ns > b_ns) : a->tid - b->tid;
}

void cpu_audit_finish(struct cpu_audit *audit, size_t top)
{
    cpu_reconcile(&audit->totals);
    vec_sort(&audit->threads, busiest_first);
    if (top && audit->threads.count > top)
        audit->threads.count = top;
}
