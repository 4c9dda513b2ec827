/*
 * Fiber#run calls the fiber's proc, prints its name if that raises, takes it off the list, marks it
 * dead and reschedules. So its facts have every field we need, each in a use that identifies it.
 */
#include "runtimes/crystal/layout.h"

#include <gelf.h>
#include <string.h>

#include "runtimes/crystal/x86_layout_search.h"
#include "runtimes/crystal/x86_sites.h"
#include "target/elf/chunks.h"

#define SWITCH "*Fiber::swapcontext<Pointer(Fiber::Context), Pointer(Fiber::Context)>:Nil"
#define EPOLL_WAIT \
    "*Crystal::System::Epoll#wait<Slice(LibC::EpollEvent), Int32>:Slice(LibC::EpollEvent)"
#define RESCUE_TEXT "Unhandled exception in spawn(name: "
#define RESCUE_TEXT_MAX 256
#define STRING_HEADER_MAX 16
/* The deeper the calls are followed, the more steps go to the paths that report errors. */
#define CALL_DEPTH_MIN 3
#define CALL_DEPTH_MAX 12

static bool is_own_field(const struct search *search, struct x86_value value, uint32_t *field)
{
    struct x86_value place;

    return crystal_is_field(search, value, &place) && place.base == X86_BASE_ARGUMENT &&
           crystal_take(field, place.offset);
}

static bool is_global(const struct search *search, int64_t base, uint64_t address)
{
    struct x86_value place;

    return x86_flow_source(&search->flow, base, &place) && place.base == X86_BASE_ZERO &&
           (uint64_t)place.offset + search->config->bias == address;
}

/* Fiber.swapcontext pushes registers, and then stores the stack pointer and a 1 in the context. */
static bool find_context(struct search *search)
{
    struct crystal_config *config = search->config;
    const x86_code *function =
        crystal_code_function(search->program, search->landmarks->switch_function);
    size_t pushes = 0;

    while (function && pushes < function->count && function->items[pushes].effect == X86_PUSH)
        pushes++;
    if (!pushes || pushes + 2 > function->count || pushes > X86_NO_REGISTER)
        return false;
    config->saved_fp = config->saved_argument = config->saved_ip = 8 * pushes;
    for (size_t i = 0; i < pushes; i++) {
        if (function->items[i].first.reg == X86_BP)
            config->saved_fp = 8 * (pushes - 1 - i);
        if (function->items[i].first.reg == X86_DI)
            config->saved_argument = 8 * (pushes - 1 - i);
    }

    const struct x86_instruction *top = &function->items[pushes], *flag = top + 1;
    for (const struct x86_instruction *at = top; at <= flag; at++) {
        if (at->operation != X86_MOVE || at->first.kind != X86_OPERAND_FIELD ||
            at->first.reg != X86_DI || (uint64_t)at->first.value >= OBJECT_BYTES_MAX)
            return false;
    }
    search->context_stack_top = top->first.value;
    search->context_resumable = flag->first.value;
    return config->saved_fp < config->saved_ip && config->saved_argument < config->saved_ip &&
           top->second.reg == X86_SP && flag->second.kind == X86_OPERAND_CONSTANT &&
           flag->second.value == 1;
}

/* A program's own thread-local variables end at the thread pointer. */
static bool find_variables(struct search *search)
{
    struct crystal_config *config = search->config;
    const struct elf_file *elf = search->program->module->elf;
    uint64_t fibers, current;
    GElf_Phdr segment;

    if (!elf_file_symbol(elf, "Fiber::fibers", &fibers) ||
        (!elf_file_symbol(elf, "Thread::current", &current) &&
         !elf_file_symbol(elf, "Crystal::System::Thread::current_thread", &current)))
        return false;
    config->fibers = fibers + config->bias;
    for (int i = 0; i < UINT16_MAX && gelf_getphdr(elf->libelf, i, &segment); i++) {
        if (segment.p_type != PT_TLS || current >= segment.p_memsz ||
            (segment.p_memsz | segment.p_align) > INT32_MAX / 2)
            continue;

        uint64_t padding = -(segment.p_vaddr + segment.p_memsz) % (segment.p_align ?: 1);
        config->tls_offset = -(int32_t)(segment.p_memsz + padding - current);
        return true;
    }
    return false;
}

/* The String that holds the text also shows where a String has its length and its bytes. Its
 * type's id comes first, and the length next. */
