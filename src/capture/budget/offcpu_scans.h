/* Schedules bpf/progs/offcpu_scan.bpf.c, at jittered times and within a share of our own CPU. */
#pragma once

#include "capture/kernel/targets.h"

struct offcpu_scans {
    int64_t last_ns, due_ns; /* 0: stopped */
    int64_t found_ns;        /* when one last found a queue */
    int64_t cost_ns;         /* of one, as an EWMA */
};

/* Scans if that is due, or else stops if they are not wanted. Returns when to call again. */
int64_t offcpu_scans_run(struct offcpu_scans *scans, struct loader *loader, struct target *target,
                         bool is_wanted, bool is_nearly_idle);
