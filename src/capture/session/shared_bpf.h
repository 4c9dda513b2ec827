/* What the sessions of many processes share: one BPF loader, and so one hook on the scheduler. */
#pragma once

#include "capture/budget/governor.h"

/* A session on a shared BPF object has one target, and a few slots stay free so that none is reused
 * at once. */
#define SHARED_BPF_SESSIONS_MAX 120

struct shared_bpf {
    struct loader *loader;
    struct costs costs;

    struct probes calibration;
    pthread_t dispatcher; /* passes each ring of the doorbell on to the session that it is for */
    bool has_dispatcher;
    int stop_fd;
};

/* For a process tree, or else for unrelated processes. Close the shared BPF object after its
 * sessions. */
struct shared_bpf *shared_bpf_open(enum mode mode, const struct runtime_options *runtime,
                                   bool is_for_tree, struct error *error);
void shared_bpf_close(struct shared_bpf *shared_bpf);
