#include "capture/budget/calibrate.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "arch/arch.h"
#include "base/clock.h"
#include "base/compare.h"
#include "base/descriptors.h"
#include "capture/kernel/sampler.h"
#include "capture/kernel/watchpoint.h"

#define TIMED_RUNS_MIN 8
#define CLOSE_HITS_MIN 16

#define ROUNDS 9
#define TRIES_MAX (4 * ROUNDS)
#define HITS_PER_ROUND 8
#define TIMER_PERIOD_NS NS_PER_MS
#define INTERRUPTION_MIN_NS 400

static int64_t median(int64_t times_ns[ROUNDS])
{
    qsort(times_ns, ROUNDS, sizeof *times_ns, compare_address); /* none is negative */
    return times_ns[ROUNDS / 2];
}

static int64_t time_call_ns(void (*function)(void))
{
    int64_t times_ns[ROUNDS];

    for (int round = 0; round < ROUNDS; round++) {
        int64_t start_ns = now_ns();
        for (int i = 0; i < HITS_PER_ROUND; i++)
            function();
        times_ns[round] = (now_ns() - start_ns) / HITS_PER_ROUND;
    }
    return median(times_ns);
}

static void time_probes(struct probes *scratch, struct costs *costs)
{
    struct module self = {.path = "fiberprof"};
    struct probe_site sites[2] = {{.module = &self}, {.module = &self}};
    struct error ignored;
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

    self.elf = fd < 0 ? NULL : elf_file_open(fd);
    if (!self.elf)
        return;
    uint64_t bias = getauxval(AT_ENTRY) - self.elf->entry;
    if (elf_file_offset_of(self.elf, (uintptr_t)arch_emulated_mark - bias, &sites[0].offset) &&
        elf_file_offset_of(self.elf, (uintptr_t)arch_stepped_mark - bias, &sites[1].offset) &&
        probes_attach(scratch, sites, 2, SITES_ALL, &ignored) == 0) {
        costs->trap_ns = time_call_ns(arch_emulated_mark);
        costs->stepped_trap_ns = time_call_ns(arch_stepped_mark);
    }
    probes_detach(scratch);
    elf_file_close(self.elf);
}

/* A loop that only reads the clock sees an interrupt as the longest jump in the timer's period. */
static int64_t longest_jump_ns(void)
{
    int64_t last_ns = now_ns(), longest_ns = 0;

    for (int64_t end_ns = last_ns + TIMER_PERIOD_NS; last_ns < end_ns;) {
        int64_t jump_ns = now_ns() - last_ns;

        longest_ns = MAX(longest_ns, jump_ns);
        last_ns += jump_ns;
    }
    return longest_ns;
}

/* With a shorter period, a hypervisor's caches stay warm and halve the cost. A timer on the thread
 * would make every context switch on the machine dearer, until a second after it was closed. So it
 * is on the CPU, and the thread must stay there. */
static void time_samples(struct costs *costs)
{
    int cpu = sched_getcpu(), rounds = 0;
    AUTO_CLOSE int timer = sampler_open_timer(cpu, TIMER_PERIOD_NS);
    cpu_set_t allowed, only = {0};
    int64_t jumps_ns[ROUNDS];

    CPU_SET(cpu, &only);
    if (timer < 0 || sched_getaffinity(0, sizeof allowed, &allowed) < 0 ||
        sched_setaffinity(0, sizeof only, &only) < 0)
        return;
    ioctl(timer, PERF_EVENT_IOC_ENABLE, 0);
    for (int tries = 0; tries < TRIES_MAX && rounds < ROUNDS; tries++) {
        jumps_ns[rounds] = longest_jump_ns();
        /* In a longer jump, something else ran. */
        rounds += jumps_ns[rounds] < TIMER_PERIOD_NS / 2;
    }
    sched_setaffinity(0, sizeof allowed, &allowed);
    if (rounds == ROUNDS && median(jumps_ns) > INTERRUPTION_MIN_NS)
        costs->sample_ns = median(jumps_ns);
}

