/* Where the runtime keeps things, from its code alone: the process may not have started yet. */
#pragma once

#include "base/error.h"
#include "bpf/abi/runtimes/crystal.h"
#include "runtimes/crystal/code.h"

#define CRYSTAL_LIBEVENT_LOOP "event_base_loop"
#define CRYSTAL_ISOLATED_WAITS 2

/* Which scheduler and event loop a program has, and their functions in its file. */
struct crystal_landmarks {
    bool has_contexts, has_libevent;
    uint64_t switch_function; /* Fiber.swapcontext */
    uint64_t loop_function;   /* event_base_loop or epoll_wait; 0 if it calls neither */

    /* These are found with the layout, each if the program has such a scheduler or loop. */
    const struct machine_code *resume;      /* what calls the switch */
    const struct machine_code *dequeue;     /* Scheduler#quick_dequeue?, Deque#shift */
    const struct machine_code *polling_run; /* EventLoop::Polling#run */
    /* Isolated#wait_for and #park_thread */
    const struct machine_code *isolated_waits[CRYSTAL_ISOLATED_WAITS];
};

struct crystal_landmarks crystal_landmarks_find(struct crystal_code *program);

/* Fills the offsets and addresses of `config`. NULL ends the copies of libevent. */
int crystal_layout_find(struct crystal_code *program, struct crystal_code *const *libevent,
                        struct crystal_landmarks *landmarks, struct crystal_config *config,
                        struct error *error);
