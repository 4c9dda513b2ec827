#include "base/priority.h"

#include <linux/sched.h>
#include <sched.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/threads.h"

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

bool priority_raise(void)
{
    struct scheduling high = {sizeof high, .flags = SCHED_FLAG_RESET_ON_FORK, .nice = PRIO_MIN,
                              .slice_ns = SLICE_NS};

    return sched_getscheduler(0) == SCHED_OTHER && getpriority(PRIO_PROCESS, gettid()) == 0 &&
           syscall(SYS_sched_setattr, 0, &high, 0) == 0;
}

void priority_restore(bool was_raised)
{
    struct scheduling normal = {.size = sizeof normal};

    if (was_raised)
        syscall(SYS_sched_setattr, 0, &normal, 0);
}

int priority_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    struct scheduling own = {0};
    bool is_raised = syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) == 0 &&
                     own.policy == SCHED_OTHER && own.nice == PRIO_MIN;
    struct scheduling inherited = own;

    inherited.flags = 0;
    if (is_raised)
        syscall(SYS_sched_setattr, 0, &inherited, 0);
    int code = threads_start(thread, run, argument);
    if (is_raised)
        syscall(SYS_sched_setattr, 0, &own, 0);
    return code;
}