struct costs calibrate(struct probes *scratch, bool samples)
{
    /* A failure to time something must not make it free. */
    struct costs costs = {.trap_ns = 1000, .stepped_trap_ns = 5000, .sample_ns = 6000};

    if (scratch)
        time_probes(scratch, &costs);
    if (samples)
        time_samples(&costs);
    /* Until it has run in the target, the program is taken to last as long as a trap. */
    costs.hit_ns = 2 * costs.trap_ns;
    costs.stepped_hit_ns = costs.stepped_trap_ns + costs.trap_ns;
    return costs;
}

static _Thread_local volatile uint64_t watched_word;
static _Thread_local int own_watchpoint;

static void write_watched_word(void)
{
    watched_word = 1;
}

/* This loads and clears the debug registers, as a thread's coming and going does. */
static void switch_on_and_off(void)
{
    watchpoint_switch(own_watchpoint, true);
    watchpoint_switch(own_watchpoint, false);
}

static void leave_off_twice(void)
{
    watchpoint_switch(own_watchpoint, false);
    watchpoint_switch(own_watchpoint, false);
}

int calibrate_watchpoints(struct costs *costs, struct error *error)
{
    own_watchpoint = watchpoint_open(0, (uintptr_t)&watched_word, -1);
    if (own_watchpoint < 0)
        return watchpoint_fail(-own_watchpoint, error);

    int64_t switch_ns = time_call_ns(switch_on_and_off) - time_call_ns(leave_off_twice);
    watchpoint_switch(own_watchpoint, true);
    int64_t trap_ns = time_call_ns(write_watched_word);
    int64_t hits = watchpoint_hits(own_watchpoint);
    close(own_watchpoint);
    if (hits != (int64_t)ROUNDS * HITS_PER_ROUND)
        return fail(error, STATUS_HOST,
                    "hardware watchpoints do not fire on this machine, as under some hypervisors; "
                    "use --mode sample");
    costs->hit_ns = costs->stepped_hit_ns = costs->trap_ns = costs->stepped_trap_ns = trap_ns;
    costs->watchpoint_switch_ns = MAX(switch_ns, 1);
    return 0;
}

/* Takes the mean that BPF has summed. 0 while there are too few for one. */
static int64_t take_mean_ns(__u64 *total_ns, __u64 *count, uint64_t count_min)
{
    if (*count < count_min)
        return 0;

    uint64_t taken = __atomic_exchange_n(count, 0, __ATOMIC_RELAXED);
    return (int64_t)(__atomic_exchange_n(total_ns, 0, __ATOMIC_RELAXED) / taken);
}

/* Too high a cost would be taken off each slice that a burst sees, and make slices seem more. */
static void price_hits(const struct costs *costs, struct target *target)
{
    struct target_timings *timings = &target->timings;
    int64_t program_ns = take_mean_ns(&timings->timed_ns, &timings->timed_hits, TIMED_RUNS_MIN);
    if (!program_ns)
        return;

    int64_t apart_ns = take_mean_ns(&timings->close_ns, &timings->close_hits, CLOSE_HITS_MIN);
    int64_t hit_ns = MIN(costs->trap_ns + UNTIMED_FACTOR * program_ns, apart_ns ?: INT64_MAX);
    target->prices.hit_ns = hit_ns;
    target->prices.stepped_hit_ns = hit_ns + MAX(costs->stepped_trap_ns - costs->trap_ns, 0);
}

void calibrate_in_target(const struct costs *costs, struct target *target)
{
    struct target_timings *timings = &target->timings;
    int64_t program_ns = take_mean_ns(&timings->sample_ns, &timings->samples, TIMED_RUNS_MIN);

    if (program_ns)
        target->prices.sample_ns = (target->prices.sample_ns + costs->sample_ns + program_ns) / 2;
    price_hits(costs, target);
}
