#include "capture/cpu_window.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu_counters.h"
#include "capture/cpu_hooks.h"
#include "target/procfs.h"

#define READING_TRIES 4
#define READING_SKEW_MAX_NS (300 * NS_PER_US)
#define LONGEST_TICK_US 10000
#define LAST_SWITCH_WAIT_MS 200

/* perf gives the sum of a thread and its descendants, or one thread's count from when we met it.
 * The first makes the total, as in `perf stat`, and the second the thread's row. */
struct family {
    pid_t tid;
    int event;
    int64_t opened_ns, first_ns;
};

struct tracked {
    bool is_known, began;
    uint32_t version; /* of its record, at the first reading */
    int event;
    int64_t before_event_ns; /* on the CPU before `event` was opened, by our clock */
    struct cpu_figures first;
};

struct process_reading {
    int64_t at_ns, stat_ns, exact_ns;
};

struct cpu_window {
    struct cpu_audit *audit;
    int dir, pidfd;
    struct cpu_hooks *hooks;
    struct cpu_hooks_status status;
    VEC(struct tracked) by_slot;
    VEC(struct family) families;
    bool lacks_family;
    struct process_reading first;
};

static bool is_alive(const struct audit_record *record)
{
    return record->state == AUDIT_ON_CPU || record->state == AUDIT_OFF_CPU;
}

static size_t count_slots(struct cpu_window *window)
{
    window->status = cpu_hooks_status(window->hooks);
    while (window->by_slot.count < window->status.slot_count)
        vec_push(&window->by_slot)->event = -1;
    return window->by_slot.count;
}

static int open_event(struct cpu_window *window, pid_t tid, bool with_descendants)
{
    int event = cpu_counters_open_task_clock(tid, with_descendants);

    if (event < 0 && event != -ESRCH) {
        window->audit->perf_errno = -event;
        window->lacks_family |= with_descendants;
    }
    return event;
}

