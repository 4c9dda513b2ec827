/* Unmodified Crystal programs whose event loop is libevent. */
#include <stdlib.h>
#include <string.h>

#include "runtimes/crystal/advice.h"
#include "runtimes/crystal/collector.h"
#include "runtimes/crystal/fibers.h"
#include "runtimes/crystal/layout.h"
#include "runtimes/crystal/stacks.h"
#include "runtimes/crystal/waits.h"
#include "runtimes/crystal/x86_sites.h"

#define ENQUEUE "*Crystal::Scheduler::enqueue<Fiber>:Nil"

struct crystal_runtime {
    struct runtime runtime;
    const struct module *executable;
    struct crystal_names names;
};

/* With -Dpreview_mt, both libevent and libevent_core are loaded, and either may be in use. */
#define COPIES_MAX 2

/* The first copy may be the program itself. NULL ends the list. */
typedef struct crystal_code *copies[COPIES_MAX + 1];

struct parts {
    struct crystal_code *program;
    copies libevent, libgc; /* a build with -Dgc_none has no libgc */
};

static void crystal_close(struct runtime *runtime)
{
    struct crystal_runtime *crystal = (struct crystal_runtime *)runtime;

    crystal_names_free(&crystal->names);
    free(crystal);
}

static bool crystal_is_in(const struct module *module)
{
    uint64_t address;

    return module->is_executable && elf_file_symbol(module->elf, "__crystal_main", &address);
}

/* The code that the program calls by this name. None if that has yet to be loaded. */
static void open_copies(const struct process *process, struct crystal_code *program,
                        const char *name, copies found)
{
    uint64_t address;
    size_t count = 0;

    if (elf_file_symbol(program->module->elf, name, &address)) {
        found[0] = program;
        return;
    }
    vec_each (module, &process->modules) {
        if (count < COPIES_MAX && elf_file_symbol((*module)->elf, name, &address))
            found[count++] = crystal_code_open(*module);
    }
}

static void close_parts(struct parts *parts)
{
    for (size_t i = 0; i < COPIES_MAX; i++) {
        if (parts->libevent[i] != parts->program)
            crystal_code_close(parts->libevent[i]);
        if (parts->libgc[i] != parts->program)
            crystal_code_close(parts->libgc[i]);
    }
    crystal_code_close(parts->program);
}

static bool has_callback_among(struct crystal_runtime *crystal, const crystal_references *callers)
{
    bool is_found = false;

    vec_each (caller, callers) {
        uint64_t address = caller->at->address + crystal->executable->bias;
        char *block = is_found ? NULL : crystal_names_block(&crystal->names, address);

        is_found |= block && strstr(block, "libevent.cr:");
        free(block);
    }
    return is_found;
}

/* LLVM may have inlined it, and kept a copy for cold callers. A timer's callback is not cold. In
 * later releases that calls Fiber#enqueue. */
static bool calls_enqueue(struct crystal_runtime *crystal, struct crystal_code *program)
{
    uint64_t enqueue = crystal_code_callee(program, ENQUEUE);
    const x86_code *wrapper = crystal_code_named(program, "*Fiber#enqueue:Nil");
    crystal_references callers = {0}, outer_callers = {0};

    if (enqueue)
        callers = crystal_code_references(program, enqueue, enqueue);
    vec_each (caller, &callers) {
        if (caller->function == wrapper && !outer_callers.items)
            outer_callers =
                crystal_code_references(program, wrapper->items->address, wrapper->items->address);
    }

    bool is_called =
        has_callback_among(crystal, &callers) || has_callback_among(crystal, &outer_callers);
    free(callers.items);
    free(outer_callers.items);
    return is_called;
}

static bool probe_scheduler(struct runtime *runtime, const struct parts *parts, bool is_traced)
{
    bool has_enqueue = runtime->abilities & SHOWS_READY;

    for (struct crystal_code *const *copy = parts->libevent; *copy; copy++) {
        if (!crystal_probe_entry(runtime, *copy, CRYSTAL_LOOP, CRYSTAL_SITE_LOOP) ||
            !crystal_probe_epilogues(runtime, *copy, CRYSTAL_LOOP, CRYSTAL_SITE_LOOP_EXIT) ||
            (is_traced && !crystal_probe_entry(runtime, *copy, "event_add", CRYSTAL_SITE_TIMER)))
            return false;
    }
    return crystal_probe_entry(runtime, parts->program, CRYSTAL_SWITCH, CRYSTAL_SITE_SWITCH) &&
           (!has_enqueue ||
            crystal_probe_entry(runtime, parts->program, ENQUEUE, CRYSTAL_SITE_ENQUEUE)) &&
           (!has_enqueue || !is_traced ||
            crystal_probe_exits(runtime, parts->program, ENQUEUE, CRYSTAL_SITE_ENQUEUE_EXIT));
}

