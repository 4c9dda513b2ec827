#include "runtimes/crystal/x86_wakes.h"

#include <string.h>

#include "runtimes/crystal/x86_queues.h"
#include "runtimes/crystal/x86_sites.h"

#define ENQUEUE "*Crystal::Scheduler::enqueue<Fiber>:Nil"
#define DEQUE_METHODS_MAX 8
#define DEQUE_METHOD "[*]Deque(Fiber)@Deque(T)#"
#define CONTEXT "*Fiber::ExecutionContext::"
#define RUNNABLES_METHOD CONTEXT "Runnables(256)@Fiber::ExecutionContext::Runnables(N)#"

static struct crystal_reference call_of(const struct crystal_probing *probing,
                                        const x86_code *caller, const char *method)
{
    for (size_t i = 0; caller && i < caller->count; i++) {
        struct crystal_reference call = {caller, &caller->items[i]};
        const x86_code *callee = crystal_code_target(probing->program, call);

        if (callee &&
            crystal_names_is_in(probing->names,
                                callee->items->address + probing->program->module->bias, method))
            return call;
    }
    return (struct crystal_reference){0};
}

const x86_code *crystal_callee_named(const struct crystal_probing *probing, const x86_code *caller,
                                     const char *method)
{
    struct crystal_reference call = call_of(probing, caller, method);

    return call.at ? crystal_code_target(probing->program, call) : NULL;
}

static bool probe_argument(const struct crystal_probing *probing, const x86_code *function,
                           enum crystal_site site, enum x86_register fiber)
{
    uint32_t cookie = CRYSTAL_COOKIE(site, x86_saved_word(fiber), 0);

    /* A trace times the call, and matches its entry and its exit by the stack pointer. */
    return probing->is_traced && site == CRYSTAL_SITE_ENQUEUE
               ? crystal_probe_entry(probing->runtime, probing->program, function, cookie)
               : crystal_probe_arguments(probing->runtime, probing->program, function, cookie);
}

/* Whether `function` wakes the fiber of a timer that has ended. */
static bool is_timer_code(const struct crystal_probing *probing, const x86_code *function)
{
    AUTO_FREE char *block = crystal_names_block(probing->names, function->items->address +
                                                                    probing->program->module->bias);

    return (block && strstr(block, "libevent.cr:")) || function == probing->landmarks->polling_run;
}

static bool has_timer_caller(const struct crystal_probing *probing, const x86_code *function)
{
    AUTO_FREE crystal_references callers = crystal_code_callers(probing->program, function);

    vec_each (caller, &callers) {
        if (is_timer_code(probing, caller->function))
            return true;
    }
    return false;
}

/* LLVM may have inlined a method, and kept a copy for cold callers. A timer's code is not cold. It
 * may go through either of two wrappers, or both. */
static bool is_called_for_timers(const struct crystal_probing *probing, const x86_code *function)
{
    static const char *const wrappers[] = {ENQUEUE, "*Fiber#enqueue:Nil"};

    if (is_timer_code(probing, function) || has_timer_caller(probing, function))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(wrappers); i++) {
        const x86_code *wrapper = crystal_code_named(probing->program, wrappers[i]);

        if (!wrapper || !crystal_code_calls(wrapper, function))
            continue;
        if (has_timer_caller(probing, wrapper))
            return true;
        function = wrapper;
    }
    return false;
}

static bool probe_enqueue(const struct crystal_probing *probing)
{
    const x86_code *enqueue = crystal_code_named(probing->program, ENQUEUE);

    return enqueue && is_called_for_timers(probing, enqueue) &&
           probe_argument(probing, enqueue, CRYSTAL_SITE_ENQUEUE, X86_DI) &&
           (!probing->is_traced || crystal_probe_exits(probing->runtime, probing->program, enqueue,
                                                       CRYSTAL_SITE_ENQUEUE_EXIT));
}

static bool is_among(const crystal_addresses *functions, const x86_code *wanted)
{
    vec_each (function, functions) {
        if (*function == wanted->items->address)
            return true;
    }
    return false;
}