static struct cpu_figures figures_of(const struct cpu_window *window,
                                     const struct audit_record *record)
{
    const struct cpu_hooks_status *kernel = &window->status;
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

/* Reads one thread's counters back to back, and again if a tick or a preemption came between. */
static struct cpu_thread read_thread(const struct cpu_window *window, uint32_t slot)
{
    struct cpu_thread thread;

    for (int try = 0; try < READING_TRIES; try++) {
        struct audit_record before = cpu_hooks_read(window->hooks, slot);
        struct cpu_stat stat = {.cpu_ns = CPU_UNKNOWN};
        int64_t began_ns = now_ns(), schedstat_ns = CPU_UNKNOWN, *of = thread.figures.of;
        int64_t task_clock_ns = cpu_counters_task_clock_ns(window->by_slot.items[slot].event);

        if (is_alive(&before)) {
            stat = cpu_counters_stat(window->dir, (pid_t)before.tid);
            schedstat_ns = cpu_counters_schedstat_ns(window->dir, (pid_t)before.tid);
        }

        struct audit_record record = cpu_hooks_read(window->hooks, slot);
        thread = (struct cpu_thread){.tid = (pid_t)record.tid,
                                     .exited = !is_alive(&record) || record.exit_from_ns,
                                     .figures = figures_of(window, &record)};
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

static struct process_reading read_process(const struct cpu_window *window)
{
    struct process_reading reading;
    clockid_t clock;

    for (int try = 0; try < READING_TRIES; try++) {
        bool has_clock = clock_getcpuclockid(window->audit->pid, &clock) == 0;
        int64_t before_ns = has_clock ? clock_read_ns(clock) : 0;
        int64_t stat_ns = cpu_counters_stat(window->dir, 0).cpu_ns;
        int64_t exact_ns = has_clock ? clock_read_ns(clock) : 0;

        reading = (struct process_reading){now_ns(), stat_ns, exact_ns ? exact_ns : CPU_UNKNOWN};
        if (exact_ns - before_ns < READING_SKEW_MAX_NS)
            break;
    }
    return reading;
}

/* A thread born while the events are being opened may have inherited its parent's already. */
static bool has_inherited(const struct cpu_window *window, const struct audit_record *record)
{
    if (!record->born_ns)
        return false;
    vec_each (family, &window->families) {
        if (family->tid == (pid_t)record->parent_tid)
            return family->opened_ns < (int64_t)record->born_ns;
    }
    return true;
}

static void open_families(struct cpu_window *window)
{
    for (uint32_t slot = 0; slot < count_slots(window) && !window->lacks_family; slot++) {
        struct audit_record record = cpu_hooks_read(window->hooks, slot);

        if (record.state == AUDIT_FREE || has_inherited(window, &record))
            continue;

        int event = open_event(window, (pid_t)record.tid, true);
        *vec_push(&window->families) =
            (struct family){(pid_t)record.tid, event, event < 0 ? INT64_MAX : now_ns(), 0};
    }
    if (!window->lacks_family)
        return;
    /* There will be no total, so leave the descriptors to the rows. */
    vec_each (family, &window->families) {
        if (family->event >= 0)
            close(family->event);
    }
    window->families.count = 0;
}

static void forget(struct cpu_window *window, uint32_t slot)
{
    struct tracked *tracked = &window->by_slot.items[slot];

    if (tracked->event >= 0)
        close(tracked->event);
    *tracked = (struct tracked){.event = -1};
}

static bool has_run(const struct cpu_window *window, uint32_t slot)
{
    struct audit_record record = cpu_hooks_read(window->hooks, slot);

    return record.state == AUDIT_ON_CPU || record.version != window->by_slot.items[slot].version;
}

static void read_changed_threads(struct cpu_window *window)
{
    size_t count = count_slots(window);

    for (uint32_t slot = 0; slot < count; slot++) {
        struct tracked *tracked = &window->by_slot.items[slot];
        struct audit_record record = cpu_hooks_read(window->hooks, slot);

        if (record.state == AUDIT_DEAD) {
            forget(window, slot);
            cpu_hooks_recycle(window->hooks, slot);
        } else if (is_alive(&record) && (!tracked->is_known || has_run(window, slot))) {
            tracked->version = record.version;
            tracked->first = read_thread(window, slot).figures;
            tracked->is_known = true;
        }
    }
}

static void take_first_readings(struct cpu_window *window)
{
    for (uint32_t slot = 0; slot < count_slots(window); slot++) {
        struct audit_record record = cpu_hooks_read(window->hooks, slot);

        if (is_alive(&record))
            window->by_slot.items[slot].event = open_event(window, (pid_t)record.tid, false);
    }
    /* After a tick, the hooks have seen the scheduler charge each thread that runs. */
    usleep(LONGEST_TICK_US);

    /* Reading thousands of threads takes a while, so those that ran meanwhile are read again. */
    read_changed_threads(window);
    vec_each (family, &window->families)
        family->first_ns = cpu_counters_task_clock_ns(family->event);
    window->first = read_process(window);
    read_changed_threads(window);
}

static void meet(struct cpu_window *window, uint32_t slot, const struct audit_record *record)
{
    struct tracked *tracked = &window->by_slot.items[slot];

    tracked->is_known = tracked->began = true;
    if (!is_alive(record))
        return;
    tracked->event = open_event(window, (pid_t)record->tid, false);

    struct cpu_figures now = read_thread(window, slot).figures;
    if (now.of[CPU_TASK_CLOCK] != CPU_UNKNOWN)
        tracked->before_event_ns =
            now.of[CPU_ON_CPU] - now.of[CPU_TEARDOWN] - now.of[CPU_TASK_CLOCK];
}

static void take_last_reading(struct cpu_window *window, uint32_t slot)
{
    const struct tracked *tracked = &window->by_slot.items[slot];
    struct cpu_thread thread = read_thread(window, slot);
    int64_t *of = thread.figures.of;

    for (enum cpu_field field = 0; field < CPU_FIELD_COUNT; field++)
        of[field] = cpu_difference(of[field], tracked->first.of[field]);
    thread.began = tracked->began;
    thread.is_task_clock_estimated = thread.began && of[CPU_TASK_CLOCK] != CPU_UNKNOWN;
    if (thread.is_task_clock_estimated)
        of[CPU_TASK_CLOCK] += tracked->before_event_ns;
    cpu_audit_add(window->audit, thread);
}

/* Returns how many threads live. */
static size_t tend(struct cpu_window *window)
{
    size_t count = count_slots(window), alive = 0;

    for (uint32_t slot = 0; slot < count; slot++) {
        struct audit_record record = cpu_hooks_read(window->hooks, slot);

        if (record.state != AUDIT_FREE && !window->by_slot.items[slot].is_known)
            meet(window, slot, &record);
        alive += is_alive(&record);
        if (record.state == AUDIT_DEAD) {
            take_last_reading(window, slot);
            forget(window, slot);
            cpu_hooks_recycle(window->hooks, slot);
        }
    }
    return alive;
}

void cpu_window_tend(struct cpu_window *window)
{
    tend(window);
}

int cpu_window_end_fd(const struct cpu_window *window)
{
    return window->pidfd;
}

static bool has_ended(const struct cpu_window *window)
{
    return poll(&(struct pollfd){window->pidfd, POLLIN, 0}, 1, 0) > 0;
}

static int open_process(struct cpu_window *window, pid_t pid, struct error *error)
{
    pid_t owner = procfs_process_of(pid);
    char path[32];

    if (owner > 0 && owner != pid)
        return fail(error, STATUS_NO_PROCESS, "%d is a thread of process %d; give -p %d", pid,
                    owner, owner);
    snprintf(path, sizeof path, "/proc/%d", pid);
    window->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (window->pidfd >= 0)
        window->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (window->dir < 0 && errno != ESRCH)
        return fail(error, STATUS_FAILED, "cannot open %s: %s", path, strerror(errno));
    if (window->dir < 0 || has_ended(window))
        return fail(error, STATUS_NO_PROCESS, "no process %d is running; pgrep finds one by name",
                    pid);
    return 0;
}

static void window_free(struct cpu_window *window)
{
    cpu_hooks_free(window->hooks);
    for (uint32_t slot = 0; slot < window->by_slot.count; slot++)
        forget(window, slot);
    vec_each (family, &window->families) {
        if (family->event >= 0)
            close(family->event);
    }
    if (window->dir >= 0)
        close(window->dir);
    if (window->pidfd >= 0)
        close(window->pidfd);
    free(window->by_slot.items);
    free(window->families.items);
    free(window);
}

struct cpu_window *cpu_window_open(pid_t pid, struct cpu_audit *audit, struct error *error)
{
    struct cpu_window *window = xcalloc(1, sizeof *window);

    *window = (struct cpu_window){.audit = audit, .dir = -1, .pidfd = -1};
    cpu_counters_raise_limit();
    if (open_process(window, pid, error) == 0) {
        struct cpu_stat stat = cpu_counters_stat(window->dir, 0);

        audit->pid = pid;
        memcpy(audit->command, stat.name, sizeof audit->command);
        window->hooks = cpu_hooks_attach(pid, stat.thread_count, error);
    }
    if (!window->hooks) {
        window_free(window);
        return NULL;
    }
    open_families(window);
    take_first_readings(window);
    return window;
}

static int64_t sum_families(const struct cpu_window *window)
{
    int64_t sum_ns = 0;

    vec_each (family, &window->families) {
        if (family->event < 0)
            continue;

        int64_t ns = cpu_difference(cpu_counters_task_clock_ns(family->event), family->first_ns);
        if (ns == CPU_UNKNOWN)
            return CPU_UNKNOWN;
        sum_ns += ns;
    }
    return window->lacks_family ? CPU_UNKNOWN : sum_ns;
}

static void take_last_readings(struct cpu_window *window, bool only_if_run)
{
    for (uint32_t slot = 0; slot < window->by_slot.count; slot++) {
        struct tracked *tracked = &window->by_slot.items[slot];

        if (tracked->is_known && (!only_if_run || has_run(window, slot))) {
            take_last_reading(window, slot);
            tracked->is_known = false;
        }
    }
}

void cpu_window_close(struct cpu_window *window)
{
    struct cpu_audit *audit = window->audit;
    int64_t *totals = audit->totals.of;

    /* A process is reported dead a little before its threads leave the CPU for good. */
    for (int ms = 0; tend(window) && has_ended(window) && ms < LAST_SWITCH_WAIT_MS; ms++)
        usleep(1000);

    /* In the order of the first readings, so that each counter's window is as long. */
    totals[CPU_TASK_CLOCK] = sum_families(window);
    struct process_reading last = read_process(window), *first = &window->first;
    take_last_readings(window, true);
    take_last_readings(window, false);
    totals[CPU_PROC_STAT] = cpu_difference(last.stat_ns, first->stat_ns);
    totals[CPU_TICK_ROUNDING] =
        cpu_difference(totals[CPU_PROC_STAT], cpu_difference(last.exact_ns, first->exact_ns));
    audit->duration_ns = last.at_ns - first->at_ns;
    audit->lost_events = window->status.lost_events;

    struct cpu_stat stat = cpu_counters_stat(window->dir, 0);
    if (stat.name[0])
        memcpy(audit->command, stat.name, sizeof audit->command);
    window_free(window);
}
