#include "capture/budget/offcpu_scans.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/random.h"

#define EVERY_NS (25 * NS_PER_MS)
/* While the scheduler hooks time every sleep, and no scan has lately found anything queued. */
#define CALM_EVERY_NS (100 * NS_PER_MS)
#define CALM_AFTER_NS (2 * NS_PER_S)
#define IDLE_EVERY_NS (500 * NS_PER_MS)
#define REST_FACTOR 500 /* so a target with thousands of threads gets fewer */

int64_t offcpu_scans_run(struct offcpu_scans *scans, struct loader *loader, struct target *target,
                         bool is_wanted, bool is_nearly_idle)
{
    int64_t time_ns = now_ns();

    if (!is_wanted) {
        scans->last_ns = scans->due_ns = 0;
        return INT64_MAX;
    }
    if (time_ns < scans->due_ns)
        return scans->due_ns;
    if (scans->last_ns) {
        int64_t cpu_ns = thread_cpu_ns();

        loader_scan_offcpu(loader, target, time_ns - scans->last_ns);
        scans->cost_ns += (thread_cpu_ns() - cpu_ns - scans->cost_ns) / 16;
    }
    if (__atomic_exchange_n(&target->news.has_offcpu_queue, false, __ATOMIC_RELAXED) ||
        !scans->last_ns)
        scans->found_ns = time_ns;
    scans->last_ns = time_ns;

    bool is_calm = target->token_bucket.meters[COST_SWITCHES].is_constant &&
                   time_ns - scans->found_ns > CALM_AFTER_NS;
    int64_t every_ns = !is_calm ? EVERY_NS : is_nearly_idle ? IDLE_EVERY_NS : CALM_EVERY_NS;
    every_ns = MAX(every_ns, REST_FACTOR * scans->cost_ns);
    return scans->due_ns = time_ns + random_near(every_ns, 0.3);
}
