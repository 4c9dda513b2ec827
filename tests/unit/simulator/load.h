/*
 * A simulated program: workers with FIFO run queues, on the fake kernel. The real BPF programs,
 * governor and estimator measure it, and its probes take time as real ones do. It keeps its own
 * figures, which owe nothing to the code under test.
 */
#pragma once

#include "../state_machine/fake_kernel.h"
#include "model/report/metric.h"

#define LOAD_GROUPS_MAX 4
#define LOAD_FIRST_GROUP 'a'

/* Each slice computes, may then block its worker, and ends with a yield or a sleep. Times vary at
 * random around those given. */
struct load_group {
    int fibers;
    int64_t cpu_ns;
    int tail_one_in; /* slices, which take tail_ns instead */
    int64_t tail_ns;
    int64_t block_ns, sleep_ns;
    int64_t from_ns, until_ns; /* it runs only in this part of the run; 0: to the end */
};

struct load {
    int workers;
    unsigned abilities; /* beyond showing the current fiber */
    struct load_group groups[LOAD_GROUPS_MAX];
    int64_t sample_ns;  /* what a sample costs on its machine; 0: the usual */
    int64_t hold_up_ns; /* of the governor, each time that a source has run out */
};

/* What is attached, and what that truly costs. */
extern struct attached {
    bool has_probes, has_hooks;
    int64_t hit_ns, switch_ns, sample_ns;
    int64_t cost_ns; /* so far */
} attached;

void load_start(const struct load *load, unsigned seed);
void load_stop(void);

/* Uniform from 0 to 1. */
double load_random(void);

/* Runs until the given time, or less if a source of cost runs out. */
void load_run_until(int64_t time_ns, const struct target *target);

/* A timer's tick on one worker's CPU. */
void load_sample(int worker, int64_t period_ns);

/* Holds up every worker, as patching their code does. */
void load_delay(int64_t ns);

int64_t load_cpu_ns(void);

/* A group's true figure since the start, or that of all with a `group` of -1. */
int64_t load_truth(int group, enum metric metric);
