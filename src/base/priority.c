#include "base/priority.h"

#include <linux/sched.h>
#include <sched.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From Linux 6.12, EEVDF lets a waking thread preempt one that has a longer slice. The default is
 * at least 0.7 ms. Placing probes, during which the target traps, mostly fits in one slice. */
#define SLICE_NS 650000

/* The kernel's struct sched_attr, whose header clashes with libc's. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_ns, deadline_ns, period_ns;
};

static bool raise_thread(pid_t tid)
{
    struct scheduling high = {sizeof high, .flags = SCHED_FLAG_RESET_ON_FORK, .nice = PRIO_MIN,
                              .slice_ns = SLICE_NS};

    return sched_getscheduler(tid) == SCHED_OTHER && getpriority(PRIO_PROCESS, tid) == 0 &&
           syscall(SYS_sched_setattr, tid, &high, 0) == 0;
}

bool priority_raise(void)
{
    return raise_thread(gettid());
}

void priority_restore(bool was_raised)
{
    struct scheduling normal = {.size = sizeof normal};

    if (was_raised)
        syscall(SYS_sched_setattr, 0, &normal, 0);
}

void priority_raise_thread(pthread_t thread)
{
    clockid_t clock;

    /* glibc has no call for a thread's id, but the kernel numbers its CPU clock ~tid << 3 | 6. */
    if (thread && pthread_getcpuclockid(thread, &clock) == 0)
        raise_thread(~(clock >> 3));
}
