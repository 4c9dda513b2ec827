/* Where slices begin and end. */
#include "runtimes/crystal/probes.h"

#include "runtimes/crystal/waits.h"
#include "runtimes/crystal/x86_sites.h"
#include "runtimes/crystal/x86_wakes.h"

static bool probe_libevent(const struct crystal_probing *probing, struct crystal_code *libevent)
{
    const x86_code *loop = crystal_code_named(libevent, CRYSTAL_LIBEVENT_LOOP);

    return crystal_probe_entry(probing->runtime, libevent, loop, CRYSTAL_SITE_LOOP) &&
           crystal_probe_epilogues(probing->runtime, libevent, loop, CRYSTAL_SITE_LOOP_EXIT);
}

/* NULL if the call is not known to be the scheduler's. */
static const struct crystal_return *return_of(const struct crystal_probing *probing,
                                              struct crystal_reference call)
{
    return crystal_waits_return(&probing->runtime->config.crystal,
                                call.at->address + call.at->size);
}

/* At a call, the next return address is a frame away. At a tail jump it is on top. */
static bool probe_loop_call(const struct crystal_probing *probing, struct crystal_reference call)
{
    const struct crystal_return *known = return_of(probing, call);
    unsigned words = known && known->frame_bytes ? known->frame_bytes / X86_WORD - 1 : 0;

    return crystal_probe_at(probing->runtime, probing->program, call.at,
                            CRYSTAL_COOKIE(CRYSTAL_SITE_LOOP, 0, words)) &&
           (!probing->is_traced || call.at->operation != X86_CALL ||
            crystal_probe_result(probing->runtime, probing->program, call, CRYSTAL_SITE_POLLED));
}

/* Where symbols tell the scheduler's calls, any other is the program's own. */
static bool probe_loop_calls(const struct crystal_probing *probing)
{
    uint64_t loop = probing->landmarks->loop_function;
    AUTO_FREE crystal_references calls = crystal_code_references(probing->program, loop, loop);
    bool has_known = false, is_probed = true;

    vec_each (call, &calls)
        has_known |= return_of(probing, *call) != NULL;
    vec_each (call, &calls) {
        if (call->at->operation == X86_JUMP ||
            (call->at->operation == X86_CALL && (!has_known || return_of(probing, *call))))
            is_probed &= probe_loop_call(probing, *call);
    }
    return is_probed;
}

/* Crystal::Scheduler looks at its queue once EventLoop#run returns, unless that is inlined. */
static bool probe_loop_exits(const struct crystal_probing *probing)
{
    const x86_code *run = probing->landmarks->polling_run;

    return crystal_probe_epilogues(probing->runtime, probing->program, run,
                                   run == probing->landmarks->dequeue ? CRYSTAL_SITE_RESUME
                                                                      : CRYSTAL_SITE_LOOP_EXIT);
}

static bool probe_loop(const struct crystal_probing *probing)
{
    size_t before = probing->runtime->sites.count;
    bool is_probed = true;

    for (struct crystal_code *const *copy = probing->libevent; *copy; copy++)
        is_probed &= probe_libevent(probing, *copy);
    if (!probing->libevent[0])
        is_probed = probe_loop_calls(probing) &&
                    (probing->landmarks->has_contexts || probe_loop_exits(probing));
    if (is_probed && probing->runtime->sites.count > before)
        probing->runtime->abilities |= SHOWS_IO_POLLS;
    return is_probed;
}

/* If quick_dequeue? is inlined in `reschedule`, that method's exits are probed instead. */
static bool probe_dequeues(const struct crystal_probing *probing)
{
    const struct crystal_landmarks *landmarks = probing->landmarks;
    const x86_code *dequeue = landmarks->dequeue;

    if (dequeue == landmarks->resume || crystal_code_calls(dequeue, landmarks->resume))
        return crystal_probe_epilogues(probing->runtime, probing->program, dequeue,
                                       CRYSTAL_SITE_RESUME);

    AUTO_FREE crystal_references callers = crystal_code_callers(probing->program, dequeue);
    bool is_probed = callers.count > 0;

    /* The call's return address is still there, just below the stack pointer. */
    vec_each (call, &callers)
        is_probed = is_probed && crystal_probe_result(probing->runtime, probing->program, *call,
                                                      CRYSTAL_COOKIE(CRYSTAL_SITE_DEQUEUED, 0, -1));
    return is_probed;
}

/* Of the two functions in which an isolated context waits, one that the other calls is skipped. */
static bool probe_isolated(const struct crystal_probing *probing)
{
    const x86_code *const *waits = probing->landmarks->isolated_waits;

    for (size_t i = 0; i < CRYSTAL_ISOLATED_WAITS; i++) {
        if (waits[i] != waits[!i] && crystal_code_calls(waits[!i], waits[i]))
            continue;
        if (!crystal_probe_entry(probing->runtime, probing->program, waits[i],
                                 CRYSTAL_SITE_ISOLATED) ||
            !crystal_probe_epilogues(probing->runtime, probing->program, waits[i],
                                     CRYSTAL_SITE_RESUME))
            return false;
    }
    return true;
}

/* Sites that only tell a trace for how long a fiber asked to sleep. */
static void probe_timers(const struct crystal_probing *probing)
{
    struct crystal_code *program = probing->program;
    const x86_code *sleep =
        crystal_code_named(program, "*Crystal::EventLoop::Polling+@Crystal::EventLoop::Polling#"
                                    "sleep<Time::Span>:Nil")
            ?: crystal_callee_named(probing, crystal_code_named(program, "*sleep<Time::Span>:Nil"),
                                    "sleep");

    for (struct crystal_code *const *copy = probing->libevent; *copy; copy++)
        crystal_probe_entry(probing->runtime, *copy, crystal_code_named(*copy, "event_add"),
                            CRYSTAL_SITE_TIMER);
    if (!probing->landmarks->has_libevent && sleep && crystal_reads_third_argument(sleep))
        crystal_probe_entry(probing->runtime, program, sleep, CRYSTAL_SITE_SLEEP);
}

static const char *probe_slices(const struct crystal_probing *probing)
{
    const struct crystal_landmarks *landmarks = probing->landmarks;

    if (!crystal_probe_entry(probing->runtime, probing->program,
                             crystal_code_function(probing->program, landmarks->switch_function),
                             CRYSTAL_SITE_SWITCH))
        return "Fiber.swapcontext";
    if (!probe_loop(probing))
        return "the event loop";
    if (landmarks->has_contexts && !probe_dequeues(probing))
        return "Parallel::Scheduler#quick_dequeue?";
    if (landmarks->has_contexts && !probe_isolated(probing))
        return "the waits of an isolated context";
    return NULL;
}

const char *crystal_probes_find(const struct crystal_probing *probing)
{
    struct runtime *runtime = probing->runtime;

    crystal_wakes_find(probing);

    const char *missing = probe_slices(probing);
    if (missing) {
        runtime->sites.count = 0;
        runtime->abilities &= SHOWS_CURRENT_FIBER | SHOWS_FIBER_LIST;
    } else if (probing->is_traced) {
        probe_timers(probing);
    }
    return missing;
}
