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
    const struct elf_file *file;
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

static const struct x86_instruction *next_call(const struct dart_function *function,
                                               const struct x86_instruction *at)
{
    const struct x86_instruction *end = function->code.items + function->code.count;

    while (++at < end && at->jumps_here == 0) {
        if (at->operation >= X86_CALL)
            return at->operation == X86_CALL ? at : NULL;
    }
    return NULL;
}

/*
 * Thread::EnterIsolate may first wait for leave to run, which is queueing. On each of its paths it
 * then stores the Thread in the isolate, and passes it to the function that makes it current. A
 * probe on that call comes before memory shows the slice, as the state machine expects.
 */
static bool add_enter_sites(const struct search *search)
{
    DART_FUNCTION enter =
        dart_function_at(search->file, dart_layout_enter_isolate(search->file, search->config));
    uint64_t resume = 0;

    vec_each (at, &enter.code) {
        if (dart_store_base(&enter, at) != DART_ARGUMENT ||
            at->first.value != search->config->isolate_thread)
            continue;

        const struct x86_instruction *call = next_call(&enter, at);
        dart_source thread = dart_source_of(&enter, at, at->second.reg);

        if (!call || !thread || dart_source_of(&enter, call, X86_DI) != thread ||
            (resume && dart_callee(&enter, call) != resume) ||
            !add_site(search, call, DART_SITE_ENTER))
            return false;
        resume = dart_callee(&enter, call);
    }
    return resume != 0;
}

static bool clears_thread(const struct dart_function *function, const struct dart_config *config)
{
    vec_each (at, &function->code) {
        dart_source isolate = dart_store_base(function, at);

        if (dart_is_thread_local(dart_load_base(function, isolate), config->tls_offset) &&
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
    DART_FUNCTION export = dart_function_named(search->file, "Dart_ExitIsolate");

    vec_each (at, &export.code) {
        int64_t is_shutdown;

        if (!dart_callee(&export, at) || !x86_constant_at(&export.code, at, X86_DI, &is_shutdown) ||
            is_shutdown)
            continue;

        DART_FUNCTION callee = dart_function_at(search->file, dart_callee(&export, at));
        if (clears_thread(&callee, search->config))
            return add_site(search, x86_entry_site(&callee.code, X86_DI), DART_SITE_EXIT);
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

static bool find_submission(const struct dart_function *function, struct submission *found)
{
    vec_each (at, &function->code) {
        dart_source task = dart_store_base(function, at);
        dart_source stored = task ? dart_source_of(function, at, at->second.reg) : DART_UNKNOWN;

        if (!stored || task->operation != X86_CALL)
            continue;
        if (at->first.value == 0 && stored->second.kind == X86_OPERAND_GLOBAL)
            found->vtable = stored->second.value;
        if (stored != DART_ARGUMENT || !found->vtable)
            continue;
        found->task_handler = at->first.value;
        found->call = next_call(function, at);
        found->callee = found->call ? dart_callee(function, found->call) : 0;
        if (!found->callee)
            return false;
        found->is_indirect = dart_source_behind(function, found->call, X86_SI) == task;
        return found->is_indirect || dart_source_of(function, found->call, X86_SI) == task;
    }
    return false;
}

/* Isolate::Run passes its handler on to MessageHandler::Run, whose address this returns. */
static uint64_t passes_handler_to(const struct search *search, uint64_t address)
{
    DART_FUNCTION run = dart_function_at(search->file, address);

    vec_each (at, &run.code) {
        dart_source handler = dart_source_of(&run, at, X86_DI);

        if (at->operation < X86_CALL)
            continue;
        if (dart_load_base(&run, handler) != DART_ARGUMENT)
            return 0;
        search->config->isolate_handler = handler->second.value;
        return dart_callee(&run, at);
    }
    return 0;
}

/* PostMessage is virtual, so no call leads to it. It is the neighbour that submits the same task.
 */
static bool add_post_site(const struct search *search, uint64_t address,
                          const struct submission *first)
{
    struct elf_section extent;

    for (int i = 0; i < NEIGHBOURS_MAX && symbol_tables_function_at(search->file, address, &extent);
         i++) {
        address = (extent.address + extent.size + FUNCTION_ALIGNMENT - 1) / FUNCTION_ALIGNMENT *
                  FUNCTION_ALIGNMENT;

        DART_FUNCTION function = dart_function_at(search->file, address);
        struct submission same = {0};

        if (find_submission(&function, &same) && same.callee == first->callee &&
            same.vtable == first->vtable && same.task_handler == first->task_handler &&
            same.is_indirect == first->is_indirect)
            return add_site(search, same.call, DART_SITE_READY);
    }
    return false;
}

/* MessageHandler::Run sets one flag of the handler, `task_running_`. Returns its offset, or 0. */
static uint32_t find_task_flag(const struct dart_function *run)
{
    uint32_t offset = 0;

    vec_each (at, &run->code) {
        if (at->operation != X86_MOVE || at->first.kind != X86_OPERAND_FIELD ||
            at->first.size != 1 || at->second.kind != X86_OPERAND_CONSTANT ||
            at->second.value != 1 || dart_source_of(run, at, at->first.reg) != DART_ARGUMENT)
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
    DART_FUNCTION export = dart_function_named(search->file, "Dart_RunLoopAsync");

    vec_each (at, &export.code) {
        uint64_t address = passes_handler_to(search, dart_callee(&export, at));
        DART_FUNCTION run = dart_function_at(search->file, address);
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

int dart_sites_find(const struct module *vm, uint64_t make_active, struct runtime *runtime,
                    struct error *error)
{
    struct search search = {vm, vm->elf, runtime, &runtime->config.dart};
    DART_FUNCTION tagger = dart_function_at(vm->elf, make_active);
    const char *unknown = NULL;

    if (!add_enter_sites(&search))
        unknown = "Thread::EnterIsolate";
    else if (!add_exit_site(&search))
        unknown = "Thread::ExitIsolate";
    else if (make_active && !add_site(&search, x86_entry_site(&tagger.code, X86_DI), DART_SITE_TAG))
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
