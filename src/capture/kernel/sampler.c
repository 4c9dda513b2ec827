#include "capture/kernel/sampler.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"

#define JITTER 0.12
#define JITTER_EVERY_NS (125 * NS_PER_MS)
#define JITTER_SAMPLES_MIN 25 /* since a new period restarts the timer */

/* Steps of the golden ratio keep each period far from the last several. Random ones may fall in
 * step with the same work twice running. */
#define GOLDEN_STEP 0x9e3779b9U

/* A CPU can go offline and come back between two looks at how many are online. */
#define CHECK_EVERY_NS NS_PER_S

struct sampler {
    int program;
    VEC(int) timers; /* by CPU; -1 for one that is unwanted, or was offline */
    cpu_set_t cpus;
    long open_count, wanted_count;
    int64_t period_ns, jitter_at_ns, check_at_ns;
    uint32_t turn; /* where the period is in its range */
};

int sampler_open_timer(int cpu, int64_t period_ns)
{
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .disabled = 1,
    };

    return (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool is_wanted(const struct sampler *sampler, size_t cpu)
{
    return sampler->period_ns && (cpu >= CPU_SETSIZE || CPU_ISSET(cpu, &sampler->cpus));
}

/* False, with errno set, if it fails. ENODEV says that the CPU is offline. */
static bool add_timer(struct sampler *sampler, size_t cpu)
{
    int timer = sampler_open_timer((int)cpu, sampler->period_ns);

    if (timer < 0)
        return false;
    if (ioctl(timer, PERF_EVENT_IOC_SET_BPF, sampler->program) < 0) {
        close(timer);
        return false;
    }
    ioctl(timer, PERF_EVENT_IOC_ENABLE, 0);
    sampler->timers.items[cpu] = timer;
    sampler->open_count++;
    return true;
}

static void remove_timer(struct sampler *sampler, int *timer)
{
    close(*timer);
    *timer = -1;
    sampler->open_count--;
}

struct sampler *sampler_open(int program)
{
    struct sampler *sampler = xcalloc(1, sizeof *sampler);

    sampler->program = program;
    sampler->turn = (uint32_t)random_near(INT32_MAX, 1);
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++)
        *vec_push(&sampler->timers) = -1;
    return sampler;
}

void sampler_close(struct sampler *sampler)
{
    if (!sampler)
        return;
    vec_each (timer, &sampler->timers)
        close(*timer);
    free(sampler->timers.items);
    free(sampler);
}

/* The kernel stops a CPU's events for good when it goes offline (perf_event_exit_cpu). A running
 * timer's count is of nanoseconds, so no two readings are the same. */
static bool is_running(int timer)
{
    uint64_t first = 0, second = 0;

    return read(timer, &first, sizeof first) > 0 && read(timer, &second, sizeof second) > 0 &&
           first != second;
}

static void follow_hotplug(struct sampler *sampler)
{
    long online = sysconf(_SC_NPROCESSORS_ONLN), most = MIN(online, sampler->wanted_count);

    if (most == sampler->open_count && now_ns() < sampler->check_at_ns)
        return;
    sampler->check_at_ns = now_ns() + CHECK_EVERY_NS;
    vec_each (timer, &sampler->timers) {
        if (*timer >= 0 && !is_running(*timer))
            remove_timer(sampler, timer);
    }
    for (size_t cpu = 0; cpu < sampler->timers.count && sampler->open_count != most; cpu++) {
        if (sampler->timers.items[cpu] < 0 && is_wanted(sampler, cpu))
            add_timer(sampler, cpu);
    }
}

int sampler_run(struct sampler *sampler, int64_t period_ns, const cpu_set_t *cpus,
                struct error *error)
{
    int added = 0, result = 0;

    if (period_ns == sampler->period_ns && CPU_EQUAL(cpus, &sampler->cpus) && sampler->open_count)
        return 0;
    if (period_ns != sampler->period_ns)
        sampler->jitter_at_ns = 0;
    sampler->period_ns = period_ns;
    sampler->cpus = *cpus;
    sampler->wanted_count = 0;
    for (size_t cpu = 0; cpu < sampler->timers.count; cpu++) {
        int *timer = &sampler->timers.items[cpu];

        sampler->wanted_count += is_wanted(sampler, cpu);
        if (is_wanted(sampler, cpu) == (*timer >= 0))
            continue;
        if (*timer >= 0)
            remove_timer(sampler, timer);
        else if (add_timer(sampler, cpu))
            added++;
        else if (errno != ENODEV)
            result = fail(error, STATUS_HOST,
                          "cannot sample CPU %zu: %s; run with sudo where perf events are allowed, "
                          "or use --mode exact",
                          cpu, strerror(errno));
    }
    sampler_jitter(sampler);
    return result ?: added;
}

int64_t sampler_jitter(struct sampler *sampler)
{
    if (!sampler->period_ns)
        return INT64_MAX;
    if (now_ns() < sampler->jitter_at_ns)
        return sampler->jitter_at_ns;

    follow_hotplug(sampler);
    sampler->turn += GOLDEN_STEP;
    double change = JITTER * (2.0 * sampler->turn / UINT32_MAX - 1);
    uint64_t period_ns = (uint64_t)((double)sampler->period_ns * (1 + change));
    vec_each (timer, &sampler->timers) {
        if (*timer >= 0)
            ioctl(*timer, PERF_EVENT_IOC_PERIOD, &period_ns);
    }

    int64_t every_ns = MAX(JITTER_EVERY_NS, JITTER_SAMPLES_MIN * sampler->period_ns);
    return sampler->jitter_at_ns = now_ns() + random_near(every_ns, 0.2);
}
