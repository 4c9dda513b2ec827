/* The fields of runtime.sched. It has no type descriptor, so each is found through the code that
 * uses it, and only counts if a second function agrees. */
#pragma once

#include "bpf/abi/runtimes/go.h"
#include "runtimes/go/files.h"

/* The shape of a timeHistogram. After its first `steps` buckets, which are as wide as the next
 * ones, it has `steps` for each doubling. */
struct go_histogram_form {
    unsigned buckets, steps, first_width_ns;
};

#define GO_HISTOGRAM_BUCKETS_MAX 720

/* Addresses in the process; 0 where a field was not found. */
struct go_sched {
    uint64_t time_to_run;
    struct go_histogram_form form;
    uint64_t goidgen;
    uint64_t syscalls_without_p; /* nGsyscallNoP, from 1.26 */
};

/* Also fills allp and the sched_ members of `config`. False if those were not found. */
bool go_sched_find(const struct go_file *file, struct go_config *config, struct go_sched *sched);
