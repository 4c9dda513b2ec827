/* A fiber, and a first-in first-out list of them. */
#pragma once

#include <fiberprof/probes.h>
#include <pthread.h>
#include <stdint.h>

#include "context.h"

/* The scheduler's own books, to hold fiberprof's against. fiberprof does not read them. */
struct fiber_counts {
    uint64_t slices, steals, migrations;
    int64_t run_ns, queued_ns, parked_ns;
};

struct fiber {
    uint64_t id;
    const char *name;
    void (*function)(void *);
    void *argument;
    void *stack;
    struct context context;
    struct worker *worker; /* where it runs, or last ran */
    struct fiber *next;    /* in the one list that it is on */

    /* What it asks of its worker as it leaves. */
    enum fiberprof_stop_reason reason;
    int64_t wake_ns;
    pthread_mutex_t *held;

    int64_t since_ns; /* when it last began to run, queue or wait */
    struct fiber_counts counts;
};

struct fiber_list {
    struct fiber *first, *last;
};

static inline void fiber_list_push(struct fiber_list *list, struct fiber *fiber)
{
    fiber->next = NULL;
    if (list->first)
        list->last->next = fiber;
    else
        list->first = fiber;
    list->last = fiber;
}

/* NULL if the list is empty. */
static inline struct fiber *fiber_list_pop(struct fiber_list *list)
{
    struct fiber *fiber = list->first;

    if (fiber)
        list->first = fiber->next;
    return fiber;
}
