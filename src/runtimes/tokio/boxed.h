/* Tasks whose future is a Box<dyn Future>. One such type of task can stand for any work at all, so
 * each is known by the vtable of its future instead. */
#pragma once

#include "runtimes/tokio/types.h"

/* Rust's vtable for a dyn Future. */
struct tokio_future_vtable {
    uint64_t drop, size, alignment, poll;
};

/* Sets `boxed` in those types, and tells `config` of them. */
void tokio_boxed_find(struct tokio_program *program, uint64_t bias, struct tokio_config *config);
