#include "capture/cpu/cpu_counters.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "target/proc/procfs.h"

#define DESCRIPTORS_SPARED 8

/* Numbered as in proc_pid_stat(5). */
enum {
    FIELD_STATE = 3,
    FIELD_UTIME = 14,
    FIELD_STIME = 15,
    FIELD_THREADS = 20
};

int cpu_counters_open_task_clock(pid_t tid, bool with_descendants)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .inherit = with_descendants,
                                         .inherit_thread = with_descendants};
    int event = (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

    if (event < 0)
        return -errno;
    if (descriptors_are_left(event, DESCRIPTORS_SPARED))
        return event;
    close(event);
    return -EMFILE;
}

int64_t cpu_counters_task_clock_ns(int event)
{
    int64_t count_ns;

    if (event < 0 || read(event, &count_ns, sizeof count_ns) != sizeof count_ns)
        return CPU_UNKNOWN;
    return count_ns;
}

struct cpu_stat cpu_counters_parse_stat(const char *text, long ticks_per_s)
{
    struct cpu_stat stat = {.cpu_ns = CPU_UNKNOWN};
    /* The name may hold any character, brackets too. */
    const char *name = strchr(text, '('), *field = strrchr(text, ')');
    int64_t ticks = 0;

    if (!name || !field || field < name)
        return stat;
    snprintf(stat.name, sizeof stat.name, "%.*s", (int)(field - name - 1), name + 1);
    for (int number = FIELD_STATE; number <= FIELD_THREADS; number++) {
        field = strchr(field + 1, ' ');
        if (!field)
            return stat;
        if (number == FIELD_UTIME || number == FIELD_STIME)
            ticks += strtoll(field, NULL, 10);
    }
    stat.thread_count = strtoul(field, NULL, 10);
    /* A task that is being released shows no threads, and no time. */
    if (stat.thread_count)
        stat.cpu_ns = ticks * (NS_PER_S / ticks_per_s);
    return stat;
}

struct cpu_stat cpu_counters_stat(int dir, pid_t tid)
{
    char path[32] = "stat", text[1024];

    if (tid)
        snprintf(path, sizeof path, "task/%d/stat", tid);
    procfs_read(dir, path, text, sizeof text);
    return cpu_counters_parse_stat(text, sysconf(_SC_CLK_TCK));
}

int64_t cpu_counters_schedstat_ns(int dir, pid_t tid)
{
    char path[32], text[96];

    snprintf(path, sizeof path, "task/%d/schedstat", tid);
    return procfs_read(dir, path, text, sizeof text) > 0 ? strtoll(text, NULL, 10) : CPU_UNKNOWN;
}
