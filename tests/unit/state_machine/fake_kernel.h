/*
 * Runs the BPF state machine and its hooks in a test's own process. This is the kernel around them:
 * maps, a clock and one target's threads.
 */
#pragma once

#include "bpf/abi/fiber.h"
#include "bpf/abi/globals.h"
#include "bpf/abi/target.h"
#include "bpf/abi/worker.h"
#include "bpf/core/event.h"
#include "capture/kernel/table.h"

#define FAKE_THREADS 4
#define FAKE_FIRST_TID 100
#define FAKE_LIST_LENGTH 48

/* A fiber as its runtime's memory has it. The group of `ref` is named by that one character. */
struct fake_fiber {
    uint64_t id, ref;
    enum phase phase;
};

/* A worker's run queue. Its head counts the slices that have begun. */
#define FAKE_QUEUE_SIZE 256
struct fake_queue {
    uint32_t head, tail;
    uint64_t refs[FAKE_QUEUE_SIZE];
    bool is_awake;
};

struct fake_kernel {
    int64_t now_ns;
    struct fake_fiber current[FAKE_THREADS], list[FAKE_LIST_LENGTH];
    struct fake_queue queues[FAKE_THREADS];
    bool shows_counts; /* of slices */
};

extern struct fake_kernel fake;

/* How many records each table holds. 0: enough. */
struct fake_sizes {
    uint32_t tables[TABLES], fibers;
};

/* Every thread starts on a CPU. */
struct target *fake_boot(const struct fake_sizes *sizes);

/* Returns how many records and fibers were still taken. */
size_t fake_shut_down(void);

void fake_pass_time(int64_t ns);
void fake_switch_out(int thread, enum os_state state);
void fake_wake(int thread);
void fake_switch_in(int thread, bool is_hooked);
void fake_exit(int thread);

enum hit_moment {
    HIT_UNDISTURBED,
    HIT_BEFORE_LOCK, /* but after the probe has read the clock */
    HIT_UNDER_LOCK,
};

/* One hit of a probe. At `moment`, the thread is preempted for `gap_ns`. */
void fake_hit(int thread, struct event event, enum hit_moment moment, int64_t gap_ns);

void fake_sample(int thread, int64_t period_ns);
void fake_scan_threads(void);
void fake_scan_offcpu(void);
void fake_seed_fibers(void);
void fake_forget_fiber(uint64_t id);

/* In fake_loader.c. */
struct loader *fake_get_loader(void);
struct table *fake_table(enum table_id id);
void fake_set_globals(struct globals *globals);