static bool find_string(struct search *search, uint64_t text, size_t text_length)
{
    uint32_t length;

    search->config->string_size = sizeof(uint32_t);
    for (uint64_t at = text - STRING_HEADER_MAX; at + 2 * sizeof length <= text;
         at += sizeof length) {
        if (elf_file_read(search->program->module->elf, at + search->config->string_size, &length,
                          sizeof length) &&
            length == text_length)
            return crystal_take(&search->config->string_bytes, (int64_t)(text - at));
    }
    return false;
}

static bool find_proc(struct search *search)
{
    vec_each (fact, &search->flow.facts) {
        if (fact->action == X86_FACT_CALL &&
            is_own_field(search, fact->place, &search->config->fiber_proc))
            return true;
    }
    return false;
}

/* False unless `run` calls a field of its argument, as Fiber#run calls @proc. */
static bool follow(struct search *search, const x86_code *run)
{
    const uint64_t leaves[] = {
        search->landmarks->switch_function,
        search->landmarks->loop_function ?: search->landmarks->switch_function,
        crystal_code_callee(search->program, "GC_malloc"),
        crystal_code_callee(search->program, "GC_malloc_atomic"),
        crystal_code_callee(search->program, "GC_realloc"),
        0,
    };

    x86_flow_free(&search->flow);
    search->flow = crystal_flow_of(search->program, run, search->depth, leaves);
    return find_proc(search);
}

/* LLVM may have moved the text into the function that prints it. */
static bool follow_user(struct search *search, const x86_code *user)
{
    if (follow(search, user))
        return true;

    AUTO_FREE crystal_references callers = crystal_code_callers(search->program, user);

    return callers.count > 0 && follow(search, callers.items->function);
}

/* Finds Fiber#run by a text that it prints: a stripped release build has no name for it. */
static bool follow_run(struct search *search)
{
    const struct elf_file *elf = search->program->module->elf;
    uint64_t text = elf_find_text(elf, RESCUE_TEXT);
    char whole[RESCUE_TEXT_MAX];

    if (text < STRING_HEADER_MAX || !elf_file_read(elf, text, whole, sizeof whole))
        return false;

    AUTO_FREE crystal_references uses =
        crystal_code_references(search->program, text - STRING_HEADER_MAX, text);

    return uses.count > 0 && find_string(search, text, strnlen(whole, sizeof whole)) &&
           follow_user(search, uses.items->function);
}

static bool is_name(const struct search *search, struct x86_value value)
{
    uint32_t field;

    return is_own_field(search, value, &field) && field == search->config->fiber_name;
}

/* The rescue clause reads @name before any other field, and prints it as a String or as bytes. */
static bool find_name(struct search *search)
{
    struct crystal_config *config = search->config;
    bool is_in_rescue = false;

    vec_each (fact, &search->flow.facts) {
        struct x86_value string =
            fact->action == X86_FACT_CALL ? fact->second_argument : fact->place;

        if (fact->action == X86_FACT_LANDING_PAD) {
            is_in_rescue = true;
            config->fiber_name = 0;
        }
        if (is_in_rescue && !config->fiber_name && fact->action == X86_FACT_READ &&
            fact->size == 8 && fact->place.base == X86_BASE_ARGUMENT)
            crystal_take(&config->fiber_name, fact->place.offset);
        if (fact->action == X86_FACT_READ && string.offset == config->string_size &&
            fact->size == 4)
            string.offset = 0;
        else if (fact->action != X86_FACT_CALL)
            continue;
        if (is_name(search, string) ||
            (fact->action == X86_FACT_CALL && is_name(search, fact->value)))
            return true;
    }
    return false;
}

/* @alive is the only flag that Fiber#run clears. */
static bool find_alive(struct search *search)
{
    uint32_t *alive = &search->config->fiber_alive;

    vec_each (fact, &search->flow.facts) {
        if (crystal_sets_own_field(fact, 0) && fact->size == 1 &&
            ((*alive && *alive != fact->place.offset) || !crystal_take(alive, fact->place.offset)))
            return false;
    }
    return *alive;
}

