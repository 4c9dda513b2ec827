#include "capture/sampler.h"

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

struct sampler {
    VEC(int) timers;
    int64_t period_ns, jitter_at_ns;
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

struct sampler *sampler_open(int program, struct error *error)
{
    struct sampler *sampler = xcalloc(1, sizeof *sampler);

    sampler->turn = (uint32_t)random_near(INT32_MAX, 1);
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        int timer = sampler_open_timer(cpu, NS_PER_S);

        if (timer < 0 && errno == ENODEV)
            continue; /* the CPU is offline */
        if (timer >= 0)
            *vec_push(&sampler->timers) = timer;
        if (timer < 0 || ioctl(timer, PERF_EVENT_IOC_SET_BPF, program) < 0) {
            error_set(error, STATUS_HOST,
                      "cannot sample CPU %d: %s; run with sudo where perf events are allowed, or "
                      "use --mode exact",
                      cpu, strerror(errno));
            sampler_close(sampler);
            return NULL;
        }
    }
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

void sampler_run(struct sampler *sampler, int64_t period_ns)
{
    if (period_ns == sampler->period_ns)
        return;
    sampler->period_ns = period_ns;
    sampler->jitter_at_ns = 0;
    sampler_jitter(sampler);
    vec_each (timer, &sampler->timers)
        ioctl(*timer, period_ns ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

int64_t sampler_jitter(struct sampler *sampler)
{
    if (!sampler->period_ns)
        return INT64_MAX;
    if (now_ns() < sampler->jitter_at_ns)
        return sampler->jitter_at_ns;

    sampler->turn += GOLDEN_STEP;
    double change = JITTER * (2.0 * sampler->turn / UINT32_MAX - 1);
    uint64_t period_ns = (uint64_t)((double)sampler->period_ns * (1 + change));
    vec_each (timer, &sampler->timers)
        ioctl(*timer, PERF_EVENT_IOC_PERIOD, &period_ns);

    int64_t every_ns = MAX(JITTER_EVERY_NS, JITTER_SAMPLES_MIN * sampler->period_ns);
    return sampler->jitter_at_ns = now_ns() + random_near(every_ns, 0.2);
}
