#include "runtimes/dart/sites.h"

#include "arch/x86/sites.h"
#include "runtimes/dart/layout.h"
#include "runtimes/dart/x86_code.h"
#include "runtimes/x86_site.h"
#include "target/elf/symbol_tables.h"

#define FUNCTION_ALIGNMENT 16
/* How many functions on from MessageHandler::Run the linker may have put PostMessage. */
#define NEIGHBOURS_MAX 8

struct search {
    const struct module *vm;
    struct runtime *runtime;
    struct dart_config *config;
};

static bool add_site(const struct search *search, const struct x86_instruction *at,
                     enum dart_site cookie)
{
    struct probe_site site = {.cookie = cookie};

    if (!probe_site_place(&site, search->vm, at))
        return false;
    *vec_push(&search->runtime->sites) = site;
    return true;
}

/* The call that always follows `at`, or NULL. */
static const struct x86_instruction *next_call(const x86_code *function,
                                               const struct x86_instruction *at)
{
    while ((at = x86_next(function, at)) && at->operation < X86_CALL)
        ;
    return at && at->operation == X86_CALL ? at : NULL;
}

/*
 * Thread::EnterIsolate may first wait for permission to run, which is queueing. On each of its
 * paths it then stores the Thread in the isolate, and passes it to the function that makes it
 * current. A probe on that call fires before a sample can see the slice, as the state machine
 * expects.
 */
static bool add_enter_sites(const struct search *search)
{
    X86_CODE enter = dart_function_at(search->vm->elf,
                                      dart_layout_enter_isolate(search->vm->elf, search->config));
    uint64_t resume = 0;

    vec_each (at, &enter) {
        if (dart_store_base(at) != X86_FIRST_ARGUMENT ||
            at->first.value != search->config->isolate_thread)
            continue;

        const struct x86_instruction *call = next_call(&enter, at);
        const struct x86_instruction *thread = x86_origin(at, at->second.reg);

        if (!call || !thread || x86_origin(call, X86_DI) != thread ||
            (resume && x86_callee(&enter, call) != resume) ||
            !add_site(search, call, DART_SITE_ENTER))
            return false;
        resume = x86_callee(&enter, call);
    }
    return resume != 0;
}

static bool clears_thread(const x86_code *function, const struct dart_config *config)
{
    vec_each (at, function) {
        const struct x86_instruction *isolate = dart_store_base(at);

        if (dart_is_thread_local(dart_load_base(isolate), config->tls_offset) &&
            isolate->second.value == config->thread_isolate &&
            at->first.value == config->isolate_thread && at->second.kind == X86_OPERAND_CONSTANT &&
            at->second.value == 0)
            return true;
    }
    return false;
}

/* Dart_ExitIsolate calls Thread::ExitIsolate(false), which takes the Thread from the isolate. */
static bool add_exit_site(const struct search *search)
{
    X86_CODE export = dart_function_named(search->vm->elf, "Dart_ExitIsolate");

    vec_each (at, &export) {
        int64_t is_shutdown;

        if (!x86_callee(&export, at) || !x86_constant_at(at, X86_DI, &is_shutdown) || is_shutdown)
            continue;

        X86_CODE callee = dart_function_at(search->vm->elf, x86_callee(&export, at));
        if (clears_thread(&callee, search->config))
            return add_site(search, x86_site_from(&callee, callee.items, 1U << X86_DI),
                            DART_SITE_EXIT);
    }
    return false;
}

/* `pool->Run(new MessageHandlerTask(this))`, as a method of MessageHandler has it. */
struct submission {
    const struct x86_instruction *call;
    uint64_t callee, vtable;
    uint32_t task_handler;
    bool is_indirect;
};

static bool find_submission(const x86_code *function, struct submission *found)
{
    vec_each (at, function) {
        const struct x86_instruction *task = dart_store_base(at);
        const struct x86_instruction *stored = task ? x86_origin(at, at->second.reg) : NULL;

        if (!stored || task->operation != X86_CALL)
            continue;
        if (at->first.value == 0 && stored->second.kind == X86_OPERAND_GLOBAL)
            found->vtable = stored->second.value;
        if (stored != X86_FIRST_ARGUMENT || !found->vtable)
            continue;
        found->task_handler = at->first.value;
        found->call = next_call(function, at);
        found->callee = found->call ? x86_callee(function, found->call) : 0;
        if (!found->callee)
            return false;
        found->is_indirect = x86_origin_behind(found->call, X86_SI) == task;
        return found->is_indirect || x86_origin(found->call, X86_SI) == task;
    }
    return false;
}

