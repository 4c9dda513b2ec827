#include "base/prompt.h"

#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP_POLICY 0x08
#define SHORTEST_SLICE_NS 100000

/* The kernel's struct sched_attr, whose header clashes with libc's. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_ns, deadline_ns, period_ns;
};

/* From Linux 6.12, it is the shorter slice that lets a thread preempt another as it wakes. */
void prompt_become(void)
{
    struct scheduling wanted = {sizeof wanted, .flags = KEEP_POLICY, .nice = -20,
                                .slice_ns = SHORTEST_SLICE_NS};

    if (syscall(SYS_sched_setattr, 0, &wanted, 0) < 0) {
        wanted.nice = nice(0);
        syscall(SYS_sched_setattr, 0, &wanted, 0);
    }
}

int prompt_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}
