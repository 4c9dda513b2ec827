/* How BPF tells that a target's record has news, and who is woken for it. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct doorbell;

struct doorbell *doorbell_open(int map_fd, struct error *error);
void doorbell_close(struct doorbell *doorbell);

/* Readable when some target has news. */
int doorbell_fd(const struct doorbell *doorbell);

/* From now on, an answer passes this target's news on to the eventfd `bell_fd`; with 0, to none. */
void doorbell_route(struct doorbell *doorbell, uint32_t target, int bell_fd);

/* For one thread at a time. */
void doorbell_answer(struct doorbell *doorbell);
