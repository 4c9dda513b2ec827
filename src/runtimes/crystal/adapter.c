/* Unmodified Crystal programs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "runtimes/crystal/collector.h"
#include "runtimes/crystal/fibers.h"
#include "runtimes/crystal/groups.h"
#include "runtimes/crystal/probes.h"
#include "runtimes/crystal/stacks.h"
#include "runtimes/crystal/waits.h"

#define NEWEST_KNOWN "1.21"
#define CONSTANTS_BYTES_MAX (256 << 20)

static const char *const wait_words[CRYSTAL_WAITS] = {
    [CRYSTAL_WAIT_YIELD] = "yield",     [CRYSTAL_WAIT_SLEEP] = "sleep",
    [CRYSTAL_WAIT_IO] = "io",           [CRYSTAL_WAIT_MUTEX] = "mutex",
    [CRYSTAL_WAIT_CHANNEL] = "channel", [CRYSTAL_WAIT_SELECT] = "select",
};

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
}

static bool crystal_is_in(const struct module *module, struct error *why)
{
    uint64_t address;

    (void)why;
    return module->is_executable && (elf_file_symbol(module->elf, "__crystal_main", &address) ||
                                     elf_file_symbol(module->elf, "Fiber::fibers", &address));
}

/* Opens each file that defines the function `name`. Finds none if that has yet to be loaded. */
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
    AUTO_FREE char *constants = elf_file_copy_section(elf, ".rodata", CONSTANTS_BYTES_MAX, &size);
    const char *end =
        constants ? memmem(constants, size, "\n\nLLVM: ", strlen("\n\nLLVM: ")) : NULL;
    const char *start = end ? memrchr(constants, '\0', end - constants) : NULL;
    AUTO_FREE char *text =
        start ? xasprintf("%.*s", (int)MIN(end - start - 1, 64), start + 1) : NULL;

    if (text && sscanf(text, "Crystal %16[0-9.]", runtime->version) == 1 &&
        strverscmp(runtime->version, NEWEST_KNOWN ".999") > 0)
        runtime->newest_known = NEWEST_KNOWN;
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

/* False if a library has yet to be loaded. With execution contexts, libevent needs no probes. */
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

static enum open_result crystal_open(struct runtime *runtime, const struct runtime_options *options,
                                     struct error *error)
{
    struct crystal_runtime *crystal = (struct crystal_runtime *)runtime;
    const struct module *executable = runtime->module;
    __attribute__((cleanup(close_parts))) struct parts parts = {.program =
                                                                    crystal_code_open(executable)};
    struct error cause;

    parts.landmarks = crystal_landmarks_find(parts.program);
    if (!open_libraries(runtime->process, &parts)) {
        error_set(error, STATUS_NO_RUNTIME,
                  "cannot profile %s: it has not loaded its libgc or libevent; if it was starting, "
                  "try again",
                  executable->path);
        return OPEN_ABSENT;
    }
    crystal->names.process = runtime->process;
    find_version(runtime, executable->elf);
    if (crystal_layout_find(parts.program, parts.libevent, &parts.landmarks,
                            &runtime->config.crystal, &cause) < 0)
        return fail(
            error, STATUS_NO_RUNTIME,
            "cannot verify the layout of Crystal%s%s in %s: %s; build it with a release from "
            "1.6 to " NEWEST_KNOWN " and its own standard library, or use a later fiberprof",
            runtime->version[0] ? " " : "", runtime->version, executable->path, cause.message);
    crystal->known_blocks =
        crystal_groups_find(parts.program, &crystal->names, &runtime->config.crystal);
    find_sites(crystal, &parts, options);
    runtime->abilities |=
        SHOWS_CURRENT_FIBER | SHOWS_QUEUES | YIELDS_OUTSIDE_QUEUES | REUSES_IDS | SHARES_FIBER_LIST;
    memcpy(runtime->wait_words, wait_words, sizeof wait_words);
    return OPEN_DONE;
}

static char *crystal_name_group(struct runtime *runtime, const struct group_key *key,
                                char **location)
{
    struct crystal_runtime *crystal = (struct crystal_runtime *)runtime;
    struct code_location frames[SYMBOL_MAX_FRAMES];
    uint64_t address = key->address;

    if (address & CRYSTAL_STRING)
        return crystal_fibers_read_string(runtime, address - CRYSTAL_STRING);
    if (location)
        *location = crystal_names_block(&crystal->names, address);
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

const struct adapter crystal_adapter = {
    .name = "crystal",
    .id = RUNTIME_crystal,
    .advice = &crystal_advice,
    .size = sizeof(struct crystal_runtime),
    .is_in = crystal_is_in,
    .open = crystal_open,
    .close = crystal_close,
    .name_group = crystal_name_group,
    .read_phase = crystal_fibers_read_phase,
    .list = crystal_fibers_list,
    .unwind = crystal_unwind,
    .locate = crystal_locate,
};
