/* From the switch and the event loop outwards, for as long as the callers are the scheduler's. */
#include "runtimes/crystal/waits.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "base/compare.h"
#include "base/text.h"
#include "runtimes/crystal/x86_code.h"
#include "target/unwind/frame_rules.h"

#define CALLEES_MAX 64

/* A method is known by its file if the program has line numbers, and otherwise by its symbol. */
static const struct rule {
    const char *file, *symbol; /* the end of the one, and a part of the other */
    const char *method;        /* the start of its name */
    enum crystal_wait wait;
    bool goes_on; /* its caller may tell more */
} rules[] = {
    {"/crystal/scheduler.cr", "*Crystal::Scheduler", "resume", .goes_on = true},
    {"/crystal/scheduler.cr", "*Crystal::Scheduler", "reschedule", .goes_on = true},
    {"/crystal/scheduler.cr", "*Crystal::Scheduler", "sleep", CRYSTAL_WAIT_SLEEP, true},
    {"/crystal/scheduler.cr", "*Crystal::Scheduler", "yield", CRYSTAL_WAIT_YIELD, false},
    {"/execution_context.cr", "*Fiber::ExecutionContext::re", "res", .goes_on = true},
    {"/scheduler.cr", "::Parallel::Scheduler", "res", .goes_on = true},
    {"/scheduler.cr", "::Parallel::Scheduler", "swapcontext", .goes_on = true},
    {"/scheduler.cr", "::Parallel::Scheduler", "quick_dequeue?", .goes_on = true},
    {"/scheduler.cr", "::Parallel::Scheduler", "run_loop", CRYSTAL_WAIT_IDLE, false},
    {"/thread_pool.cr", "::ThreadPool#", "resume", .goes_on = true},
    {"/thread_pool.cr", "::ThreadPool#", "enter_thread_loop", CRYSTAL_WAIT_IDLE, false},
    {"/isolated.cr", "::Isolated#", "reschedule", .goes_on = true},
    {"/isolated.cr", "::Isolated#", "wait_for", .goes_on = true},
    {"/isolated.cr", "::Isolated#", "park_thread", .goes_on = true},
    {"_condition_variable.cr", "*Thread::ConditionVariable#", "wait", .goes_on = true},
    {"/unix/epoll.cr", "*Crystal::System::Epoll#", "wait", .goes_on = true},
    {"/event_loop/epoll.cr", "::EventLoop::", "run", .goes_on = true},
    {"/polling.cr", "::EventLoop::", "run", .goes_on = true},
    {"/polling.cr", "::EventLoop::", "sleep", CRYSTAL_WAIT_SLEEP, true},
    {"/fiber.cr", "*Fiber#", "resume", .goes_on = true},
    {"/fiber.cr", "*Fiber::", "suspend", .goes_on = true},
    {"/fiber.cr", "*Fiber::", "yield", CRYSTAL_WAIT_YIELD, false},
    {"libevent.cr", "*Crystal::Event", "run", .goes_on = true},
    {"libevent.cr", "*Crystal::LibEvent", "run", .goes_on = true},
    {"libevent.cr", "::Event::Base#", "loop", .goes_on = true},
    {"libevent.cr", "*Crystal::Event", "sleep", CRYSTAL_WAIT_SLEEP, true},
    {"/libevent/event.cr", "::Event::Base#", "loop", .goes_on = true},
    {"/channel/select.cr", "*Channel", "select", CRYSTAL_WAIT_SELECT, false},
    {"/channel.cr", "*Channel", "select", CRYSTAL_WAIT_SELECT, false},
    {"/channel.cr", "*Channel", "", CRYSTAL_WAIT_CHANNEL, false},
    {"/mutex.cr", "*Mutex#", "", CRYSTAL_WAIT_MUTEX, false},
    {"/sync/waiter.cr", "*Sync::", "", CRYSTAL_WAIT_MUTEX, false},
    {"/fd_lock.cr", "*Crystal::FdLock#", "", CRYSTAL_WAIT_MUTEX, false},
    {"/polling.cr", "::EventLoop::", "", CRYSTAL_WAIT_IO, false},
    {"/evented.cr", "@IO::Evented#", "", CRYSTAL_WAIT_IO, false},
    {"/io/evented.cr", "", "unbuffered_", CRYSTAL_WAIT_IO, false},
};

/* What the frames so far tell of a wait, and whether the next caller may tell more. */
struct verdict {
    enum crystal_wait wait;
    bool goes_on;
};

static const struct verdict undecided = {.goes_on = true};

struct callee {
    uint64_t address;
    struct verdict verdict; /* of its tail jump, since it leaves no frame to be judged by */
    bool is_loop;           /* or jumps to it */
};

struct search {
    struct crystal_code *program;
    struct crystal_names *names;
    struct frame_rules *frames;
    VEC(struct callee) callees;
    VEC(struct crystal_return) returns;
};

static const struct rule *rule_for(const struct symbol_frame *frame)
{
    AUTO_FREE char *name = crystal_demangle(frame->function);
    const char *method = crystal_method_name(name);

    for (const struct rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
        bool is_there = (frame->file && text_ends_with(frame->file, rule->file)) ||
                        (frame->function[0] == '*' && strstr(frame->function, rule->symbol));

        if (is_there && strncmp(method, rule->method, strlen(rule->method)) == 0)
            return rule;
    }
    return NULL;
}

