#include "capture/kernel/watchpoint.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/descriptors.h"

/* Left for everything else that we open. */
#define DESCRIPTORS_SPARED 64

int watchpoint_open(pid_t tid, uint64_t address, int program)
{
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_BREAKPOINT,
        .bp_type = HW_BREAKPOINT_W,
        .bp_addr = address,
        .bp_len = HW_BREAKPOINT_LEN_8,
        .sample_period = 1,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .remove_on_exec = 1,
    };
    int watchpoint = (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

    if (watchpoint < 0)
        return -errno;

    int code = descriptors_are_left(watchpoint, DESCRIPTORS_SPARED) ? 0 : EMFILE;
    if (!code && program >= 0 && ioctl(watchpoint, PERF_EVENT_IOC_SET_BPF, program) < 0)
        code = errno;
    if (!code)
        return watchpoint;
    close(watchpoint);
    return -code;
}

void watchpoint_switch(int watchpoint, bool on)
{
    ioctl(watchpoint, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

int64_t watchpoint_hits(int watchpoint)
{
    int64_t hits;

    return read(watchpoint, &hits, sizeof hits) == sizeof hits ? hits : -1;
}

int watchpoint_fail(int code, struct error *error)
{
    if (code == ENOSPC)
        return fail(error, STATUS_HOST,
                    "cannot set a hardware watchpoint: no debug register is free; stop the "
                    "debugger or profiler that holds them, or use --mode sample");
    if (code == EMFILE || code == ENFILE)
        return fail(error, STATUS_FAILED,
                    "cannot set a hardware watchpoint: each thread needs a descriptor, and none "
                    "is left; raise the limit, or use --mode sample");
    return fail(error, STATUS_HOST,
                "cannot set a hardware watchpoint: %s; run with sudo where perf events are "
                "allowed, or use --mode sample",
                strerror(code));
}