/* Isolate::Run passes its handler on to MessageHandler::Run, whose address this returns. */
static uint64_t passes_handler_to(const struct search *search, uint64_t address)
{
    X86_CODE run = dart_function_at(search->vm->elf, address);

    vec_each (at, &run) {
        const struct x86_instruction *handler = x86_origin(at, X86_DI);

        if (at->operation < X86_CALL)
            continue;
        if (dart_load_base(handler) != X86_FIRST_ARGUMENT)
            return 0;
        search->config->isolate_handler = handler->second.value;
        return x86_callee(&run, at);
    }
    return 0;
}

/* PostMessage is virtual, so no call leads to it. It is the next function to submit that task. */
static bool add_post_site(const struct search *search, uint64_t address,
                          const struct submission *first)
{
    struct elf_section extent;

    for (int i = 0;
         i < NEIGHBOURS_MAX && symbol_tables_function_at(search->vm->elf, address, &extent); i++) {
        address = (extent.address + extent.size + FUNCTION_ALIGNMENT - 1) / FUNCTION_ALIGNMENT *
                  FUNCTION_ALIGNMENT;

        X86_CODE function = dart_function_at(search->vm->elf, address);
        struct submission same = {0};

        if (find_submission(&function, &same) && same.callee == first->callee &&
            same.vtable == first->vtable && same.task_handler == first->task_handler &&
            same.is_indirect == first->is_indirect)
            return add_site(search, same.call, DART_SITE_READY);
    }
    return false;
}

/* MessageHandler::Run sets one flag of the handler, `task_running_`. Returns its offset, or 0. */
static uint32_t find_task_flag(const x86_code *run)
{
    uint32_t offset = 0;

    vec_each (at, run) {
        if (at->operation != X86_MOVE || at->first.kind != X86_OPERAND_FIELD ||
            at->first.size != 1 || at->second.kind != X86_OPERAND_CONSTANT ||
            at->second.value != 1 || x86_origin(at, at->first.reg) != X86_FIRST_ARGUMENT)
            continue;
        if (offset)
            return 0;
        offset = at->first.value;
    }
    return offset;
}

/* A handler submits a task when it starts, and when a message finds it with none. */
static bool add_ready_sites(const struct search *search)
{
    X86_CODE export = dart_function_named(search->vm->elf, "Dart_RunLoopAsync");

    vec_each (at, &export) {
        uint64_t address = passes_handler_to(search, x86_callee(&export, at));
        X86_CODE run = dart_function_at(search->vm->elf, address);
        struct submission submission = {0};

        if (!find_submission(&run, &submission))
            continue;
        search->config->handler_has_task = find_task_flag(&run);
        search->config->task_handler = submission.task_handler;
        search->config->is_task_indirect = submission.is_indirect;
        return add_post_site(search, address, &submission) &&
               add_site(search, submission.call, DART_SITE_READY);
    }
    return false;
}

int dart_sites_find(uint64_t make_active, struct runtime *runtime, struct error *error)
{
    struct search search = {runtime->module, runtime, &runtime->config.dart};
    X86_CODE tagger = dart_function_at(search.vm->elf, make_active);
    const char *unknown = NULL;

    if (!add_enter_sites(&search))
        unknown = "Thread::EnterIsolate";
    else if (!add_exit_site(&search))
        unknown = "Thread::ExitIsolate";
    else if (make_active &&
             !add_site(&search, x86_site_from(&tagger, tagger.items, 1U << X86_DI), DART_SITE_TAG))
        unknown = "UserTag::MakeActive";
    if (unknown)
        return fail(error, STATUS_NO_RUNTIME, "its %s is unfamiliar", unknown);

    size_t essential = runtime->sites.count;
    if (add_ready_sites(&search)) {
        runtime->abilities |= SHOWS_READY;
        return 0;
    }
    runtime->sites.count = essential;
    runtime->remark = "this Dart VM's MessageHandler::Run is unfamiliar, so queued and parked time "
                      "cannot be told apart";
    return 0;
}