static struct verdict judge(struct search *search, uint64_t call, struct verdict verdict)
{
    if (!verdict.goes_on)
        return verdict;

    const struct symbol *symbol =
        crystal_names_find(search->names, call + search->program->module->bias);
    for (size_t i = 0; i < symbol->frame_count && verdict.goes_on; i++) {
        const struct rule *rule = rule_for(&symbol->frames[i]);

        verdict.goes_on = rule && rule->goes_on;
        verdict.wait = rule && rule->wait ? rule->wait : verdict.wait;
    }
    return verdict;
}

static void add_callee(struct search *search, uint64_t address, struct verdict verdict,
                       bool is_loop)
{
    vec_each (callee, &search->callees) {
        if (callee->address == address)
            return;
    }
    *vec_push(&search->callees) = (struct callee){address, verdict, is_loop};
}

/* 0 if the frame is not of a fixed size. */
static uint16_t frame_bytes_at(const struct search *search, uint64_t call)
{
    struct frame_rule rule = frame_rules_find(search->frames, call + search->program->module->bias);
    const struct frame_operation *first = rule.sp.operations;

    return rule.is_known && rule.sp.count == 1 && first->code == DW_OP_breg0 + DWARF_SP &&
                   first->operand > 0 && first->operand <= UINT16_MAX
               ? first->operand
               : 0;
}

static void add_caller(struct search *search, struct crystal_reference caller, struct callee callee)
{
    const struct x86_instruction *at = caller.at;
    bool is_last = at + 1 == caller.function->items + caller.function->count;
    bool is_jump = x86_is_tail_jump(caller.function, at);

    if (!is_jump && (at->operation != X86_CALL || is_last || at[1].address >= UINT32_MAX))
        return;

    struct verdict verdict = judge(search, at->address, callee.verdict);
    if (!verdict.wait && !verdict.goes_on)
        return;
    if (is_jump) {
        add_callee(search, caller.function->items->address, verdict, callee.is_loop);
        return;
    }
    *vec_push(&search->returns) = (struct crystal_return){
        at[1].address, verdict.goes_on ? frame_bytes_at(search, at->address) : 0, verdict.wait,
        callee.is_loop};
    if (verdict.goes_on)
        add_callee(search, caller.function->items->address, undecided, false);
}

static int by_address(const void *left, const void *right)
{
    const struct crystal_return *a = left, *b = right;

    return COMPARE(a->address, b->address);
}

bool crystal_waits_find(struct crystal_code *program, const struct crystal_landmarks *landmarks,
                        struct crystal_names *names, struct crystal_config *config)
{
    uint64_t room = FRAME_RULES_BYTES_MAX;
    struct search search = {program, names, .frames = frame_rules_open(program->module, -1, &room)};

    add_callee(&search, landmarks->switch_function, undecided, false);
    add_callee(&search, landmarks->loop_function, undecided, true);
    if (landmarks->has_contexts) {
        add_callee(&search, crystal_code_callee(program, "pthread_cond_wait"), undecided, true);
        add_callee(&search, landmarks->dequeue->items->address, undecided, false);
        for (size_t i = 0; i < CRYSTAL_ISOLATED_WAITS; i++)
            add_callee(&search, landmarks->isolated_waits[i]->items->address, undecided, false);
    }
    for (size_t i = 0; i < search.callees.count && i < CALLEES_MAX; i++) {
        struct callee callee = search.callees.items[i];
        AUTO_FREE crystal_references callers =
            crystal_code_references(program, callee.address, callee.address);

        vec_each (caller, &callers)
            add_caller(&search, *caller, callee);
    }
    for (size_t i = 0; i < CRYSTAL_RETURNS_MAX; i++)
        config->returns[i] = i < search.returns.count
                                 ? search.returns.items[i]
                                 : (struct crystal_return){.address = CRYSTAL_NO_RETURN};
    qsort(config->returns, CRYSTAL_RETURNS_MAX, sizeof *config->returns, by_address);

    frame_rules_close(search.frames);
    free(search.callees.items);
    free(search.returns.items);
    return search.callees.count <= CALLEES_MAX && search.returns.count <= CRYSTAL_RETURNS_MAX;
}

const struct crystal_return *crystal_waits_return(const struct crystal_config *config,
                                                  uint64_t address)
{
    struct crystal_return key = {.address = address};

    return address < CRYSTAL_NO_RETURN
               ? bsearch(&key, config->returns, CRYSTAL_RETURNS_MAX, sizeof key, by_address)
               : NULL;
}

enum crystal_wait crystal_waits_of_stack(const struct crystal_config *config,
                                         const uint64_t *frames, size_t count)
{
    enum crystal_wait wait = CRYSTAL_WAIT_UNKNOWN;

    for (size_t i = 0; i < count; i++) {
        const struct crystal_return *found =
            crystal_waits_return(config, frames[i] + 1 - config->bias);

        wait = found && found->wait ? found->wait : wait;
        if (!found || !found->frame_bytes)
            break;
    }
    return wait;
}
