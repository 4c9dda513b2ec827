#include "capture/holds.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "bpf/descendants_abi.h"
#include "target/procfs.h"

#define STOP_WAIT_STEPS 2000
#define STOP_WAIT_STEP_US 100

#define HOLD_MAX_NS (10 * NS_PER_S)
#define WATCHDOG_PERIOD_US 100000

bool holds_is_held(int holds, pid_t pid)
{
    uint64_t since_ns;

    return bpf_map_lookup_elem(holds, &pid, &since_ns) == 0;
}

void holds_resume(int holds, pid_t pid)
{
    /* The stop may still be on its way, and would then outlast the signal to go on. */
    for (int step = 0; step < STOP_WAIT_STEPS && procfs_is_running(pid); step++)
        usleep(STOP_WAIT_STEP_US);
    /* In this order, since it may be held again as soon as it runs. */
    if (bpf_map_delete_elem(holds, &pid) == 0)
        kill(pid, SIGCONT);
}

/* Only system calls, because the watchdog is a fork of a process with threads. */
static void resume_older(int holds, int64_t age_ns)
{
    pid_t pid, next;
    bool has_next = bpf_map_get_next_key(holds, NULL, &next) == 0;

    for (int visited = 0; has_next && visited < DESCENDANTS_MAX; visited++) {
        int64_t since_ns;

        pid = next;
        has_next = bpf_map_get_next_key(holds, &pid, &next) == 0;
        if (bpf_map_lookup_elem(holds, &pid, &since_ns) == 0 && now_ns() - since_ns >= age_ns)
            holds_resume(holds, pid);
    }
}

void holds_resume_all(int holds)
{
    resume_older(holds, 0);
}

static _Noreturn void run_watchdog(int holds, pid_t owner)
{
    /* Out of reach of what is sent to our process group or name, and with none of our probes. */
    setsid();
    prctl(PR_SET_NAME, "hold-watchdog");
    close_range(0, holds - 1, 0);
    close_range(holds + 1, ~0U, 0);
    while (getppid() == owner) {
        usleep(WATCHDOG_PERIOD_US);
        resume_older(holds, HOLD_MAX_NS);
    }
    /* The kernel may take a moment to unhook the programs of a dead process. */
    for (int round = 0; round < 5; round++) {
        holds_resume_all(holds);
        usleep(WATCHDOG_PERIOD_US);
    }
    _exit(0);
}

pid_t holds_start_watchdog(int holds)
{
    pid_t owner = getpid(), pid = fork();

    if (pid == 0)
        run_watchdog(holds, owner);
    return pid;
}

void holds_end_watchdog(pid_t watchdog)
{
    kill(watchdog, SIGKILL);
    while (waitpid(watchdog, NULL, 0) < 0 && errno == EINTR)
        ;
}
