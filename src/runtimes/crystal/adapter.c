/* Unmodified Crystal programs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "runtimes/crystal/advice.h"
#include "runtimes/crystal/collector.h"
#include "runtimes/crystal/fibers.h"
#include "runtimes/crystal/groups.h"
#include "runtimes/crystal/probes.h"
#include "runtimes/crystal/stacks.h"
#include "runtimes/crystal/waits.h"

#define NEWEST_KNOWN "1.21"
#define CONSTANTS_BYTES_MAX (256 << 20)

struct crystal_runtime {
    struct runtime runtime;
    struct crystal_names names;
    crystal_known_blocks known_blocks;
};

/* With -Dpreview_mt, both libevent and libevent_core are loaded, and either may be in use. */
#define COPIES_MAX 2

/* The first copy may be the program itself. NULL ends the list. */
typedef struct crystal_code *copies[COPIES_MAX + 1];

struct parts {
    struct crystal_code *program;
    struct crystal_landmarks landmarks;
    copies libevent, libgc; /* a build with -Dgc_none has no libgc */
};

static void crystal_close(struct runtime *runtime)
{
    struct crystal_runtime *crystal = (struct crystal_runtime *)runtime;

    crystal_names_free(&crystal->names);
    free(crystal->known_blocks.items);
    free(crystal);
}

static bool crystal_is_in(const struct module *module)
{
    uint64_t address;

    return module->is_executable && (elf_file_symbol(module->elf, "__crystal_main", &address) ||
                                     elf_file_symbol(module->elf, "Fiber::fibers", &address));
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

/* From Crystal::DESCRIPTION, if the program holds it: "Crystal 1.21.0 (date)\n\nLLVM: ". */
static void find_version(struct runtime *runtime, const struct elf_file *elf)
{
    size_t size = 0;
    char *constants = elf_file_copy_section(elf, ".rodata", CONSTANTS_BYTES_MAX, &size);
    const char *end =
        constants ? memmem(constants, size, "\n\nLLVM: ", strlen("\n\nLLVM: ")) : NULL;
    const char *start = end ? memrchr(constants, '\0', end - constants) : NULL;
    char *text = start ? xasprintf("%.*s", (int)MIN(end - start - 1, 64), start + 1) : NULL;

    if (text && sscanf(text, "Crystal %16[0-9.]", runtime->version) == 1 &&
        strverscmp(runtime->version, NEWEST_KNOWN ".999") > 0)
        runtime_note_untried(runtime, NEWEST_KNOWN);
    free(text);
    free(constants);
}

/* Samples need only the layout, so they still work where the sites cannot all be found. */
static void find_sites(struct crystal_runtime *crystal, const struct parts *parts,
                       const struct runtime_options *options)
{
    struct runtime *runtime = &crystal->runtime;
    struct crystal_probing probing = {runtime,         parts->program,  &parts->landmarks,
                                      parts->libevent, &crystal->names, options->is_traced};

    if (!crystal_waits_find(parts->program, &parts->landmarks, &crystal->names,
                            &runtime->config.crystal))
        runtime->remark = "the program waits in too many places to tell them all apart, so some "
                          "waits will count as \"other\", and some yields as sleeps";

    const char *missing = crystal_probes_find(&probing);
    if (missing)
        error_set(&runtime->why_no_sites, STATUS_NO_RUNTIME,
                  "cannot probe Crystal in %s: its code has no safe place for a probe on %s; use "
                  "--mode sample, or build it with a release from 1.6 to " NEWEST_KNOWN,
                  parts->program->module->path, missing);
    else if (parts->libgc[0] && !parts->libgc[1])
        crystal_collector_find(parts->libgc[0], options, runtime);
}

/* False if one has yet to be loaded. Execution contexts tell all that libevent would. */
static bool open_libraries(const struct process *process, struct parts *parts)
{
    bool needs_libevent = parts->landmarks.has_libevent && !parts->landmarks.has_contexts;
    bool needs_libgc = crystal_code_callee(parts->program, "GC_malloc");

    if (needs_libevent)
        open_copies(process, parts->program, CRYSTAL_LIBEVENT_LOOP, parts->libevent);
    if (needs_libgc)
        open_copies(process, parts->program, "GC_malloc", parts->libgc);
    return (!needs_libevent || parts->libevent[0]) && (!needs_libgc || parts->libgc[0]);
}

static int open_with(struct process *process, const struct runtime_options *options,
                     struct parts *parts, struct runtime **out, struct error *error)
{
    const struct module *executable = parts->program->module;
    struct error cause;

    parts->landmarks = crystal_landmarks_find(parts->program);
    if (!open_libraries(process, parts)) {
        error_set(error, STATUS_NO_RUNTIME,
                  "cannot profile %s: it has not loaded its libgc or libevent; if it was starting, "
                  "try again",
                  executable->path);
        return 0;
    }

    struct crystal_runtime *crystal = xcalloc(1, sizeof *crystal);
    struct runtime *runtime = &crystal->runtime;

    runtime->adapter = &crystal_adapter;
    runtime->process = process;
    crystal->names.process = process;
    runtime->abilities = SHOWS_CURRENT_FIBER;
    runtime->reuses_ids = true;
    find_version(runtime, executable->elf);
    if (crystal_layout_find(parts->program, parts->libevent, &parts->landmarks,
                            &runtime->config.crystal, &cause) < 0) {
        error_set(error, STATUS_NO_RUNTIME,
                  "cannot verify the layout of Crystal%s%s in %s: %s; build it with a release from "
                  "1.6 to " NEWEST_KNOWN " and its own standard library, or use a later fiberprof",
                  runtime->version[0] ? " " : "", runtime->version, executable->path,
                  cause.message);
        crystal_close(runtime);
        return -1;
    }
    crystal->known_blocks =
        crystal_groups_find(parts->program, &crystal->names, &runtime->config.crystal);
    find_sites(crystal, parts, options);
    *out = runtime;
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
    vec_each (known, &crystal->known_blocks) {
        if (known->address == address)
            return xstrdup(known->name);
    }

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
