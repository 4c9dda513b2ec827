#include "capture/cpu/cpu_reading.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "capture/cpu/cpu_counters.h"

#define READING_TRIES 4
#define READING_SKEW_MAX_NS (300 * NS_PER_US)

static struct cpu_figures figures_of(const struct cpu_hooks_status *kernel,
                                     const struct audit_record *record)
{
    int64_t lag_ns = record->state == AUDIT_ON_CPU ? now_ns() - (int64_t)record->settled_ns : 0;
    int64_t excluded_ns = kernel->has_queue_clock ? (int64_t)record->irq_excluded_ns : CPU_UNKNOWN;

    return (struct cpu_figures){{
        [CPU_ON_CPU] = (int64_t)record->on_cpu_ns + lag_ns,
        [CPU_SCHEDSTAT] = (int64_t)record->runtime_ns,
        [CPU_PROC_STAT] = CPU_UNKNOWN,
        [CPU_TEARDOWN] = (int64_t)record->teardown_ns,
        [CPU_WAKEUP] = kernel->has_queue_clock
                           ? (int64_t)(record->queue_clock_ns - record->on_cpu_ns)
                           : CPU_UNKNOWN,
        [CPU_STEAL] = kernel->has_queue_clock && kernel->has_steal_clock ? (int64_t)record->steal_ns
                                                                         : CPU_UNKNOWN,
        [CPU_IRQ_EXCLUDED] = kernel->has_irq_clock ? excluded_ns : 0,
        [CPU_TICK_LAG] = lag_ns,
        [CPU_HARDIRQ] = (int64_t)record->hardirq_ns,
        [CPU_SOFTIRQ] = (int64_t)record->softirq_ns,
        [CPU_SWITCHES] = (int64_t)record->switches,
        [CPU_PARKS] = (int64_t)record->parks,
    }};
}

struct cpu_thread cpu_reading_of_thread(const struct cpu_hooks *hooks, uint32_t slot, int dir,
                                        int event)
{
    struct cpu_hooks_status kernel = cpu_hooks_status(hooks);
    struct cpu_thread thread;

    for (int try = 0; try < READING_TRIES; try++) {
        struct audit_record before = cpu_hooks_read(hooks, slot);
        struct cpu_stat stat = {.cpu_ns = CPU_UNKNOWN};
        int64_t began_ns = now_ns(), schedstat_ns = CPU_UNKNOWN, *of = thread.figures.of;
        int64_t task_clock_ns = cpu_counters_task_clock_ns(event);

        if (cpu_hooks_is_alive(&before)) {
            stat = cpu_counters_stat(dir, (pid_t)before.tid);
            schedstat_ns = cpu_counters_schedstat_ns(dir, (pid_t)before.tid);
        }

        struct audit_record record = cpu_hooks_read(hooks, slot);
        thread = (struct cpu_thread){.tid = (pid_t)record.tid,
                                     .exited = !cpu_hooks_is_alive(&record) || record.exit_from_ns,
                                     .figures = figures_of(&kernel, &record)};
        memcpy(thread.name, stat.name[0] ? stat.name : record.name, sizeof thread.name);
        of[CPU_TASK_CLOCK] = task_clock_ns;
        of[CPU_PROC_STAT] = stat.cpu_ns;
        /* Where the file is gone, the hooks have read the number that it would show. */
        if (schedstat_ns != CPU_UNKNOWN)
            of[CPU_SCHEDSTAT] = schedstat_ns;
        /* Older kernels, 6.1 among them, charge a real-time thread without a tracepoint. */
        int64_t unseen_ns = of[CPU_SCHEDSTAT] - (int64_t)record.runtime_ns;
        of[CPU_TICK_LAG] -= MAX(0, MIN(unseen_ns, of[CPU_TICK_LAG]));
        /* cputime_adjust() makes utime and stime add up to schedstat; /proc rounds each down. */
        of[CPU_TICK_ROUNDING] = cpu_difference(stat.cpu_ns, of[CPU_SCHEDSTAT]);
        if (now_ns() - began_ns < READING_SKEW_MAX_NS &&
            record.runtime_ns - before.runtime_ns < READING_SKEW_MAX_NS)
            break;
    }
    return thread;
}

struct process_reading cpu_reading_of_process(pid_t pid, int dir)
{
    struct process_reading reading;
    clockid_t clock;

    for (int try = 0; try < READING_TRIES; try++) {
        bool has_clock = clock_getcpuclockid(pid, &clock) == 0;
        int64_t before_ns = has_clock ? clock_read_ns(clock) : 0;
        int64_t stat_ns = cpu_counters_stat(dir, 0).cpu_ns;
        int64_t exact_ns = has_clock ? clock_read_ns(clock) : 0;

        reading = (struct process_reading){now_ns(), stat_ns, exact_ns ? exact_ns : CPU_UNKNOWN};
        if (exact_ns - before_ns < READING_SKEW_MAX_NS)
            break;
    }
    return reading;
}
