#include "capture/cpu/cpu_window.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu/cpu_counters.h"
#include "capture/cpu/cpu_reading.h"
#include "target/proc/pidfd.h"
#include "target/proc/procfs.h"

#define LONGEST_TICK_US 10000
#define LAST_SWITCH_WAIT_MS 200

/* perf counts a thread with its descendants, or alone. The first makes the total, as in `perf
 * stat`, and the second the thread's row. */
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

struct cpu_window {
    struct cpu_audit *audit;
    int dir, pidfd;
    struct cpu_hooks *hooks;
    VEC(struct tracked) by_slot;
    VEC(struct family) families;
    bool lacks_family;
    struct process_reading first;
};

static size_t count_slots(struct cpu_window *window)
{
    uint32_t slot_count = cpu_hooks_status(window->hooks).slot_count;

    while (window->by_slot.count < slot_count)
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

static struct cpu_thread read_thread(const struct cpu_window *window, uint32_t slot)
{
    return cpu_reading_of_thread(window->hooks, slot, window->dir,
                                 window->by_slot.items[slot].event);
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

static void close_families(struct cpu_window *window)
{
    vec_each (family, &window->families)
        close(family->event);
    window->families.count = 0;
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
    /* There will be no total, so leave the descriptors to the rows. */
    if (window->lacks_family)
        close_families(window);
}

static void forget(struct cpu_window *window, uint32_t slot)
{
    struct tracked *tracked = &window->by_slot.items[slot];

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
        } else if (cpu_hooks_is_alive(&record) && (!tracked->is_known || has_run(window, slot))) {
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

        if (cpu_hooks_is_alive(&record))
            window->by_slot.items[slot].event = open_event(window, (pid_t)record.tid, false);
    }
    /* After a tick, the hooks have seen the scheduler charge each thread that runs. */
    usleep(LONGEST_TICK_US);

    /* Reading thousands of threads takes a while, so those that ran meanwhile are read again. */
    read_changed_threads(window);
    vec_each (family, &window->families)
        family->first_ns = cpu_counters_task_clock_ns(family->event);
    window->first = cpu_reading_of_process(window->audit->pid, window->dir);
    read_changed_threads(window);
}

static void meet(struct cpu_window *window, uint32_t slot, const struct audit_record *record)
{
    struct tracked *tracked = &window->by_slot.items[slot];

    tracked->is_known = tracked->began = true;
    if (!cpu_hooks_is_alive(record))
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

size_t cpu_window_update(struct cpu_window *window)
{
    size_t count = count_slots(window), alive = 0;

    for (uint32_t slot = 0; slot < count; slot++) {
        struct audit_record record = cpu_hooks_read(window->hooks, slot);

        if (record.state != AUDIT_FREE && !window->by_slot.items[slot].is_known)
            meet(window, slot, &record);
        alive += cpu_hooks_is_alive(&record);
        if (record.state == AUDIT_DEAD) {
            take_last_reading(window, slot);
            forget(window, slot);
            cpu_hooks_recycle(window->hooks, slot);
        }
    }
    return alive;
}

int cpu_window_end_fd(const struct cpu_window *window)
{
    return window->pidfd;
}

static int open_process(struct cpu_window *window, pid_t pid, struct error *error)
{
    pid_t owner = (pid_t)procfs_status(pid, "Tgid:", -ESRCH);
    char path[32];

    if (owner > 0 && owner != pid)
        return fail(error, STATUS_NO_PROCESS, "%d is a thread of process %d; give -p %d", pid,
                    owner, owner);
    snprintf(path, sizeof path, "/proc/%d", pid);
    window->pidfd = pidfd_for(pid);
    if (window->pidfd >= 0)
        window->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (window->dir < 0 && errno != ESRCH)
        return fail(error, STATUS_FAILED, "cannot open %s: %s", path, strerror(errno));
    if (window->dir < 0 || pidfd_has_ended(window->pidfd))
        return fail(error, STATUS_NO_PROCESS, "no process %d is running; pgrep finds one by name",
                    pid);
    return 0;
}

static void window_free(struct cpu_window *window)
{
    cpu_hooks_free(window->hooks);
    for (uint32_t slot = 0; slot < window->by_slot.count; slot++)
        forget(window, slot);
    close_families(window);
    close(window->dir);
    close(window->pidfd);
    free(window->by_slot.items);
    free(window->families.items);
    free(window);
}

struct cpu_window *cpu_window_open(pid_t pid, struct cpu_audit *audit, struct error *error)
{
    struct cpu_window *window = xcalloc(1, sizeof *window);

    *window = (struct cpu_window){.audit = audit, .dir = -1, .pidfd = -1};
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
    for (int ms = 0;
         cpu_window_update(window) && pidfd_has_ended(window->pidfd) && ms < LAST_SWITCH_WAIT_MS;
         ms++)
        usleep(1000);

    /* In the order of the first readings, so that each counter's window is as long. */
    totals[CPU_TASK_CLOCK] = sum_families(window);
    struct process_reading last = cpu_reading_of_process(window->audit->pid, window->dir),
                           *first = &window->first;
    take_last_readings(window, true);
    take_last_readings(window, false);
    totals[CPU_PROC_STAT] = cpu_difference(last.stat_ns, first->stat_ns);
    totals[CPU_TICK_ROUNDING] =
        cpu_difference(totals[CPU_PROC_STAT], cpu_difference(last.exact_ns, first->exact_ns));
    audit->duration_ns = last.at_ns - first->at_ns;
    audit->lost_events = cpu_hooks_lost_events(window->hooks);

    struct cpu_stat stat = cpu_counters_stat(window->dir, 0);
    if (stat.name[0])
        memcpy(audit->command, stat.name, sizeof audit->command);
    window_free(window);
}
