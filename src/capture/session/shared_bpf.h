/*
 * BPF for one session or many. A thread of its own loads it, and then passes each ring of the
 * doorbell on to the session that it is for.
 */
#pragma once

#include <semaphore.h>

#include "capture/budget/governor.h"

/* A session has one target, and a few slots stay free so that none is reused at once. */
#define SHARED_BPF_SESSIONS_MAX 120

struct shared_bpf {
    struct objects_options options;
    enum runtime_id runtime; /* the first to be loaded */

    /* Valid after shared_bpf_wait. */
    struct loader *loader;
    struct costs costs;

    struct error error;
    struct probes calibration;
    pthread_t thread;
    sem_t is_loaded;
    int stop_fd;
};

/* The programs that these options need, for this many targets at once. */
struct objects_options shared_bpf_options(enum mode mode, const struct runtime_options *runtime,
                                          uint32_t targets);

/* Returns at once, while loading goes on. Close it after its sessions. */
struct shared_bpf *shared_bpf_open(const struct objects_options *options, enum runtime_id runtime);
struct loader *shared_bpf_wait(struct shared_bpf *shared, struct error *error);
void shared_bpf_close(struct shared_bpf *shared);