/* Samples need only the layout, so they still work where the sites cannot all be found. */
static void find_sites(struct crystal_runtime *crystal, const struct parts *parts,
                       const struct runtime_options *options)
{
    struct runtime *runtime = &crystal->runtime;

    if (!crystal_waits_find(parts->program, &crystal->names, &runtime->config.crystal))
        runtime->remark = "the program waits in too many places to tell them all apart, so some "
                          "waits will count as \"other\", and some yields as sleeps";
    if (calls_enqueue(crystal, parts->program))
        runtime->abilities |= SHOWS_READY | SHOWS_FIBER_LIST;
    else
        runtime->remark = "queued and parked time will be null: Crystal::Scheduler.enqueue was "
                          "stripped or inlined; keep the program's symbols";
    if (!probe_scheduler(runtime, parts, options->is_traced)) {
        runtime->sites.count = 0;
        error_set(&runtime->why_no_sites, STATUS_NO_RUNTIME,
                  "cannot probe Crystal in %s: its scheduler or its libevent has code that the "
                  "kernel cannot probe; rebuild it with a stock compiler and libevent",
                  crystal->executable->path);
        return;
    }
    runtime->abilities |= SHOWS_IO_POLLS;
    if (parts->libgc[0] && !parts->libgc[1])
        crystal_collector_find(parts->libgc[0], options, runtime);
}

static int open_with(struct process *process, const struct runtime_options *options,
                     struct parts *parts, struct runtime **out, struct error *error)
{
    const struct module *executable = parts->program->module;
    bool has_libgc = crystal_code_callee(parts->program, "GC_malloc");
    struct error cause;

    if (!crystal_code_callee(parts->program, CRYSTAL_LOOP))
        return fail(error, STATUS_NO_RUNTIME,
                    "cannot profile %s: its event loop is not libevent, as from Crystal 1.15 on; "
                    "build it with -Devloop=libevent and without execution contexts",
                    executable->path);
    open_copies(process, parts->program, CRYSTAL_LOOP, parts->libevent);
    if (has_libgc)
        open_copies(process, parts->program, "GC_malloc", parts->libgc);
    if (!parts->libevent[0] || (has_libgc && !parts->libgc[0])) {
        error_set(error, STATUS_NO_RUNTIME,
                  "cannot profile %s: it has not loaded libevent and libgc; if it was starting, "
                  "try again",
                  executable->path);
        return 0;
    }

    struct crystal_runtime *crystal = xcalloc(1, sizeof *crystal);

    crystal->runtime.adapter = &crystal_adapter;
    crystal->runtime.process = process;
    crystal->runtime.abilities = SHOWS_CURRENT_FIBER;
    crystal->runtime.reuses_ids = true;
    crystal->executable = executable;
    crystal->names.process = process;
    if (crystal_layout_find(parts->program, parts->libevent, &crystal->runtime.config.crystal,
                            &cause) < 0) {
        crystal_close(&crystal->runtime);
        return fail(error, STATUS_NO_RUNTIME,
                    "cannot verify the layout of Crystal in %s: %s; this fiberprof knows the "
                    "scheduler of Crystal 1.6 and later, but not execution contexts",
                    executable->path, cause.message);
    }
    find_sites(crystal, parts, options);
    *out = &crystal->runtime;
    return 0;
}

static int crystal_open(struct process *process, const struct module *executable,
                        const struct runtime_options *options, struct runtime **out,
                        struct error *error)
{
    *out = NULL;

    struct parts parts = {.program = crystal_code_open(executable)};
    int result = open_with(process, options, &parts, out, error);

    close_parts(&parts);
    return result;
}

static char *crystal_locate_group(struct runtime *runtime, uint64_t address)
{
    if (address & CRYSTAL_STRING)
        return NULL;
    return crystal_names_block(&((struct crystal_runtime *)runtime)->names, address);
}

static char *crystal_name_address(struct runtime *runtime, uint64_t address)
{
    struct crystal_runtime *crystal = (struct crystal_runtime *)runtime;
    struct code_location frames[SYMBOL_MAX_FRAMES];

    if (address & CRYSTAL_STRING)
        return crystal_fibers_read_string(runtime, address - CRYSTAL_STRING);

    char *block = crystal_names_block(&crystal->names, address);
    size_t count = crystal_names_locate(&crystal->names, address, frames, ARRAY_SIZE(frames));
    return block ?: count ? xstrdup(frames[count - 1].function) : NULL;
}

static size_t crystal_locate(struct runtime *runtime, uint64_t address,
                             struct code_location *frames, size_t capacity)
{
    return crystal_names_locate(&((struct crystal_runtime *)runtime)->names, address, frames,
                                capacity);
}

static const char *crystal_wait_word(const struct runtime *runtime, unsigned reason)
{
    (void)runtime;
    return crystal_waits_word(reason);
}

const struct adapter crystal_adapter = {
    .name = "crystal",
    .id = RUNTIME_crystal,
    .lists_in_turn = true,
    .advice = &crystal_advice,
    .is_in = crystal_is_in,
    .open = crystal_open,
    .name_address = crystal_name_address,
    .locate_group = crystal_locate_group,
    .wait_word = crystal_wait_word,
    .locate = crystal_locate,
    .read_phase = crystal_fibers_read_phase,
    .unwind = crystal_unwind,
    .list = crystal_fibers_list,
    .close = crystal_close,
};
