/* Crystal::Scheduler, of which each thread has one, and libevent. */
#include <time.h>

#include "runtimes/crystal/x86_layout_search.h"

/* The polling event loop keeps no flag, and is known by its system call. */
static bool find_event_loop(struct search *search)
{
    if (!search->landmarks->has_libevent)
        return search->landmarks->polling_run;
    vec_each (fact, &search->flow.facts) {
        struct x86_value base;

        if (crystal_is_call(fact, search->landmarks->loop_function) &&
            crystal_is_field(search, fact->value, &base) &&
            crystal_find_path(search, base, &search->config->to_event_base))
            return true;
    }
    return false;
}

/* Deque#shift reads @size, @start and @capacity in that order, and changes the first two. */
static bool find_deque(struct search *search, int64_t deque)
{
    struct crystal_config *config = search->config;
    uint32_t *numbers[] = {&config->deque_size, &config->deque_start, &config->deque_capacity};
    size_t count = 0;

    vec_each (fact, &search->flow.facts) {
        int64_t offset = fact->place.offset;

        if (fact->action != X86_FACT_READ || fact->place.base != deque ||
            offset == config->deque_size || offset == config->deque_start ||
            offset == config->deque_capacity || offset == config->deque_buffer)
            continue;
        if (fact->size == 8
                ? config->deque_buffer || !crystal_take(&config->deque_buffer, offset)
                : count == ARRAY_SIZE(numbers) || !crystal_take(numbers[count++], offset))
            return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (x86_flow_writes(&search->flow, (struct x86_value){deque, *numbers[i]}) != (i < 2))
            return false;
    }
    return count == ARRAY_SIZE(numbers) && config->deque_buffer;
}

/* The first thing in the thread's scheduler that an element is taken from. */
static bool find_runnables(struct search *search)
{
    struct crystal_config *config = search->config;
    const uint32_t *fields = config->to_queue.fields;

    vec_each (fact, &search->flow.facts) {
        struct x86_value queue;

        if (fact->action != X86_FACT_READ ||
            !x86_flow_source(&search->flow, fact->place.base, &queue) ||
            !crystal_find_path(search, queue, &config->to_queue) || !fields[1] || fields[2])
            continue;
        config->deque_size = config->deque_start = config->deque_capacity = 0;
        config->deque_buffer = 0;
        search->landmarks->dequeue = fact->function;
        if (find_deque(search, fact->place.base))
            return true;
    }
    return false;
}

const struct layout_step crystal_scheduler_steps[] = {
    {find_event_loop, "a thread's event loop"},
    {find_runnables, "the scheduler's queue"},
    {0},
};

/* To refuse a second entry, the loop tests a flag first of all, sets it, and clears it at the end.
 * It empties its cache of the time by clearing tv_sec alone, before it clears any other word. */
static bool find_running_loop(struct crystal_code *libevent, struct crystal_config *config)
{
    X86_FLOW flow =
        crystal_flow_of(libevent, crystal_code_named(libevent, CRYSTAL_LIBEVENT_LOOP), 0, NULL);
    bool is_set = false, is_cleared = false;
    int64_t flag = 0, seconds = 0;

    vec_each (fact, &flow.facts) {
        if (!seconds && fact->size == sizeof(time_t) && crystal_sets_own_field(fact, 0))
            seconds = fact->place.offset;
        if (fact->size != sizeof(int) || fact->place.base != X86_BASE_ARGUMENT)
            continue;
        if (!flag && fact->action == X86_FACT_READ)
            flag = fact->place.offset;
        is_set |= fact->place.offset == flag && crystal_sets_own_field(fact, 1);
        is_cleared |= fact->place.offset == flag && crystal_sets_own_field(fact, 0);
    }
    return is_set && is_cleared && crystal_take(&config->base_running_loop, flag) &&
           crystal_take(&config->base_microseconds, seconds) &&
           crystal_take(&config->base_microseconds, seconds + (int64_t)sizeof(time_t));
}

int crystal_libevent_find(struct crystal_code *const *libevent, struct crystal_config *config,
                          struct error *error)
{
    for (struct crystal_code *const *copy = libevent; *copy; copy++) {
        uint32_t flag = config->base_running_loop, time = config->base_microseconds;

        if (!find_running_loop(*copy, config))
            return fail(error, STATUS_NO_RUNTIME,
                        "libevent's code does not show when its loop runs");
        if (flag && (flag != config->base_running_loop || time != config->base_microseconds))
            return fail(error, STATUS_NO_RUNTIME, "it has loaded two different libevents");
    }
    return 0;
}