/* LinkedList#delete has `@head = node.next` and `@tail = node.previous`. The head comes first. */
static bool find_list(struct search *search)
{
    struct crystal_config *config = search->config;

    vec_each (fact, &search->flow.facts) {
        uint32_t end, link;

        if (fact->action != X86_FACT_WRITE ||
            !is_global(search, fact->place.base, config->fibers) ||
            !crystal_take(&end, fact->place.offset) || !is_own_field(search, fact->value, &link))
            continue;
        if (!config->list_head || end < config->list_head) {
            config->list_head = end;
            config->fiber_next = link;
        }
        if (end > search->list_tail)
            search->list_tail = end;
    }
    return config->list_head < search->list_tail;
}

/* A scheduler replaces the current fiber, and switches away from the previous fiber's context. With
 * execution contexts, only the path thread.scheduler.thread.current_fiber shows every field. */
static bool find_current(struct search *search)
{
    struct crystal_config *config = search->config;

    vec_each (fact, &search->flow.facts) {
        struct x86_value current;

        if (crystal_is_call(fact, search->landmarks->switch_function) &&
            x86_flow_source(&search->flow, fact->value.base, &current) &&
            x86_flow_writes(&search->flow, current) &&
            crystal_find_path(search, current, &config->to_current) &&
            (!search->landmarks->has_contexts || config->to_current.fields[2]) &&
            crystal_take(&config->fiber_context, fact->value.offset)) {
            search->landmarks->resume = fact->function;
            config->fiber_stack_top = config->fiber_context + search->context_stack_top;
            config->fiber_resumable = config->fiber_context + search->context_resumable;
            return true;
        }
    }
    return false;
}

static const x86_code *caller_of(const struct search *search, uint64_t function)
{
    vec_each (fact, &search->flow.facts) {
        if (crystal_is_call(fact, function))
            return fact->function;
    }
    return NULL;
}

/* A debug build has Epoll#wait between EventLoop#run and the system call. */
static bool find_polling_run(struct search *search)
{
    struct crystal_landmarks *landmarks = search->landmarks;

    if (landmarks->has_libevent || !landmarks->loop_function)
        return true;

    const x86_code *run = caller_of(search, landmarks->loop_function);
    if (run && run == crystal_code_named(search->program, EPOLL_WAIT))
        run = caller_of(search, run->items->address);
    landmarks->polling_run = run;
    return run;
}

static const struct layout_step fiber_steps[] = {
    {find_context, "Fiber::Context"},
    {find_variables, "Fiber.fibers and Thread.current"},
    {follow_run, "Fiber#run"},
    {find_name, "a fiber's name"},
    {find_alive, "a fiber's @alive"},
    {find_list, "the list of fibers"},
    {find_current, "the scheduler's current fiber"},
    {find_polling_run, "the polling event loop"},
    {0},
};

/* NULL if all was found, or else the first thing that was not. */
static const char *take_steps(struct search *search, const struct layout_step *step)
{
    while (step->find && step->find(search))
        step++;
    return step->subject;
}

static const char *find_all(struct crystal_code *program, struct crystal_landmarks *landmarks,
                            unsigned depth, struct crystal_config *config)
{
    struct search search = {program, landmarks, config, .depth = depth};
    const struct layout_step *scheduler_steps =
        landmarks->has_contexts ? crystal_context_steps : crystal_scheduler_steps;

    *config = (struct crystal_config){.bias = program->module->bias};

    const char *missing = take_steps(&search, fiber_steps) ?: take_steps(&search, scheduler_steps);
    x86_flow_free(&search.flow);
    return missing;
}

struct crystal_landmarks crystal_landmarks_find(struct crystal_code *program)
{
    uint64_t libevent = crystal_code_callee(program, CRYSTAL_LIBEVENT_LOOP), ignored;

    return (struct crystal_landmarks){
        .switch_function = crystal_code_callee(program, SWITCH) ?: crystal_find_switch(program),
        .loop_function = libevent ?: crystal_code_callee(program, "epoll_wait"),
        .has_libevent = libevent,
        .has_contexts =
            elf_file_symbol(program->module->elf, "Fiber::ExecutionContext::default", &ignored),
    };
}

int crystal_layout_find(struct crystal_code *program, struct crystal_code *const *libevent,
                        struct crystal_landmarks *landmarks, struct crystal_config *config,
                        struct error *error)
{
    const char *missing = NULL;

    for (unsigned depth = CALL_DEPTH_MIN; depth <= CALL_DEPTH_MAX; depth++)
        if (!(missing = find_all(program, landmarks, depth, config)))
            return crystal_libevent_find(libevent, config, error);
    return fail(error, STATUS_NO_RUNTIME, "its code does not show %s", missing);
}
