#include "base/priority.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#define HIGHEST_NICE (-20)

static const struct sched_param not_real_time;

bool priority_raise(void)
{
    if (sched_getscheduler(0) != SCHED_OTHER || getpriority(PRIO_PROCESS, gettid()) != 0 ||
        setpriority(PRIO_PROCESS, gettid(), HIGHEST_NICE) < 0)
        return false;
    sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &not_real_time);
    return true;
}

void priority_restore(bool was_raised)
{
    if (!was_raised)
        return;
    sched_setscheduler(0, SCHED_OTHER, &not_real_time);
    setpriority(PRIO_PROCESS, gettid(), 0);
}
