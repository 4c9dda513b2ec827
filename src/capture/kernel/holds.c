#include "capture/kernel/holds.h"

#include <bpf/bpf.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "bpf/abi/descendants.h"
#include "target/proc/procfs.h"

#define STOP_WAIT_STEPS 2000
#define STOP_WAIT_STEP_US 100

bool holds_is_held(int holds, pid_t pid)
{
    uint64_t since_ns;

    return bpf_map_lookup_elem(holds, &pid, &since_ns) == 0;
}

void holds_resume(int holds, pid_t pid)
{
    if (!holds_is_held(holds, pid))
        return;
    /* The stop may still be on its way, and would then outlast the signal to go on. */
    for (int step = 0; step < STOP_WAIT_STEPS && procfs_is_running(pid); step++)
        usleep(STOP_WAIT_STEP_US);
    /* Delete first: the process may be held again as soon as it runs. */
    if (bpf_map_delete_elem(holds, &pid) == 0)
        kill(pid, SIGCONT);
}

/* Async-signal-safe, for the guard. */
void holds_resume_older(int holds, int64_t age_ns)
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
