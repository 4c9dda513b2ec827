/* How BPF tells that a target's record has news, and who is woken for it. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/error.h"
#include "bpf/abi/tables.h"

struct doorbell {
    int map_fd; /* readable when some target has news */
    struct ring_buffer *buffer;
    pthread_mutex_t lock; /* so that no bell is rung once its route is gone */
    int bell_fds[TARGETS_MAX];
};

int doorbell_open(struct doorbell *doorbell, int map_fd, struct error *error);

/* From now on, an answer passes this target's news on to the eventfd `bell_fd`; with 0, to none. */
void doorbell_route(struct doorbell *doorbell, uint32_t target, int bell_fd);

/* For one thread at a time. */
void doorbell_answer(struct doorbell *doorbell);
