/* The schedulers of execution contexts: Parallel::Scheduler, and Isolated. Fiber#run ends in the
 * `reschedule` of either, so its flow has the fields of both on one object. */
#include "runtimes/crystal/x86_layout_search.h"

#define MONITOR "*Fiber::ExecutionContext::Monitor#run_loop:NoReturn"

/* Is `place` in the thread's scheduler? */
static bool is_in_scheduler(const struct search *search, struct x86_value place)
{
    struct crystal_path path;

    return crystal_find_path(search, place, &path) && path.fields[1] && !path.fields[2] &&
           path.fields[0] == search->config->contexts.thread_scheduler;
}

/* Is `place` in an object that a field of the scheduler holds? Gives that field. */
static bool is_in_part(const struct search *search, struct x86_value place, uint32_t *field)
{
    struct x86_value holder;

    return x86_flow_source(&search->flow, place.base, &holder) && is_in_scheduler(search, holder) &&
           crystal_take(field, holder.offset);
}

/* The switch finds the current fiber as `Thread.current.scheduler.thread.current_fiber`. */
static bool find_scheduler(struct search *search)
{
    struct crystal_config *config = search->config;

    config->contexts.thread_scheduler = config->to_current.fields[0];
    config->to_current = (struct crystal_path){{config->to_current.fields[2]}};
    return true;
}

/* With no fiber to run, a scheduler switches to a fiber of its own, which looks for work. */
static bool find_loop_fiber(struct search *search)
{
    vec_each (fact, &search->flow.facts) {
        if (crystal_is_call(fact, search->landmarks->switch_function) &&
            fact->second_argument.offset == search->config->fiber_context &&
            is_in_part(search, fact->second_argument,
                       &search->config->contexts.scheduler_loop_fiber))
            return true;
    }
    return false;
}

/* @tick is the first field that quick_dequeue? changes. */
static bool find_tick(struct search *search)
{
    vec_each (fact, &search->flow.facts) {
        if (fact->action == X86_FACT_WRITE && fact->size == 4 &&
            fact->value.base != X86_BASE_ZERO && is_in_scheduler(search, fact->place)) {
            search->landmarks->dequeue = fact->function;
            return crystal_take(&search->config->contexts.scheduler_tick, fact->place.offset);
        }
    }
    return false;
}

/* Runnables#shift? reads @head and @tail, then an element of @buffer, and exchanges @head. */
static bool find_ring(struct search *search, int64_t queue)
{
    struct crystal_contexts *contexts = &search->config->contexts;

    vec_each (fact, &search->flow.facts) {
        /* A debug build passes the array to a method of its own. */
        struct x86_value place = fact->action == X86_FACT_CALL ? fact->value : fact->place;

        if (place.base != queue || place.offset == contexts->queue_head)
            continue;
        if (!contexts->queue_tail) {
            if (fact->action == X86_FACT_READ && fact->size == 4)
                crystal_take(&contexts->queue_tail, place.offset);
        } else if (place.offset > contexts->queue_tail &&
                   (fact->action == X86_FACT_INDEX || fact->action == X86_FACT_CALL)) {
            return crystal_take(&contexts->queue_buffer, place.offset);
        }
    }
    return false;
}

static bool find_queue(struct search *search)
{
    struct crystal_contexts *contexts = &search->config->contexts;

    vec_each (fact, &search->flow.facts) {
        if (fact->action == X86_FACT_EXCHANGE && fact->size == 4 &&
            is_in_part(search, fact->place, &contexts->scheduler_queue))
            return crystal_take(&contexts->queue_head, fact->place.offset) &&
                   find_ring(search, fact->place.base);
    }
    return false;
}

/* In a Fiber::List, @size comes just before @head. */
static bool find_global_size(struct search *search, struct x86_value head)
{
    struct x86_value size = x86_plus(head, -X86_WORD);

    vec_each (fact, &search->flow.facts) {
        if (fact->action == X86_FACT_READ && fact->size == 4 && x86_equal(fact->place, size))
            return crystal_take(&search->config->contexts.global_size, size.offset);
    }
    return false;
}

/* Fiber::List#pop? has `@head = @head.list_next`. */
static bool find_global_queue(struct search *search)
{
    struct crystal_contexts *contexts = &search->config->contexts;

    vec_each (fact, &search->flow.facts) {
        struct x86_value link, head;

        if (fact->action == X86_FACT_WRITE && crystal_is_field(search, fact->value, &link) &&
            x86_flow_source(&search->flow, link.base, &head) && x86_equal(head, fact->place) &&
            is_in_part(search, head, &contexts->scheduler_global_queue))
            return crystal_take(&contexts->global_head, head.offset) &&
                   crystal_take(&contexts->fiber_list_next, link.offset) &&
                   find_global_size(search, head);
    }
    return false;
}

/* Isolated#reschedule asks whether its one fiber is dead. */
static bool find_isolated_fiber(struct search *search)
{
    struct crystal_contexts *contexts = &search->config->contexts;

    vec_each (fact, &search->flow.facts) {
        if (fact->action == X86_FACT_READ && fact->size == 1 &&
            fact->place.offset == search->config->fiber_alive &&
            is_in_part(search, fact->place, &contexts->isolated_fiber) &&
            contexts->isolated_fiber != contexts->scheduler_loop_fiber)
            return true;
    }
    return false;
}

/* Isolated sets one flag only, in each of its two ways to wait. They may be in one function. */
static bool find_isolated_waits(struct search *search)
{
    uint32_t *waiting = &search->config->contexts.isolated_waiting;
    const x86_code **waits = search->landmarks->isolated_waits;

    vec_each (fact, &search->flow.facts) {
        if (fact->action != X86_FACT_WRITE || fact->size != 1 ||
            !x86_equal(fact->value, (struct x86_value){X86_BASE_ZERO, 1}) ||
            !is_in_scheduler(search, fact->place))
            continue;
        if (!*waiting && crystal_take(waiting, fact->place.offset))
            waits[0] = waits[1] = fact->function;
        else if (fact->place.offset == *waiting && fact->function != waits[0])
            waits[1] = fact->function;
    }
    return *waiting;
}

/* The monitor takes a scheduler from a thread in Fiber.syscall by clearing this flag. A stripped
 * program does without. */
static bool find_syscall_flag(struct search *search)
{
    X86_FLOW flow = crystal_flow_of(search->program, crystal_code_named(search->program, MONITOR),
                                    search->depth, NULL);

    vec_each (fact, &flow.facts) {
        if (fact->action == X86_FACT_EXCHANGE && fact->size == 4 &&
            fact->place.base != X86_BASE_ZERO &&
            crystal_take(&search->config->contexts.scheduler_syscall, fact->place.offset))
            break;
    }
    return true;
}

const struct layout_step crystal_context_steps[] = {
    {find_scheduler, "a thread's scheduler"},
    {find_loop_fiber, "the scheduler's own fiber"},
    {find_tick, "the scheduler's count of switches"},
    {find_queue, "the scheduler's queue"},
    {find_global_queue, "an execution context's queue"},
    {find_isolated_fiber, "an isolated context's fiber"},
    {find_isolated_waits, "how an isolated context waits"},
    {find_syscall_flag, "when a fiber is in a system call"},
    {0},
};