/* Deque#push and #<< may be inlined in some callers. The resize_* that they call never are. */
static bool probe_deque_stores(const struct crystal_probing *probing)
{
    struct crystal_code *program = probing->program;

    /* With -Dpreview_mt a fiber may go to another thread, and by a pipe. */
    if (elf_file_symbol(program->module->elf, "Crystal::Scheduler::workers", &(uint64_t){0}))
        return false;

    AUTO_FREE crystal_addresses pushes =
        crystal_code_matching(program, DEQUE_METHOD "[p<][u<]*<Fiber>:*");
    AUTO_FREE crystal_addresses growers = crystal_code_matching(program, DEQUE_METHOD "resize_*");
    bool is_probed = pushes.count + growers.count <= DEQUE_METHODS_MAX, has_timers = false;

    for (size_t i = 0; is_probed && i < pushes.count; i++) {
        const x86_code *push = crystal_code_function(program, pushes.items[i]);

        is_probed = push && crystal_probe_deque_method(probing->runtime, program, push);
        has_timers = has_timers || (push && is_called_for_timers(probing, push));
    }
    for (size_t i = 0; is_probed && i < growers.count; i++) {
        AUTO_FREE crystal_references calls =
            crystal_code_references(program, growers.items[i], growers.items[i]);

        for (size_t j = 0; is_probed && j < calls.count; j++) {
            if (is_among(&growers, calls.items[j].function))
                continue;
            is_probed = crystal_probe_deque_copy(probing->runtime, program, calls.items[j]);
            has_timers = has_timers || is_called_for_timers(probing, calls.items[j].function);
        }
    }
    return is_probed && has_timers;
}

/* The event loop and other contexts push on a Fiber::List, and a scheduler on its own queue. */
static bool probe_context_pushes(const struct crystal_probing *probing)
{
    struct crystal_code *program = probing->program;
    const x86_code *list_push = crystal_code_named(program, "*Fiber::List#push<Fiber>:Nil");
    const x86_code *queue_push =
        crystal_code_named(program, RUNNABLES_METHOD "push<Fiber>:Nil")
            ?: crystal_callee_named(
                   probing,
                   crystal_code_named(program, CONTEXT "Parallel::Scheduler#enqueue<Fiber>:Nil"),
                   "push");
    const x86_code *isolated_push =
        crystal_code_named(program, CONTEXT "Isolated#enqueue_impl<Fiber>:Nil");

    /* Only a debug build has the method, and no copies. */
    return (list_push ? probe_argument(probing, list_push, CRYSTAL_SITE_LIST_PUSH, X86_SI)
                      : crystal_probe_list_pushes(probing->runtime, program,
                                                  probing->landmarks->polling_run)) &&
           probe_argument(probing, queue_push, CRYSTAL_SITE_QUEUE_PUSH, X86_SI) &&
           probe_argument(probing, isolated_push, CRYSTAL_SITE_QUEUE_PUSH, X86_SI);
}

/* try_steal? calls Runnables#steal_from, which calls Runnables#grab. Either may be inlined. */
static bool probe_steals(const struct crystal_probing *probing)
{
    const x86_code *thief = crystal_code_named(probing->program, CONTEXT
                                               "Parallel::Scheduler#try_steal?:(Fiber | Nil)");

    thief = crystal_callee_named(probing, thief, "steal_from") ?: thief;

    struct crystal_reference grab = call_of(probing, thief, "grab");
    return grab.at ? crystal_probe_result(probing->runtime, probing->program, grab,
                                          CRYSTAL_SITE_GRABBED)
                   : thief && crystal_probe_grabs(probing->runtime, probing->program, thief);
}

/* Adds all the sites of `probe` and the ability, or neither. */
static bool add_ability(const struct crystal_probing *probing,
                        bool (*probe)(const struct crystal_probing *probing), unsigned ability)
{
    size_t before = probing->runtime->sites.count;

    if (probe(probing))
        probing->runtime->abilities |= ability;
    else
        probing->runtime->sites.count = before;
    return probing->runtime->abilities & ability;
}

void crystal_wakes_find(const struct crystal_probing *probing)
{
    const unsigned waits = SHOWS_READY | SHOWS_FIBER_LIST;

    if (probing->landmarks->has_contexts) {
        if (!add_ability(probing, probe_context_pushes, waits))
            probing->runtime->remark = "queued and parked time and steals will be null: "
                                       "Runnables#push was not found; keep the program's symbols";
        else if (!add_ability(probing, probe_steals, SHOWS_STEALS))
            probing->runtime->remark = "steals will be null: Runnables#grab was not found; build "
                                       "the program without --no-debug";
    } else if (!add_ability(probing, probe_deque_stores, waits) &&
               !add_ability(probing, probe_enqueue, waits)) {
        probing->runtime->remark =
            "queued and parked time will be null: Crystal::Scheduler.enqueue "
            "was stripped or inlined; keep the program's symbols";
    }
}
